"""SQL over the lake's committed units, through DuckDB."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import duckdb
import pyarrow as pa

from gpulake.schemas.advice_tables import ADVICE_TABLES
from gpulake.schemas.columns import Table
from gpulake.schemas.config import Config
from gpulake.schemas.errors import StoreError, UsageError
from gpulake.schemas.tables import HARVESTS, RUNS, TABLES, UNITS
from gpulake.schemas.times import DAY, Window, to_datetime
from gpulake.tasks.lake.commits import committed_runs, key_of, sound_hours, units_of
from gpulake.tasks.lake.sql_text import SQL_TYPES, literal
from gpulake.tasks.lake.store import open_store
from gpulake.tasks.lake.views import VIEWS


class Snapshot:
    """The lake as it is now. A table is listed when a query first names it."""

    def __init__(self, config: Config, fleet_window: Window | None = None) -> None:
        """With `fleet_window`, only the fleet's hours of those days are offered, which saves reading the others."""
        self._config, self._fleet_window = config, fleet_window
        self.store = open_store(config.lake)
        if not self.store.exists():
            raise UsageError(
                f"There is no lake at {config.lake} yet. Check --lake, or land a first run: "
                "gpulake run --name first -- sleep 1"
            )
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
        except duckdb.IOException as error:
            raise StoreError(f"Cannot read the lake at {self.store.url}: {error}") from None
        except duckdb.Error as error:
            message = str(error).strip()
            if re.search(r"Table with name .* does not exist", message):
                message = f"{message.splitlines()[0]} The lake offers: {', '.join([*TABLES, *VIEWS])}."
            raise UsageError(message) from None

    def register(self, name: str, rows: pa.Table) -> None:
        self._connection.register(name, rows)

    def run_tables(self, unit: str) -> dict[Table, pa.Table]:
        """One run's small tables, read without listing the rest."""
        wanted = (RUNS, *UNITS[RUNS][1:])
        return {table: self._connection.sql(self._select(table, [unit])).to_arrow_table() for table in wanted}

    @cached_property
    def runs(self) -> list[str]:
        return committed_runs(self.store)

    @cached_property
    def benchmarks(self) -> list[str]:
        return sorted({unit.split("/")[1].removeprefix("benchmark=") for unit in self.runs})

    def find_run(self, name: str) -> str:
        """The unit of the run with that in its id, or of the `latest`."""
        if name == "latest" and self.runs:
            name = self.sql("SELECT arg_max(run_id, started_at) FROM runs")[0][0].as_py()
        units = [unit for unit in self.runs if name in unit.rpartition("/")[2]]
        if len(units) != 1:
            problem = f"{len(units)} runs have" if units else "No run has"
            raise UsageError(f'{problem} "{name}" in their id. `gpulake runs` lists them.')
        return units[0]

    @cached_property
    def hours(self) -> list[str]:
        if not (window := self._fleet_window):
            return sorted(sound_hours(self.store))
        days = range(window.start // DAY * DAY, window.end + 1, DAY)
        return sorted(sound_hours(self.store, [f"dt={to_datetime(day):%Y-%m-%d}" for day in days]))

    def _offer(self, query: str) -> None:
        words = set(re.findall(r"\w+", query.lower()))
        everything = bool(words & {"tables", "information_schema", "duckdb_views"})
        for name in (*TABLES, *VIEWS):
            if name in self._offered or not (everything or name in words):
                continue
            self._offered.add(name)
            if table := TABLES.get(name):
                definition = self._select(table, self._units(table))
            elif table := VIEWS[name].of_newest:
                newest = self._select(table, self._units(table)[-1:])
                definition = f"WITH {table.name} AS ({newest}) {VIEWS[name].sql(self._config)}"
            else:
                definition = VIEWS[name].sql(self._config)
                self._offer(definition)
            self._connection.execute(f"CREATE VIEW {name} AS {definition}")

    def _units(self, table: Table) -> list[str]:
        if table in ADVICE_TABLES:
            return units_of(self.store, table)
        return self.hours if table in (HARVESTS, *UNITS[HARVESTS]) else self.runs

    def _select(self, table: Table, units: Sequence[str]) -> str:
        every = (*table.partitions, *table.columns)
        if not units:
            nulls = ", ".join(f'NULL::{SQL_TYPES[column.type]} AS "{column.name}"' for column in every)
            return f"SELECT {nulls} WHERE false"
        # DuckDB takes each path for a glob.
        root = re.sub(r"[*?\[]", r"[\g<0>]", self.store.url)
        files = ", ".join(literal(f"{root}/{key_of(table, unit)}") for unit in units)
        # With the schema given, a file from before a column existed reads it as null.
        schema = ", ".join(
            f"'{c.name}': {{name: '{c.name}', type: '{SQL_TYPES[c.type]}', default_value: NULL}}" for c in table.columns
        )
        partitions = ", ".join(f"'{c.name}': '{SQL_TYPES[c.type]}'" for c in table.partitions)
        names = ", ".join(f'"{column.name}"' for column in every)
        return (
            f"SELECT {names} FROM read_parquet([{files}], schema = MAP {{{schema}}}, "
            f"hive_partitioning = true, hive_types = {{{partitions}}})"
        )
