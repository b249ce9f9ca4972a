"""The views that every engine gets: each table's committed rows, and those of `gpulake sql` on top."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from gpulake.schemas.config.settings import Config
from gpulake.schemas.tables import HARVESTS, TABLES, commit_table_of
from gpulake.schemas.tables.columns import Table
from gpulake.tasks.lake.keys import list_units
from gpulake.tasks.lake.sql_text import DUCKDB, Dialect, glob_literal, select_from_files
from gpulake.tasks.lake.store import Store
from gpulake.tasks.lake.views import VIEWS, ViewContext

LISTED_TABLES = tuple(view.of_newest for view in VIEWS.values() if view.of_newest)
"""Advice with no rows replaces the latest too. Only its file's name shows it, so these tables' files are listed."""

NOT_YET = "-- Nothing has landed in it yet. Run `gpulake ddl` again once something has.\n"
_OWN_FILE = "'/([0-9][A-Za-z0-9_-]*)[.]parquet$'"  # The group is the name of a run, an hour or a piece of advice.


@dataclass(frozen=True)
class Warehouse:
    config: Config
    store: Store
    schema: str

    def qualified(self, name: str) -> str:
        return f"{self.schema}.{name}"

    def raw(self, table: Table) -> str:
        return self.qualified(f"raw_{table.name}")


@dataclass(frozen=True)
class RawTables:
    """How an engine reads the lake's files."""

    dialect: Dialect
    names: Mapping[Table, str]
    """What to write after FROM for each table's rows."""
    listings: Mapping[Table, str]
    """For each of `LISTED_TABLES`, a query whose column `path` names every file, even one with no rows."""
    path_column: str | None = None
    """The path of a row's file, where stray files have yet to be left out."""
    has_partitions_last: bool = False


def is_own_file(dialect: Dialect, path: str) -> str:
    """A condition that leaves out stray files. Someone's `… copy.parquet` would count its rows twice."""
    return dialect.matches.format(text=path, pattern=_OWN_FILE)


def files_pattern(table: Table) -> str:
    """A glob from the lake's root."""
    return f"{table.name}/{'*/' * len(table.partitions)}*.parquet"


def create_views(house: Warehouse, raw: RawTables) -> Iterator[str]:
    """Each comes after those that it reads."""
    for table in TABLES.values():
        yield f"CREATE OR REPLACE VIEW {house.qualified(table.name)} AS\n{_committed_rows(house, raw, table)}"
    for name, view in VIEWS.items():
        tables = {table: house.qualified(table) for table in TABLES}
        if view.of_newest:
            tables[view.of_newest.name] = _newest_advice(house, raw, view.of_newest)
        query = view.query(ViewContext(house.config, raw.dialect, tables))
        yield f"CREATE OR REPLACE VIEW {house.qualified(name)} AS\n{query.strip()}"


def _committed_rows(house: Warehouse, raw: RawTables, table: Table) -> str:
    columns = (*table.columns, *table.partitions) if raw.has_partitions_last else (*table.partitions, *table.columns)
    names = [raw.dialect.identifier(column.name) for column in columns]
    selected = ", ".join(f"t.{name} AS {name}" for name in names)
    lines = [f"SELECT {selected}", f"FROM {raw.names[table]} AS t"]
    commits = commit_table_of(table)
    if commits is not table:
        # Joining on the partitions lets a filter on one prune both sides.
        same = [f"c.{column.name} = t.{column.name}" for column in table.partitions]
        same.append("t.ts >= c.slot_start AND t.ts < c.slot_end" if commits is HARVESTS else "c.run_id = t.run_id")
        lines.append(f"JOIN {house.qualified(commits.name)} AS c ON {' AND '.join(same)}")
    if raw.path_column:
        lines.append(f"WHERE {is_own_file(raw.dialect, f't.{raw.path_column}')}")
    return "\n".join(lines)


def _newest_advice(house: Warehouse, raw: RawTables, table: Table) -> str:
    """The rows' own ids count too, in case the listing's partitions have not been refreshed."""
    rows = house.qualified(table.name)
    return f"""(
  SELECT * FROM {rows} WHERE advice_id = (
    SELECT max(landed_id) FROM (
      SELECT advice_id AS landed_id FROM {rows}
      UNION ALL
      SELECT regexp_extract(path, {_OWN_FILE}, 1) AS landed_id FROM ({raw.listings[table]}) AS listed
    ) AS landed
  )
) AS newest"""


def duckdb(house: Warehouse) -> Iterator[str]:
    """For a DuckDB of the user's own."""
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
        return f"{NOT_YET}{create} {select_from_files(table, house.store.url, [])}"
    rows = select_from_files(table, house.store.url, [files_pattern(table)])
    return f"{create} {rows}\nWHERE {is_own_file(DUCKDB, 'filename')}"
