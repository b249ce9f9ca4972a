"""SQL for Athena, which finds partitions by projecting them from the tables' properties."""

from collections.abc import Iterator, Mapping, Sequence

from gpulake.base.errors import UsageError
from gpulake.base.times import now, to_datetime
from gpulake.schemas.config.settings import Config
from gpulake.schemas.tables import SELF_COMMITTED, UNITS
from gpulake.schemas.tables.columns import Table
from gpulake.tasks.lake.ddl.committed_views import RawTables, create_views
from gpulake.tasks.lake.ddl.external_tables import HIVE_TYPES, LISTINGS, RAW_TABLES, column_list
from gpulake.tasks.lake.ddl.warehouse import Warehouse
from gpulake.tasks.lake.dialects import SPARK, TRINO
from gpulake.tasks.lake.keys import list_units, partitions_of

_NOTE = "-- A statement at a time. Run them again for a new benchmark, cluster or profile, or for older days.\n"

_hive_literal = SPARK.literal  # Athena reads a CREATE TABLE as Hive does, and a view as Trino does.


def statements(house: Warehouse) -> Iterator[str]:
    if not house.store.is_remote:
        raise UsageError(f"Athena reads only S3, and the lake is the folder {house.store.url}. Name one with --lake.")
    landed = [partitions_of(unit) for table in (*UNITS, *SELF_COMMITTED) for unit in list_units(house.store, table)]

    yield f"{_NOTE}CREATE SCHEMA IF NOT EXISTS {house.schema}"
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

    raw = RawTables(
        TRINO,
        names={table: house.raw(table) for table in RAW_TABLES},
        listings={
            table: f'SELECT "$path" AS path FROM {house.qualified(external.name)}'
            for table, external in LISTINGS.items()
        },
        path_column='"$path"',
        has_partitions_last=True,
    )
    yield from create_views(house, raw)


def _projection(config: Config, table: Table, landed: Sequence[Mapping[str, str]]) -> str:
    """`landed` has the partitions of each unit in the lake."""
    configured = {"benchmark": config.benchmarks, "cluster": [config.cluster], "profile": config.all_profiles}
    first_day = min((place["dt"] for place in landed), default=f"{to_datetime(now()):%Y-%m-%d}")
    settings = {"enabled": "true", "dt.type": "date", "dt.format": "yyyy-MM-dd", "dt.range": f"{first_day},NOW"}
    for name in (column.name for column in table.partitions[1:]):
        values = {*configured[name], *(place[name] for place in landed if name in place)}
        settings |= {f"{name}.type": "enum", f"{name}.values": ",".join(sorted(values)) or "none"}
    return ",\n".join(f"  'projection.{key}' = {_hive_literal(value)}" for key, value in settings.items())
