"""SQL over the lake's committed units, through DuckDB."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import duckdb
import pyarrow as pa

from gpulake.base.errors import StoreError, UsageError, suggest
from gpulake.base.times import DAY, Window, to_datetime
from gpulake.schemas.config.settings import Config
from gpulake.schemas.tables import TABLES, commit_table_of
from gpulake.schemas.tables.columns import Table
from gpulake.schemas.tables.fleet import HARVESTS
from gpulake.schemas.tables.record_table import RecordTable
from gpulake.schemas.tables.runs import RUNS
from gpulake.tasks.lake.commits import list_hours, sound_hours
from gpulake.tasks.lake.keys import key_of, list_units, partitions_of
from gpulake.tasks.lake.parquet import read_table
from gpulake.tasks.lake.rollups import rolled_up, with_unit
from gpulake.tasks.lake.sql_text import column_names, select_from_files
from gpulake.tasks.lake.store import Stat, open_store
from gpulake.tasks.lake.views import VIEWS

R = TypeVar("R")

_DAMAGE = r"(?i)\.parquet|thrift|TProtocol|ZSTD|corrupt|Invalid (string encoding|unicode)"


class Snapshot:
    """The lake as it is now. A table is listed when a query first names it."""

    def __init__(self, config: Config, fleet_window: Window | None = None) -> None:
        """With `fleet_window`, only the fleet's hours of those days are offered, which saves reading the others."""
        self._config, self._fleet_window = config, fleet_window
        self.store = open_store(config.lake)
        self.store.insist()
        self._connection = duckdb.connect(
            config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        )
        self._connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        self._connection.execute("SET enable_external_file_cache = false")  # It would grow with all that is scanned.
        if self.store.filesystem:
            self._connection.register_filesystem(self.store.filesystem)
        self._offered: set[str] = set()

    def sql(self, query: str, parameters: Sequence[Any] | None = None) -> pa.Table:
        if not query.strip(" \t\r\n;"):
            raise UsageError('The query is empty. Try: gpulake sql "SELECT * FROM runs"')
        try:
            self._offer(query)
            rows = self._connection.sql(query, params=parameters)
            return pa.table({}) if rows is None else rows.to_arrow_table()  # A statement such as COPY has none.
        except duckdb.Error as error:
            message = str(error).strip()
            if isinstance(error, duckdb.IOException) or re.search(_DAMAGE, message):
                cause = message.splitlines()[0].rstrip(".")
                step = "If the store is up, `gpulake verify` finds what is damaged."
                raise StoreError(f"Cannot read the lake at {self.store.url}: {cause}. {step}") from None
            if re.search(r"Table with name .* does not exist", message):
                message = f"{message.splitlines()[0]} The lake offers: {', '.join([*TABLES, *VIEWS])}."
            raise UsageError(message) from None

    def records(self, table: RecordTable[R], query: str, parameters: Sequence[Any] | None = None) -> list[R]:
        """For a query that selects a table's own columns."""
        return table.to_records(self.sql(query, parameters))

    def rows(self, kind: Callable[..., R], query: str, parameters: Sequence[Any] | None = None) -> list[R]:
        """For any other query. `kind` is a record with a field for each column."""
        return [kind(**row) for row in self.sql(query, parameters).to_pylist()]

    def value(self, query: str, parameters: Sequence[Any] | None = None) -> Any:
        """The first column of the first row, or None if there is no row."""
        found = self.sql(query, parameters)
        return found[0][0].as_py() if found.num_rows else None

    def register(self, name: str, rows: pa.Table) -> None:
        self._connection.register(name, rows)

    def of_run(self, table: Table, unit: str) -> pa.Table:
        """One run's part of a small table, in one request."""
        key = key_of(table, unit)
        data = self.store.read(key)
        if data is None or (rows := read_table(data, table.schema)) is None:
            raise StoreError(f"{self.store.url}/{key} is missing or damaged. `gpulake verify` says what to do.")
        names = [column.name for column in (*table.partitions, *table.columns)]
        return with_unit(table, unit, rows).select(names)

    @cached_property
    def runs(self) -> dict[str, Stat]:
        return list_units(self.store, RUNS)

    @cached_property
    def benchmarks(self) -> list[str]:
        return sorted({partitions_of(unit)["benchmark"] for unit in self.runs})

    def check_benchmarks(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.benchmarks:
                raise UsageError(f'The lake has no runs of "{name}". {suggest(name, self.benchmarks)}')

    def find_run(self, name: str) -> str:
        """The unit of the run with that in its id, or of the `latest`."""
        if name == "latest" and self.runs:
            name = self.value("SELECT arg_max(run_id, started_at) FROM runs")
        units = [unit for unit in self.runs if name in unit.rpartition("/")[2]]
        if len(units) != 1:
            problem = f"{len(units)} runs have" if units else "No run has"
            raise UsageError(f'{problem} "{name}" in their id. `gpulake runs` lists them.')
        return units[0]

    @cached_property
    def hours(self) -> dict[str, Stat]:
        window = self._fleet_window
        days = range(window.start // DAY * DAY, window.end + 1, DAY) if window else None
        listing = list_hours(self.store, [f"dt={to_datetime(day):%Y-%m-%d}" for day in days] if days else [""])
        return {unit: listing[key_of(HARVESTS, unit)] for unit in sound_hours(self.store, listing)}

    def _offer(self, query: str) -> None:
        words = set(re.findall(r"\w+", query.lower()))
        everything = bool(words & {"tables", "information_schema", "duckdb_views"})
        for name in (*TABLES, *VIEWS):
            if name in self._offered or not (everything or name in words):
                continue
            self._offered.add(name)
            if table := TABLES.get(name):
                definition = self._whole(table)
            elif table := VIEWS[name].of_newest:
                newest = self._select(table, list(self._units(table))[-1:])
                definition = f"WITH {table.name} AS ({newest}) {VIEWS[name].sql(self._config)}"
            else:
                definition = VIEWS[name].sql(self._config)
                self._offer(definition)
            self._connection.execute(f"CREATE VIEW {name} AS {definition}")

    def _units(self, table: Table) -> dict[str, Stat]:
        """The commits of the units that have an object in it."""
        committing = commit_table_of(table)
        units = (
            self.runs if committing is RUNS else self.hours if committing is HARVESTS else list_units(self.store, table)
        )
        if expired := {unit for unit in units if self.store.has_expired(key_of(table, unit))}:
            expired -= list_units(self.store, table).keys()
        return {unit: stat for unit, stat in units.items() if unit not in expired}

    def _whole(self, table: Table) -> str:
        units = self._units(table)
        rows, covered = rolled_up(self.store, table, units)
        loose = self._select(table, [unit for unit in units if unit not in covered])
        if not covered:
            return loose
        rollup = f"gpulake_rollup_of_{table.name}"
        self.register(rollup, rows)
        return f"{loose} UNION ALL SELECT {column_names(table)} FROM {rollup}"

    def _select(self, table: Table, units: Sequence[str]) -> str:
        return select_from_files(table, self.store.url, [key_of(table, unit) for unit in units])
