"""What Spark, Trino and Athena share: tables over folders, kept in a Hive metastore."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from gpulake.base.logging import log
from gpulake.schemas.tables import TABLES
from gpulake.schemas.tables.columns import BOOLEAN, INTEGER, NUMBER, TEXT, TIME, Column, Table
from gpulake.tasks.lake.ddl.committed_views import LISTED_TABLES
from gpulake.tasks.lake.store import Store

HIVE_TYPES = {
    TEXT: "string",
    TIME: "timestamp",
    INTEGER: "bigint",
    NUMBER: "double",
    BOOLEAN: "boolean",
    pa.date32(): "date",
}

_LINE = Column("line", TEXT, "Some bytes of a file.")


@dataclass(frozen=True)
class ExternalTable:
    name: str
    source: Table
    """The lake's table, whose folder and partitions it has."""
    is_listing: bool = False
    """Whether the files are read as text. Then even one with no rows has a line, and so shows its path."""

    @property
    def columns(self) -> tuple[Column, ...]:
        return (_LINE,) if self.is_listing else self.source.columns


RAW_TABLES = {table: ExternalTable(f"raw_{table.name}", table) for table in TABLES.values()}
LISTINGS = {table: ExternalTable(f"files_of_{table.name}", table, is_listing=True) for table in LISTED_TABLES}


def column_list(columns: Sequence[Column], types: Mapping[pa.DataType, str], quote: str) -> str:
    return "(\n" + ",\n".join(f"  {quote}{column.name}{quote} {types[column.type]}" for column in columns) + "\n)"


def make_table_folders(store: Store) -> None:
    """An engine refuses a folder that is not there, so each table gets one, empty, ahead of its first rows."""
    if store.is_remote:
        return
    if not store.exists():
        log.warning(
            f"There is no lake at {store.url} yet. Check --lake, or print this SQL again once a run has landed."
        )
        return
    try:
        for name in TABLES:
            Path(store.url, name).mkdir(exist_ok=True)
    except OSError as error:
        missing = [name for name in TABLES if not Path(store.url, name).is_dir()]
        log.warning(
            f"Cannot make folders in {store.url} for the tables that have no rows yet: {error.strerror}. "
            f"Have its owner make these, and print this SQL again: {', '.join(missing)}."
        )
