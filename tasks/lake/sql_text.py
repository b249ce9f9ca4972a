"""Writing SQL in which users' text stays text."""

import re
from collections.abc import Sequence

import pyarrow as pa

from gpulake.schemas.tables.columns import BOOLEAN, INTEGER, NUMBER, TEXT, TIME, Table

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


def column_names(table: Table) -> str:
    return ", ".join(identifier(column.name) for column in (*table.partitions, *table.columns))


def select_from_files(table: Table, root: str, patterns: Sequence[str]) -> str:
    """DuckDB's SQL for the objects below a lake's root. With the schema given, a file from before a column existed
    reads it as null."""
    if not patterns:
        every = (*table.partitions, *table.columns)
        return (
            f"SELECT {', '.join(f'NULL::{SQL_TYPES[one.type]} AS {identifier(one.name)}' for one in every)} WHERE false"
        )
    root = re.sub(r"[*?\[]", r"[\g<0>]", root)  # DuckDB takes each path for a glob.
    files = ", ".join(literal(f"{root}/{pattern}") for pattern in patterns)
    schema = ", ".join(
        f"'{one.name}': {{name: '{one.name}', type: '{SQL_TYPES[one.type]}', default_value: NULL}}"
        for one in table.columns
    )
    partitions = ", ".join(f"'{one.name}': '{SQL_TYPES[one.type]}'" for one in table.partitions)
    return (
        f"SELECT {column_names(table)} FROM read_parquet([{files}], schema = MAP {{{schema}}}, "
        f"hive_partitioning = true, hive_types = {{{partitions}}})"
    )
