"""SQL over the lake's committed units, through DuckDB."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import duckdb
import pyarrow as pa

from gpulake.base.errors import StoreError, UsageError, suggest
from gpulake.base.groups import grouped
from gpulake.base.text import sentence
from gpulake.base.times import Window
from gpulake.schemas.config.settings import Config
from gpulake.schemas.tables import HARVESTS, RUNS, TABLES, USAGE, commit_table_of
from gpulake.schemas.tables.columns import RecordTable, Table
from gpulake.tasks.lake.cache import ObjectCache
from gpulake.tasks.lake.inventory import Inventory
from gpulake.tasks.lake.joined import joined_day
from gpulake.tasks.lake.keys import key_of, partitions_of, unit_of
from gpulake.tasks.lake.rollups import UNIT
from gpulake.tasks.lake.sql_text import ROOT, column_names, select_from_files
from gpulake.tasks.lake.store import open_store
from gpulake.tasks.lake.views import VIEWS

R = TypeVar("R")

_BATCH_ROWS = 10_000
_LEAST_TO_JOIN, _SMALL_OBJECT_ROWS = 12, 4000
# DuckDB gives a damaged file the same types of error as a wrong query, so only its words tell them apart.
_DAMAGE = r"(?i)\.parquet|thrift|TProtocol|ZSTD|corrupt|Invalid (string encoding|unicode)"


@dataclass
class _Offer:
    """Where a table's view finds its rows. Each unit is in one of these."""

    keys: list[str]
    rollup: str | None = None
    """The name under which the rolled-up rows are registered."""
    pinned_keys: list[str] = field(default_factory=list)


class Snapshot:
    """The lake as it is now. A table is listed when a query first names it."""

    def __init__(self, config: Config, fleet_window: Window | None = None) -> None:
        """With `fleet_window`, only the fleet's hours of those days are offered, which saves reading the others."""
        self.config, self._has_window = config, fleet_window is not None
        self.store = open_store(config.lake)
        self.store.insist()
        self._connection = duckdb.connect(
            config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        )
        self._connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        self._connection.execute("SET enable_external_file_cache = false")  # It would grow with all that is scanned.
        self._connection.execute("SET allocator_bulk_deallocation_flush_threshold = '32MB'")  # Or peaks add up.
        if fleet_window:
            self._connection.execute("SET parquet_metadata_cache = true")  # Models ask many times of the same files.
        self._cache = ObjectCache(config.cache)
        self.inventory = Inventory(self.store, self._cache, fleet_window)
        self._files = None
        # DuckDB would take a `cluster=prod` in the folder's own path for a partition.
        if self.store.is_remote or "=" in self.store.url:
            from gpulake.tasks.lake.committed_files import CommittedFiles  # fsspec is slow to import.

            self._files = CommittedFiles(self.inventory, config.cache.size)
            self._connection.register_filesystem(self._files)
        self._tables_read_by: dict[str, set[Table]] = {}
        """By each table and view that has been offered."""
        self._offers: dict[Table, _Offer] = {}

    def sql(
        self, query: str, parameters: Sequence[Any] | None = None, *, tables: Mapping[str, pa.Table] | None = None
    ) -> pa.Table:
        """`tables` are more that the query may name."""
        for name, table in (tables or {}).items():
            self._connection.register(name, table)
        with self._explained():
            rows = self._relation(query, parameters)
            return pa.table({}) if rows is None else rows.to_arrow_table()

    @contextmanager
    def stream(self, query: str) -> Iterator[pa.RecordBatchReader]:
        """Rows as they are computed. What is not read is never computed."""
        with self._explained():
            rows = self._relation(query, None)
            batches = pa.table({}).to_reader() if rows is None else rows.to_arrow_reader(_BATCH_ROWS)

        def explained_batches() -> Iterator[pa.RecordBatch]:
            with self._explained():
                yield from batches

        with batches:
            yield pa.RecordBatchReader.from_batches(batches.schema, explained_batches())

    def rows(
        self, kind: RecordTable[R] | Callable[..., R], query: str, parameters: Sequence[Any] | None = None
    ) -> list[R]:
        """As a table's own records, or as those of a kind that has a field for each of the query's columns."""
        rows = self.sql(query, parameters)
        return kind.to_records(rows) if isinstance(kind, RecordTable) else [kind(**row) for row in rows.to_pylist()]

    @cached_property
    def benchmarks(self) -> list[str]:
        return sorted({partitions_of(unit)["benchmark"] for unit in self.inventory.units(RUNS)})

    def check_benchmarks(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.benchmarks:
                raise UsageError(f'The lake has no runs of "{name}". {suggest(name, self.benchmarks)}')

    def find_run(self, name: str) -> str:
        """The unit of the run with that in its id, or of the `latest`."""
        if name == "latest":
            name = self.sql("SELECT arg_max(run_id, started_at) FROM runs")[0][0].as_py() or name
        units = [unit for unit in self.inventory.units(RUNS) if name in unit.rpartition("/")[2]]
        if len(units) != 1:
            problem = f"{len(units)} runs have" if units else "No run has"
            raise UsageError(f'{problem} "{name}" in their id. `gpulake runs` lists them.')
        return units[0]

    def _relation(self, query: str, parameters: Sequence[Any] | None) -> duckdb.DuckDBPyRelation | None:
        """None for a statement such as COPY, which has run by then."""
        if not query.strip(" \t\r\n;"):
            raise UsageError('The query is empty. Try: gpulake sql "SELECT * FROM runs"')
        tables = self._offer(query)
        if self._files:
            for table in tables:
                self._read_from_pins(table, self._files.pin_opened(table, self._offers[table].keys))
            self._files.expect({table: self._offers[table].keys for table in tables})
        return self._connection.sql(query, params=parameters)

    def _read_from_pins(self, table: Table, newly_pinned: Sequence[str]) -> None:
        if not newly_pinned:
            return
        offer = self._offers[table]
        offer.keys = sorted(set(offer.keys).difference(newly_pinned))
        offer.pinned_keys = sorted([*offer.pinned_keys, *newly_pinned])
        self._connection.execute(f"CREATE OR REPLACE VIEW {table.name} AS {self._whole(table)}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, pa.ArrowException, OSError) as error:  # A stream's errors come through Arrow.
            if self._files and self._files.failure:
                raise self._files.failure from None
            message = str(error).strip().replace(ROOT, self.store.url)
            first_line = message.partition("\n")[0]
            if isinstance(error, duckdb.IOException) or re.search(_DAMAGE, message):
                step = "If the store is up, `gpulake verify` finds what is damaged."
                raise StoreError(f"Cannot read the lake at {self.store.url}: {sentence(first_line)} {step}") from None
            if isinstance(error, duckdb.CatalogException) and "Table with name" in first_line:
                message = f"{first_line} The lake offers: {', '.join([*TABLES, *VIEWS])}."
            raise UsageError(message) from None

    def _offer(self, query: str) -> set[Table]:
        """Define the tables and views that a query names, and return the tables whose objects it may read."""
        words = set(re.findall(r"\w+", query.lower()))
        is_about_all = bool(words & {"tables", "information_schema", "duckdb_views"})
        tables: set[Table] = set()
        for name in (*TABLES, *VIEWS):
            if is_about_all or name in words:
                if name not in self._tables_read_by:
                    self._define(name)
                tables |= self._tables_read_by[name]
        return tables

    def _define(self, name: str) -> None:
        self._tables_read_by[name] = set()  # A view's own text may name it.
        if name in TABLES:
            self._offers[TABLES[name]] = self._first_offer(TABLES[name])
            definition = self._joined_if_small(TABLES[name]) or self._whole(TABLES[name])
            self._tables_read_by[name] = {TABLES[name]}
        elif advice := VIEWS[name].of_newest:
            newest = self._select(advice, self._offered_keys(advice, list(self.inventory.units(advice))[-1:]))
            definition = f"WITH {advice.name} AS ({newest}) {VIEWS[name].sql(self.config)}"
        else:
            definition = VIEWS[name].sql(self.config)
            self._tables_read_by[name] = self._offer(definition)
        self._connection.execute(f"CREATE VIEW {name} AS {definition}")

    def _joined_if_small(self, table: Table) -> str | None:
        if table is not USAGE or self._files or not self._has_window:
            return None
        sizes = [self.inventory.row_count(table, unit_of(key)) for key in self._offers[table].keys]
        if len(sizes) < _LEAST_TO_JOIN or sum(sizes) > _SMALL_OBJECT_ROWS * len(sizes):
            return None
        checksums = ((key, self.inventory.checksum(table, unit_of(key))) for key in self._offers[table].keys)
        by_day = grouped(checksums, lambda own: own[0].split("/")[1])
        self._joined = [joined_day(self.store.url, tuple(own)) for own in by_day.values()]
        return f"FROM read_parquet([{', '.join(day.path for day in self._joined)}], hive_partitioning = false)"

    def _first_offer(self, table: Table) -> _Offer:
        rows, covered = self.inventory.rolled_up(table)
        loose = [unit for unit in self.inventory.units(table) if unit not in covered]
        keys = self._offered_keys(table, loose)
        if not covered:
            return _Offer(keys)
        if table is HARVESTS:
            rows = rows.filter([self.inventory.is_sound(hour) for hour in rows[UNIT].to_pylist()])
        rollup = f"gpulake_rollup_of_{table.name}"
        self._connection.register(rollup, rows)
        return _Offer(keys, rollup)

    def _whole(self, table: Table) -> str:
        offer = self._offers[table]
        parts = [self._select(table, offer.keys)]
        if offer.pinned_keys:
            parts.append(select_from_files(table, str(self._cache.pins.folder), offer.pinned_keys))
        if offer.rollup:
            parts.append(f"SELECT {column_names(table)} FROM {offer.rollup}")
        return " UNION ALL ".join(parts)

    def _offered_keys(self, table: Table, units: Sequence[str]) -> list[str]:
        if not self._files:
            units = [unit for unit in units if self._is_in_folder(table, unit)]
        return sorted(key_of(table, unit) for unit in units)

    def _is_in_folder(self, table: Table, unit: str) -> bool:
        """A run's commit needs reading only where its object is absent."""
        if commit_table_of(table) is RUNS and os.path.exists(f"{self.store.url}/{key_of(table, unit)}"):
            return True
        return self.inventory.has(table, unit)

    def _select(self, table: Table, keys: Sequence[str]) -> str:
        return select_from_files(table, ROOT if self._files else self.store.url, keys)
