"""A table whose rows are records, and whose columns are declared by the record's fields."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Generic, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import pyarrow as pa

from gpulake.base.text import compact_json
from gpulake.schemas.records.declaring import Doc, Instant, InstantMark, adapter_of
from gpulake.schemas.tables.columns import BOOLEAN, INTEGER, NUMBER, TEXT, TIME, Column, Table

R = TypeVar("R")

_ARROW_TYPES = {str: TEXT, int: INTEGER, float: NUMBER, bool: BOOLEAN}


@dataclass(frozen=True)
class _StoredField:
    column: Column
    json_type: Any = None
    """The Python type of a value that is stored as JSON text."""

    def encode(self, value: object) -> object:
        if self.json_type is None or value is None:
            return value
        return compact_json(adapter_of(self.json_type).dump_python(value, exclude_defaults=True))

    def decode(self, values: pa.ChunkedArray) -> list[Any]:
        if self.column.type == TIME:
            values = values.cast(TIME).cast(INTEGER)
        plain = list(values.to_pylist())
        if self.json_type is None:
            return plain
        adapter = adapter_of(self.json_type)
        return [None if text is None else adapter.validate_json(text) for text in plain]


class RecordTable(Table, Generic[R]):
    def __init__(
        self,
        record: type[R],
        name: str,
        doc: str,
        partitions: tuple[Column, ...],
        shared: tuple[Column, ...] = (),
        upgrade: Callable[[R], R] = lambda record: record,
    ) -> None:
        """`shared` columns come first. They have one value in each object, and are no fields of the record. `upgrade`
        completes a record that an earlier release wrote."""
        hints = get_type_hints(record, include_extras=True)
        declared = (_declared_field(field_name, hint) for field_name, hint in hints.items())
        self.record, self._upgrade = record, upgrade
        self._stored = [stored for stored in declared if stored]
        self._from_path = [_StoredField(column) for column in partitions if column.name in hints]
        super().__init__(name, doc, partitions, (*shared, *(stored.column for stored in self._stored)))

    def from_records(self, records: Iterable[R], **shared: str | int) -> pa.Table:
        """A checked table. The keywords fill the shared columns."""
        records = list(records)
        columns: dict[str, list[object]] = {name: [value] * len(records) for name, value in shared.items()}
        for stored in self._stored:
            name = stored.column.name
            columns[name] = [stored.encode(getattr(record, name)) for record in records]
        return self.from_columns(columns)

    def to_records(self, data: pa.Table) -> list[R]:
        """A column that `data` lacks takes its field's default."""
        present = [stored for stored in (*self._from_path, *self._stored) if stored.column.name in data.column_names]
        names = [stored.column.name for stored in present]
        columns = [stored.decode(data[stored.column.name]) for stored in present]
        return [self._upgrade(self.record(**dict(zip(names, row, strict=True)))) for row in zip(*columns, strict=True)]


def _declared_field(name: str, hint: Any) -> _StoredField | None:
    if get_origin(hint) is not Annotated:
        return None
    kind, *marks = get_args(hint)
    docs = [mark.text for mark in marks if isinstance(mark, Doc)]
    if not docs:
        return None

    nullable = get_origin(kind) in (Union, UnionType) and NoneType in get_args(kind)
    if nullable:
        (kind,) = (member for member in get_args(kind) if member is not NoneType)
    if InstantMark in marks or kind == Instant:
        return _StoredField(Column(name, TIME, docs[0], nullable))
    if get_origin(kind) is Literal:
        return _StoredField(Column(name, TEXT, docs[0], nullable, choices=get_args(kind)))
    if kind in _ARROW_TYPES:
        return _StoredField(Column(name, _ARROW_TYPES[kind], docs[0], nullable))
    return _StoredField(Column(name, TEXT, docs[0], nullable), json_type=kind)
