"""What the lake's commits say that it holds, and those objects themselves, each fetched at most once."""

import hashlib
import re
import threading
from collections.abc import Mapping
from functools import cached_property, lru_cache
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeVar

import pyarrow as pa

from gpulake.base.errors import StoreError
from gpulake.base.times import Window
from gpulake.schemas.records.commits import StoredObject
from gpulake.schemas.tables import HARVESTS, commit_table_of
from gpulake.schemas.tables.columns import RecordTable, Table
from gpulake.tasks.lake.cache import ObjectCache
from gpulake.tasks.lake.commits import agrees, list_hours, parse_objects
from gpulake.tasks.lake.keys import key_of, units_in
from gpulake.tasks.lake.parquet import file_sha256, read_table
from gpulake.tasks.lake.rollups import UNIT, rolled_up, with_unit
from gpulake.tasks.lake.store import Stat, Store

R = TypeVar("R")


class _Object(NamedTuple):
    key: str
    size: int
    digest: str
    """Its name in the cache."""
    digest_is_checksum: bool


class Inventory:
    """The lake at about one moment. A table is listed, and a commit is read, when it is first needed."""

    def __init__(self, store: Store, cache: ObjectCache, fleet_window: Window | None) -> None:
        """With `fleet_window`, only the fleet's hours of those days are known."""
        self._store = store
        self._cache = cache
        self._fleet_window = fleet_window
        self._units: dict[Table, dict[str, Stat]] = {}
        self._rollups: dict[Table, tuple[pa.Table, set[str]]] = {}
        self._rolled_objects: dict[Table, dict[str, str]] = {}
        self._objects: dict[str, Mapping[str, StoredObject] | None] = {}
        self._kept_past_expiry: dict[Table, dict[str, Stat]] = {}
        self._lock = threading.RLock()

    def units(self, table: Table) -> dict[str, Stat]:
        """The commits of the units that may have an object in a table, in order of date."""
        commit_table = commit_table_of(table)
        with self._lock:
            if commit_table not in self._units:
                listing = self._fleet_listing if commit_table is HARVESTS else self._store.listing(commit_table.name)
                self._units[commit_table] = units_in(commit_table, listing)
            return self._units[commit_table]

    def rolled_up(self, table: Table) -> tuple[pa.Table, set[str]]:
        """The rows of as many units as the rollups cover, and which those are."""
        with self._lock:
            if table not in self._rollups:
                self._rollups[table] = rolled_up(self._read_rollup, table, self.units(table))
            return self._rollups[table]

    def is_sound(self, hour: str) -> bool:
        """An hour whose objects disagree with its commit counts as missing."""
        return agrees(self._objects_of(HARVESTS, hour) or {}, self._store, self._fleet_listing)

    def has(self, table: Table, unit: str) -> bool:
        """Whether a committed unit has rows in a table. One from before the table existed has none."""
        commit_table, key = commit_table_of(table), key_of(table, unit)
        if commit_table is HARVESTS and not self.is_sound(unit):
            return False
        if table is commit_table:
            return True
        objects = self._objects_of(commit_table, unit)
        if objects is None:
            raise self._damaged(key_of(commit_table, unit))
        return key in objects and not self._was_deleted_by_retention(table, key)

    def row_count(self, table: Table, unit: str) -> int:
        """Of an object that the lake `has`, by its commit."""
        return (self._objects_of(commit_table_of(table), unit) or {})[key_of(table, unit)].rows or 0

    def checksum(self, table: Table, unit: str) -> str:
        return self._committed(table, unit).digest

    def open(self, table: Table, unit: str) -> BinaryIO:
        """An object that the lake `has`."""
        return self._open(self._committed(table, unit))

    def read(self, table: Table, unit: str) -> pa.Table:
        """One unit's rows of a small table, with its partitions, and without a query."""
        rows = table.schema.empty_table()
        if self.has(table, unit):
            with self.open(table, unit) as file:
                rows = read_table(file.read(), table.schema)
        if rows is None:
            raise self._damaged(key_of(table, unit))
        return with_unit(table, unit, rows).select([column.name for column in (*table.partitions, *table.columns)])

    def records(self, table: RecordTable[R], unit: str) -> list[R]:
        return table.to_records(self.read(table, unit))

    def pin(self, table: Table, unit: str) -> bool:
        """Link an object that has been opened into the cache's `pins`, if that can be done."""
        if not self._store.is_remote or not self.has(table, unit):
            return False
        wanted = self._committed(table, unit)
        return self._cache.pins.add(wanted.key, self._cache.path_of(wanted.digest))

    def _committed(self, table: Table, unit: str) -> _Object:
        commit_table, key = commit_table_of(table), key_of(table, unit)
        if table is commit_table:
            return self._listed(key, self.units(table)[unit])
        stored = (self._objects_of(commit_table, unit) or {})[key]
        if not re.fullmatch("[0-9a-f]{64}", stored.sha256):
            raise self._damaged(key)
        return _Object(key, stored.bytes, stored.sha256, digest_is_checksum=True)

    def _listed(self, key: str, stat: Stat) -> _Object:
        """No commit has its checksum, so its version stands in."""
        identity = f"{self._store.url}/{key} {stat.version}"
        return _Object(key, stat.size, hashlib.sha256(identity.encode()).hexdigest(), digest_is_checksum=False)

    def _open(self, wanted: _Object) -> BinaryIO:
        key = wanted.key

        def download(target: Path) -> None:
            if not self._store.download(key, target):
                raise self._damaged(key)
            if wanted.digest_is_checksum and file_sha256(target) != wanted.digest:
                raise self._damaged(key)

        if self._store.is_remote:
            return self._cache.open(wanted.digest, wanted.size, download)
        try:
            return Path(self._store.url, key).open("rb", buffering=0)
        except OSError:
            raise self._damaged(key) from None

    def _objects_of(self, commit_table: Table, unit: str) -> Mapping[str, StoredObject] | None:
        """None if its commit cannot be read."""
        if unit not in self._objects:
            text = self._objects_in_rollups(commit_table).get(unit)
            if text is None:
                with self.open(commit_table, unit) as file:
                    text = _objects_in(file.read(), commit_table)
            self._objects[unit] = parse_objects(text)
        return self._objects[unit]

    def _objects_in_rollups(self, commit_table: Table) -> dict[str, str]:
        with self._lock:
            if commit_table not in self._rolled_objects:
                rows, _ = self.rolled_up(commit_table)
                pairs = zip(rows[UNIT].to_pylist(), rows["objects"].to_pylist(), strict=True)
                self._rolled_objects[commit_table] = dict(pairs)
            return self._rolled_objects[commit_table]

    def _read_rollup(self, key: str) -> bytes | None:
        if key not in self._rollup_listing:
            return None
        with self._open(self._listed(key, self._rollup_listing[key])) as file:
            return file.read()

    def _was_deleted_by_retention(self, table: Table, key: str) -> bool:
        if not self._store.has_expired(key):
            return False
        if commit_table_of(table) is HARVESTS:
            return key not in self._fleet_listing
        with self._lock:
            if table not in self._kept_past_expiry:
                self._kept_past_expiry[table] = self._store.listing(table.name)
            return key not in self._kept_past_expiry[table]

    @cached_property
    def _rollup_listing(self) -> dict[str, Stat]:
        return self._store.listing("rollups")

    @cached_property
    def _fleet_listing(self) -> dict[str, Stat]:
        return list_hours(self._store, days=self._fleet_window)

    def _damaged(self, key: str) -> StoreError:
        return StoreError(
            f"Cannot read the lake at {self._store.url}: {key} is missing or damaged, or has just been replaced. "
            "Try again; `gpulake verify` says what to do about damage."
        )


@lru_cache(maxsize=4096)  # A command's snapshots read the same commits.
def _objects_in(commit: bytes, table: Table) -> str:
    rows = read_table(commit, pa.schema([table.schema.field("objects")]))
    return str(rows["objects"][0].as_py()) if rows and rows.num_rows == 1 else ""
