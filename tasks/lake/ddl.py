"""The lake's tables, and views of what is committed, for other engines."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa

from gpulake.base.errors import UsageError
from gpulake.base.times import now, to_datetime
from gpulake.schemas.config.settings import Config
from gpulake.schemas.tables import TABLES, UNITS, commit_table_of
from gpulake.schemas.tables.advice import CAPACITY, RECOMMENDATIONS, VERDICTS
from gpulake.schemas.tables.columns import BOOLEAN, INTEGER, NUMBER, TEXT, TIME, Column, Table
from gpulake.schemas.tables.fleet import HARVESTS
from gpulake.tasks.lake.keys import list_units, partitions_of
from gpulake.tasks.lake.sql_text import literal, select_from_files
from gpulake.tasks.lake.store import Store
from gpulake.tasks.lake.views import VIEWS

_HIVE_TYPES = {
    TEXT: "string",
    TIME: "timestamp",
    INTEGER: "bigint",
    NUMBER: "double",
    BOOLEAN: "boolean",
    pa.date32(): "date",
}
_TRINO_TYPES = _HIVE_TYPES | {TEXT: "varchar"}
_DAILY = "-- Again whenever a new day has landed.\n"


@dataclass(frozen=True)
class Warehouse:
    config: Config
    store: Store
    schema: str

    def raw(self, table: Table) -> str:
        return f"{self.schema}.raw_{table.name}"


def _duckdb(house: Warehouse) -> Iterator[str]:
    yield f"CREATE SCHEMA IF NOT EXISTS {house.schema};\nUSE {house.schema}"
    for table in TABLES.values():
        # DuckDB refuses a glob that matches nothing.
        patterns = [f"{table.name}/{'*/' * len(table.partitions)}*.parquet"] if list_units(house.store, table) else []
        note = "" if patterns else "-- Nothing has landed in it yet. Run `gpulake ddl` again once something has.\n"
        yield f"{note}CREATE OR REPLACE VIEW raw_{table.name} AS {select_from_files(table, house.store.url, patterns)}"
    yield from _views(house)
    for name, view in VIEWS.items():
        if not name.startswith("latest_"):
            yield f"CREATE OR REPLACE VIEW {name} AS {view.sql(house.config).strip()}"


def _spark(house: Warehouse) -> Iterator[str]:
    root = house.store.url.replace("s3://", "s3a://", 1).replace("\\", "\\\\").replace("'", "\\'")
    yield f"CREATE SCHEMA IF NOT EXISTS {house.schema}"
    for table in TABLES.values():
        name, partitions = house.raw(table), ", ".join(column.name for column in table.partitions)
        yield f"DROP TABLE IF EXISTS {name}"  # An external table's files stay.
        yield (
            f"CREATE TABLE {name} {_columns((*table.columns, *table.partitions), _HIVE_TYPES, '`')}\n"
            f"USING parquet PARTITIONED BY ({partitions}) LOCATION '{root}/{table.name}'"
        )
        if list_units(house.store, table):
            yield f"{_DAILY}MSCK REPAIR TABLE {name}"
    yield from _views(house)


def _trino(house: Warehouse) -> Iterator[str]:
    root = house.store.url if house.store.is_remote else f"file://{house.store.url}"
    yield f"-- In a Hive catalog.\nCREATE SCHEMA IF NOT EXISTS {house.schema}"
    for table in TABLES.values():
        columns = _columns((*table.columns, *table.partitions), _TRINO_TYPES, '"')
        partitions = ", ".join(literal(column.name) for column in table.partitions)
        yield f"DROP TABLE IF EXISTS {house.raw(table)}"
        yield (
            f"CREATE TABLE {house.raw(table)} {columns}\nWITH (format = 'PARQUET', "
            f"external_location = {literal(f'{root}/{table.name}')}, partitioned_by = ARRAY[{partitions}])"
        )
        yield f"{_DAILY}CALL system.sync_partition_metadata('{house.schema}', 'raw_{table.name}', 'FULL')"
    yield from _views(house)


def _athena(house: Warehouse) -> Iterator[str]:
    if not house.store.is_remote:
        raise UsageError(f"Athena reads only S3, and the lake is the folder {house.store.url}. Name one with --lake.")
    landed = [partitions_of(unit) for table in UNITS for unit in list_units(house.store, table)]
    config = house.config
    known = {"benchmark": config.benchmarks, "cluster": [config.cluster], "profile": config.all_profiles}
    first = min((place["dt"] for place in landed), default=f"{to_datetime(now()):%Y-%m-%d}")
    note = "-- A statement at a time. Run them again for a new benchmark, cluster or profile, or for older days.\n"
    yield f"{note}CREATE SCHEMA IF NOT EXISTS {house.schema}"
    for table in TABLES.values():
        settings = {"enabled": "true", "dt.type": "date", "dt.format": "yyyy-MM-dd", "dt.range": f"{first},NOW"}
        for name in (column.name for column in table.partitions[1:]):
            values = {*known[name], *(place[name] for place in landed if name in place)}
            settings |= {f"{name}.type": "enum", f"{name}.values": ",".join(sorted(values)) or "none"}
        projection = ",\n".join(f"  'projection.{key}' = {literal(value)}" for key, value in settings.items())
        yield f"DROP TABLE IF EXISTS {house.raw(table)}"
        yield (
            f"CREATE EXTERNAL TABLE {house.raw(table)} {_columns(table.columns, _HIVE_TYPES, '`')}\n"
            f"PARTITIONED BY {_columns(table.partitions, _HIVE_TYPES, '`')}\n"
            f"STORED AS PARQUET LOCATION {literal(f'{house.store.url}/{table.name}/')} TBLPROPERTIES (\n{projection}\n)"
        )
    yield from _views(house)


ENGINES: dict[str, Callable[[Warehouse], Iterator[str]]] = {
    "duckdb": _duckdb,
    "spark": _spark,
    "trino": _trino,
    "athena": _athena,
}


def _columns(columns: tuple[Column, ...], types: Mapping[pa.DataType, str], quote: str) -> str:
    return "(\n" + ",\n".join(f"  {quote}{column.name}{quote} {types[column.type]}" for column in columns) + "\n)"


def _views(house: Warehouse) -> Iterator[str]:
    """In SQL that all four engines share."""

    def newest(table: Table) -> str:
        return f"SELECT * FROM {house.raw(table)}\nWHERE advice_id = (SELECT max(advice_id) FROM {house.raw(table)})"

    definitions = {table.name: _committed(house, table) for table in TABLES.values()} | {
        "latest_recommendations": f"{newest(RECOMMENDATIONS)} AND is_preferred",
        "latest_capacity": newest(CAPACITY),
        "latest_verdicts": f"SELECT t.* FROM {house.raw(VERDICTS)} t JOIN (\n"
        f"  SELECT benchmark, max(advice_id) AS advice_id FROM {house.raw(VERDICTS)}\n"
        "  WHERE against IS NULL GROUP BY benchmark\n"
        ") n ON n.benchmark = t.benchmark AND n.advice_id = t.advice_id",
    }
    for name, definition in definitions.items():
        yield f"CREATE OR REPLACE VIEW {house.schema}.{name} AS {definition}"


def _committed(house: Warehouse, table: Table) -> str:
    """Joining on the partitions lets a filter on one prune both sides."""
    rows = f"SELECT t.* FROM {house.raw(table)} t"
    if (commits := commit_table_of(table)) is table:
        return rows
    same = [f"c.{column.name} = t.{column.name}" for column in table.partitions]
    same.append("t.ts >= c.slot_start AND t.ts < c.slot_end" if commits is HARVESTS else "c.run_id = t.run_id")
    return f"{rows}\nJOIN {house.raw(commits)} c ON {' AND '.join(same)}"
