"""SQL for Trino's Hive connector, which by default lets nobody drop a table or add a column to one.

So a table is never changed. The views read tables that are named after their own definition: a new column, or a lake
that has moved, makes a new table.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import replace

from gpulake.schemas.tables.columns import TEXT
from gpulake.tasks.lake.ddl.committed_views import RawTables, create_views
from gpulake.tasks.lake.ddl.external_tables import (
    HIVE_TYPES,
    LISTINGS,
    RAW_TABLES,
    ExternalTable,
    column_list,
    make_table_folders,
)
from gpulake.tasks.lake.ddl.warehouse import Warehouse
from gpulake.tasks.lake.dialects import TRINO
from gpulake.tasks.lake.sql_text import literal

_TYPES = HIVE_TYPES | {TEXT: "varchar"}
_NOTE = """\
-- In a Hive catalog. Run all of this again whenever a new day, benchmark, cluster or profile has landed.
-- The CALL statements alone will do until gpulake is upgraded or the lake moves. Then the tables' names change.
"""


def statements(house: Warehouse) -> Iterator[str]:
    make_table_folders(house.store)
    current = {table: _named_after_definition(house, external) for table, external in RAW_TABLES.items()}
    listings = {table: _named_after_definition(house, external) for table, external in LISTINGS.items()}

    yield f"{_NOTE}CREATE SCHEMA IF NOT EXISTS {house.schema}"
    for external in (*RAW_TABLES.values(), *current.values(), *listings.values()):
        yield f"CREATE TABLE IF NOT EXISTS {house.qualified(external.name)} {_definition(house, external)}"
        yield f"CALL system.sync_partition_metadata('{house.schema}', '{external.name}', 'FULL')"

    raw = RawTables(
        TRINO,
        names={table: house.qualified(external.name) for table, external in current.items()},
        listings={
            table: f'SELECT "$path" AS path FROM {house.qualified(external.name)}'
            for table, external in listings.items()
        },
        path_column='"$path"',
        has_partitions_last=True,
    )
    yield from create_views(house, raw)


def _definition(house: Warehouse, external: ExternalTable) -> str:
    root = house.store.url if house.store.is_remote else f"file://{house.store.url}"
    location = literal(f"{root}/{external.source.name}")
    columns = column_list((*external.columns, *external.source.partitions), _TYPES, '"')
    partitions = ", ".join(literal(column.name) for column in external.source.partitions)
    file_format = "TEXTFILE" if external.is_listing else "PARQUET"
    properties = f"format = '{file_format}', external_location = {location}, partitioned_by = ARRAY[{partitions}]"
    return f"{columns}\nWITH ({properties})"


def _named_after_definition(house: Warehouse, external: ExternalTable) -> ExternalTable:
    digest = hashlib.sha256(_definition(house, external).encode()).hexdigest()
    return replace(external, name=f"{external.name}_{digest[:8]}")
