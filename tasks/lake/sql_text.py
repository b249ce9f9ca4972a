"""Writing SQL in which users' text stays text."""

import pyarrow as pa

from gpulake.schemas.columns import BOOLEAN, INTEGER, NUMBER, TEXT, TIME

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
