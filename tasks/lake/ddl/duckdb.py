"""SQL for a DuckDB of the user's own."""

from collections.abc import Iterator

from gpulake.schemas.tables import TABLES
from gpulake.schemas.tables.columns import Table
from gpulake.tasks.lake.ddl.committed_views import LISTED_TABLES, RawTables, create_views, files_pattern, is_own_file
from gpulake.tasks.lake.ddl.warehouse import Warehouse
from gpulake.tasks.lake.dialects import DUCKDB
from gpulake.tasks.lake.keys import list_units
from gpulake.tasks.lake.sql_text import glob_literal, select_from_files

_NOT_YET = "-- Nothing has landed in it yet. Run `gpulake ddl` again once something has.\n"


def statements(house: Warehouse) -> Iterator[str]:
    yield f"CREATE SCHEMA IF NOT EXISTS {house.schema};\nUSE {house.schema}"
    for table in TABLES.values():
        yield _raw_view(house, table)
    listings = {
        table: f"SELECT file AS path FROM glob({glob_literal(house.store.url, files_pattern(table))})"
        for table in LISTED_TABLES
    }
    yield from create_views(house, RawTables(DUCKDB, {table: house.raw(table) for table in TABLES.values()}, listings))


def _raw_view(house: Warehouse, table: Table) -> str:
    create = f"CREATE OR REPLACE VIEW raw_{table.name} AS"
    if not list_units(house.store, table):  # DuckDB refuses a glob that matches nothing.
        return f"{_NOT_YET}{create} {select_from_files(table, house.store.url, [])}"
    rows = select_from_files(table, house.store.url, [files_pattern(table)])
    return f"{create} {rows}\nWHERE {is_own_file(DUCKDB, 'filename')}"
