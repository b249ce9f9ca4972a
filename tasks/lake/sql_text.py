"""Writing SQL in which users' text stays text, and the few things that engines spell differently."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from gpulake.schemas.tables.columns import BOOLEAN, INTEGER, NUMBER, TEXT, TIME, Table

ROOT = "gpulake://lake"
"""What DuckDB calls a lake that it reads through `CommittedFiles`."""

SQL_TYPES = {
    TEXT: "VARCHAR",
    TIME: "TIMESTAMPTZ",
    INTEGER: "BIGINT",
    NUMBER: "DOUBLE",
    BOOLEAN: "BOOLEAN",
    pa.date32(): "DATE",
}


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def glob_literal(root: str, pattern: str) -> str:
    """DuckDB takes each path for a glob, so what would be a wildcard in the root is escaped."""
    plain_root = re.sub(r"[*?\[]", r"[\g<0>]", root)
    return literal(f"{plain_root}/{pattern}")


def column_names(table: Table) -> str:
    return ", ".join(identifier(column.name) for column in (*table.partitions, *table.columns))


def select_from_files(table: Table, root: str, patterns: Sequence[str]) -> str:
    """DuckDB's SQL for the objects below a lake's root. With the schema given, a file from before a column existed
    reads it as null."""
    if not patterns:
        every = (*table.partitions, *table.columns)
        nulls = ", ".join(f"NULL::{SQL_TYPES[column.type]} AS {identifier(column.name)}" for column in every)
        return f"SELECT {nulls} WHERE false"
    files = ", ".join(glob_literal(root, pattern) for pattern in patterns)
    schema = ", ".join(
        f"'{column.name}': {{name: '{column.name}', type: '{SQL_TYPES[column.type]}', default_value: NULL}}"
        for column in table.columns
    )
    if "=" not in root:
        types = ", ".join(f"'{column.name}': '{SQL_TYPES[column.type]}'" for column in table.partitions)
        options = f"schema = MAP {{{schema}}}, hive_partitioning = true, hive_types = {{{types}}}"
        return f"SELECT {column_names(table)} FROM read_parquet([{files}], {options})"

    # DuckDB would take a `cluster=prod` in the root for a partition, so these are counted from the path's end.
    partitions = []
    for place, column in enumerate(table.partitions, start=-len(table.partitions) - 1):
        value = f"split_part(split_part(filename, '/', {place}), '=', 2)"
        partitions.append(f"{value}::{SQL_TYPES[column.type]} AS {identifier(column.name)}")
    columns = ", ".join([*partitions, *(identifier(column.name) for column in table.columns)])
    options = f"schema = MAP {{{schema}}}, hive_partitioning = false, filename = true"
    return f"SELECT {columns} FROM read_parquet([{files}], {options})"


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
