"""How a record declares a table's columns, and how a record is kept as JSON.

A field that is annotated with a `Doc` is a column. Its Python type gives the column's type: `None` makes it nullable,
a `Literal` lists its choices, and a list, a mapping or another record is stored as JSON text.
"""

from dataclasses import dataclass, fields
from functools import cache
from typing import Annotated, Any, TypeVar

from pydantic import ConfigDict, TypeAdapter

T = TypeVar("T")


@dataclass(frozen=True)
class Doc:
    """What the data dictionary says of a column."""

    text: str


class InstantMark:
    """Tells a time from any other whole number."""


Instant = Annotated[int, InstantMark]
"""UTC epoch milliseconds, stored as a timestamp."""

JSON_SETTINGS = ConfigDict(ser_json_inf_nan="constants")
"""For records that hold entries of the metric catalogue, whose bounds can be infinite."""


@cache
def adapter_of(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def to_json(record: object) -> bytes:
    kind: Any = type(record)
    return adapter_of(kind).dump_json(record)


def from_json(kind: type[T], data: bytes) -> T:
    """Raises `ValueError` if the data is no such record. Fields that this release does not know are ignored."""
    key: Any = kind
    record: T = adapter_of(key).validate_json(data)
    return record


def shared_fields(kind: type[Any], source: object) -> dict[str, Any]:
    """What `source` has under the names of a record's fields."""
    return {field.name: getattr(source, field.name) for field in fields(kind) if hasattr(source, field.name)}


def record_from(kind: type[T], source: object, **others: object) -> T:
    return kind(**shared_fields(kind, source) | others)
