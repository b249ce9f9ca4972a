"""SQL for Spark, Trino and Athena: tables over folders, kept in a Hive metastore."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from gpulake.base.errors import UsageError
from gpulake.base.logging import log
from gpulake.base.times import now, to_datetime
from gpulake.schemas.config.settings import Config
from gpulake.schemas.tables import SELF_COMMITTED, TABLES, UNITS
from gpulake.schemas.tables.columns import BOOLEAN, INTEGER, NUMBER, TEXT, TIME, Column, Table
from gpulake.tasks.lake.ddl.committed_views import LISTED_TABLES, NOT_YET, RawTables, Warehouse, create_views
from gpulake.tasks.lake.keys import list_units, partitions_of
from gpulake.tasks.lake.sql_text import SPARK, TRINO, Dialect, literal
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

_DAILY = "-- Again whenever a new day, benchmark, cluster or profile has landed.\n"

_TRINO_TYPES = HIVE_TYPES | {TEXT: "varchar"}
_TRINO_NOTE = """\
-- In a Hive catalog. Run all of this again whenever a new day, benchmark, cluster or profile has landed.
-- The CALL statements alone will do until gpulake is upgraded or the lake moves. Then the tables' names change.
"""

_ATHENA_NOTE = "-- A statement at a time. Run them again for a new benchmark, cluster or profile, or for older days.\n"

_hive_literal = SPARK.literal  # Athena reads a CREATE TABLE as Hive does, and a view as Trino does.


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


_Externals = Mapping[Table, ExternalTable]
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


def spark(house: Warehouse) -> Iterator[str]:
    make_table_folders(house.store)
    root = house.store.url.replace("s3://", "s3a://", 1)
    yield f"CREATE SCHEMA IF NOT EXISTS {house.schema}"
    for external in (*RAW_TABLES.values(), *LISTINGS.values()):
        name, table = house.qualified(external.name), external.source
        has_folder = _has_folder(house.store, table)
        note = "" if has_folder else NOT_YET
        partitions = ", ".join(column.name for column in table.partitions)
        file_format = "text" if external.is_listing else "parquet"
        yield f"DROP TABLE IF EXISTS {name}"  # An external table's files stay.
        yield (
            f"{note}CREATE TABLE {name} {column_list((*external.columns, *table.partitions), HIVE_TYPES, '`')}\n"
            f"USING {file_format} PARTITIONED BY ({partitions}) LOCATION {SPARK.literal(f'{root}/{table.name}')}"
        )
        if has_folder:
            yield f"{_DAILY}MSCK REPAIR TABLE {name}"

    yield from _views(house, SPARK, "_metadata.file_path", RAW_TABLES, LISTINGS)


def _has_folder(store: Store, table: Table) -> bool:
    if store.is_remote:
        return bool(list_units(store, table))
    return Path(store.url, table.name).is_dir()


def trino(house: Warehouse) -> Iterator[str]:
    """Its Hive connector by default lets nobody drop a table or add a column to one. So the views read tables that are
    named after their own definition: a new column, or a lake that has moved, makes a new table."""
    make_table_folders(house.store)
    current = {table: _named_after_definition(house, external) for table, external in RAW_TABLES.items()}
    listings = {table: _named_after_definition(house, external) for table, external in LISTINGS.items()}

    yield f"{_TRINO_NOTE}CREATE SCHEMA IF NOT EXISTS {house.schema}"
    for external in (*RAW_TABLES.values(), *current.values(), *listings.values()):
        yield f"CREATE TABLE IF NOT EXISTS {house.qualified(external.name)} {_definition(house, external)}"
        yield f"CALL system.sync_partition_metadata('{house.schema}', '{external.name}', 'FULL')"

    yield from _views(house, TRINO, '"$path"', current, listings)


def _definition(house: Warehouse, external: ExternalTable) -> str:
    root = house.store.url if house.store.is_remote else f"file://{house.store.url}"
    location = literal(f"{root}/{external.source.name}")
    columns = column_list((*external.columns, *external.source.partitions), _TRINO_TYPES, '"')
    partitions = ", ".join(literal(column.name) for column in external.source.partitions)
    file_format = "TEXTFILE" if external.is_listing else "PARQUET"
    properties = f"format = '{file_format}', external_location = {location}, partitioned_by = ARRAY[{partitions}]"
    return f"{columns}\nWITH ({properties})"


def _named_after_definition(house: Warehouse, external: ExternalTable) -> ExternalTable:
    digest = hashlib.sha256(_definition(house, external).encode()).hexdigest()
    return replace(external, name=f"{external.name}_{digest[:8]}")


def athena(house: Warehouse) -> Iterator[str]:
    """It finds partitions by projecting them from the tables' properties."""
    if not house.store.is_remote:
        raise UsageError(f"Athena reads only S3, and the lake is the folder {house.store.url}. Name one with --lake.")
    landed = [partitions_of(unit) for table in (*UNITS, *SELF_COMMITTED) for unit in list_units(house.store, table)]

    yield f"{_ATHENA_NOTE}CREATE SCHEMA IF NOT EXISTS {house.schema}"
    for external in (*RAW_TABLES.values(), *LISTINGS.values()):
        name, table = house.qualified(external.name), external.source
        file_format = "TEXTFILE" if external.is_listing else "PARQUET"
        location = _hive_literal(f"{house.store.url}/{table.name}/")
        yield f"DROP TABLE IF EXISTS {name}"
        yield (
            f"CREATE EXTERNAL TABLE {name} {column_list(external.columns, HIVE_TYPES, '`')}\n"
            f"PARTITIONED BY {column_list(table.partitions, HIVE_TYPES, '`')}\n"
            f"STORED AS {file_format} LOCATION {location} TBLPROPERTIES (\n"
            f"{_projection(house.config, table, landed)}\n)"
        )

    yield from _views(house, TRINO, '"$path"', RAW_TABLES, LISTINGS)


def _projection(config: Config, table: Table, landed: Sequence[Mapping[str, str]]) -> str:
    """`landed` has the partitions of each unit in the lake."""
    configured = {"benchmark": config.benchmarks, "cluster": [config.cluster], "profile": config.all_profiles}
    first_day = min((place["dt"] for place in landed), default=f"{to_datetime(now()):%Y-%m-%d}")
    settings = {"enabled": "true", "dt.type": "date", "dt.format": "yyyy-MM-dd", "dt.range": f"{first_day},NOW"}
    for name in (column.name for column in table.partitions[1:]):
        values = {*configured[name], *(place[name] for place in landed if name in place)}
        settings |= {f"{name}.type": "enum", f"{name}.values": ",".join(sorted(values)) or "none"}
    return ",\n".join(f"  'projection.{key}' = {_hive_literal(value)}" for key, value in settings.items())


def _views(house: Warehouse, dialect: Dialect, path: str, tables: _Externals, listings: _Externals) -> Iterator[str]:
    """`path` is the engine's column for a row's file."""
    names = {table: house.qualified(external.name) for table, external in tables.items()}
    listed = {table: f"SELECT {path} AS path FROM {house.qualified(own.name)}" for table, own in listings.items()}
    return create_views(house, RawTables(dialect, names, listed, path, has_partitions_last=True))
