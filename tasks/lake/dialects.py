"""The few things that engines spell differently. All else in a view is SQL that they share."""

from collections.abc import Callable
from dataclasses import dataclass

from gpulake.tasks.lake.sql_text import identifier, literal


@dataclass(frozen=True)
class Dialect:
    literal: Callable[[str], str]
    identifier: Callable[[str], str]
    json_text: str
    """The text at `{key}` of the JSON object in `{column}`. A key is letters, digits and underscores."""
    value_at_greatest: str
    """An aggregate: the `{value}` of the row with the greatest `{order}`, among those where it is not null."""
    matches: str
    """Whether `{text}` has a match of `{pattern}` in it."""


def _with_backslashes(text: str, quote: str) -> str:
    escaped = text.replace("\\", "\\\\").replace(quote, f"\\{quote}")
    return f"{quote}{escaped}{quote}"


def in_backticks(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


_MAX_BY = "max_by({value}, {order}) FILTER (WHERE {value} IS NOT NULL)"

DUCKDB = Dialect(
    literal=literal,
    identifier=identifier,
    json_text="({column} ->> '{key}')",
    value_at_greatest="arg_max({value}, {order})",
    matches="regexp_matches({text}, {pattern})",
)
TRINO = Dialect(
    literal=literal,
    identifier=identifier,
    json_text="json_extract_scalar({column}, '$.{key}')",
    value_at_greatest=_MAX_BY,
    matches="regexp_like({text}, {pattern})",
)
"""Athena's queries and views are in it too."""
SPARK = Dialect(
    literal=lambda text: _with_backslashes(text, "'"),
    identifier=in_backticks,
    json_text="get_json_object({column}, '$.{key}')",
    value_at_greatest=_MAX_BY,
    matches="regexp_like({text}, {pattern})",
)
CLICKHOUSE = Dialect(
    literal=lambda text: _with_backslashes(text, "'"),
    identifier=lambda name: _with_backslashes(name, "`"),
    json_text="JSONExtractString({column}, '{key}')",
    value_at_greatest="argMax({value}, {order})",
    matches="match({text}, {pattern})",
)
