"""SQL for Spark."""

from collections.abc import Iterator
from pathlib import Path

from gpulake.schemas.tables.columns import Table
from gpulake.tasks.lake.ddl.committed_views import RawTables, create_views
from gpulake.tasks.lake.ddl.external_tables import HIVE_TYPES, LISTINGS, RAW_TABLES, column_list, make_table_folders
from gpulake.tasks.lake.ddl.warehouse import Warehouse
from gpulake.tasks.lake.dialects import SPARK
from gpulake.tasks.lake.keys import list_units
from gpulake.tasks.lake.store import Store

_DAILY = "-- Again whenever a new day, benchmark, cluster or profile has landed.\n"
_NOT_YET = "-- Nothing has landed in it yet. Run `gpulake ddl` again once something has.\n"


def statements(house: Warehouse) -> Iterator[str]:
    make_table_folders(house.store)
    root = house.store.url.replace("s3://", "s3a://", 1)
    yield f"CREATE SCHEMA IF NOT EXISTS {house.schema}"
    for external in (*RAW_TABLES.values(), *LISTINGS.values()):
        name, table = house.qualified(external.name), external.source
        has_folder = _has_folder(house.store, table)
        note = "" if has_folder else _NOT_YET
        partitions = ", ".join(column.name for column in table.partitions)
        file_format = "text" if external.is_listing else "parquet"
        yield f"DROP TABLE IF EXISTS {name}"  # An external table's files stay.
        yield (
            f"{note}CREATE TABLE {name} {column_list((*external.columns, *table.partitions), HIVE_TYPES, '`')}\n"
            f"USING {file_format} PARTITIONED BY ({partitions}) LOCATION {SPARK.literal(f'{root}/{table.name}')}"
        )
        if has_folder:
            yield f"{_DAILY}MSCK REPAIR TABLE {name}"

    raw = RawTables(
        SPARK,
        names={table: house.raw(table) for table in RAW_TABLES},
        listings={
            table: f"SELECT _metadata.file_path AS path FROM {house.qualified(external.name)}"
            for table, external in LISTINGS.items()
        },
        path_column="_metadata.file_path",
        has_partitions_last=True,
    )
    yield from create_views(house, raw)


def _has_folder(store: Store, table: Table) -> bool:
    if store.is_remote:
        return bool(list_units(store, table))
    return Path(store.url, table.name).is_dir()
