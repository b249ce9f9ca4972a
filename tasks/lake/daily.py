"""Sums over a fleet's day, which are kept under `daily/` so that the next night need not work them out again.

They are no table of the lake. Any of them may be deleted, and one that is missing, damaged or out of date is not used.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from gpulake.base.times import DAY, Window, to_datetime
from gpulake.schemas.tables import HARVESTS, USAGE
from gpulake.tasks.lake.days import FleetDay, list_days
from gpulake.tasks.lake.parquet import put_table
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.lake.store import Stat, Store

KEPT_FOR = 17 * DAY

_FOLDER = "daily"
_MADE_FROM = "gpulake.made_from"
_LEAST_ROWS = 20_000_000  # Of `usage`. Fewer are quicker to read at once than a day at a time.


@dataclass(frozen=True)
class DailySums:
    """One cluster's, of those models that look no further than their day."""

    store: Store
    days: Mapping[Window, FleetDay]
    keeps: bool
    """Whether new sums are written to the lake."""

    @classmethod
    def if_worthwhile(cls, snapshot: Snapshot, cluster: str, keeps: bool) -> "DailySums | None":
        inventory = snapshot.inventory
        hours = [unit for unit in inventory.units(HARVESTS) if f"/cluster={cluster}/" in unit]
        if sum(inventory.row_count(USAGE, unit) for unit in hours if inventory.has(USAGE, unit)) < _LEAST_ROWS:
            return None
        return cls(snapshot.store, {day.window: day for day in list_days(snapshot) if day.cluster == cluster}, keeps)

    def of(self, window: Window, name: str, method: str, work_out: Callable[[], pa.Table]) -> pa.Table:
        """Only a whole day's are kept. `method` changes whenever the same hours would give other sums."""
        day = self.days.get(window)
        if day is None:
            return work_out()
        made_from = f"{day.digest_of_own_hours} {method}"
        rows = read_sums(self.store, day, name, made_from)
        if rows is None:
            rows = work_out()
            if self.keeps:
                keep_sums(self.store, day, name, made_from, rows)
        return rows


def read_sums(store: Store, day: FleetDay, name: str, made_from: str) -> pa.Table | None:
    data = store.read(_key(day, name))
    with suppress(pa.ArrowException, OSError):
        file = pq.ParquetFile(pa.BufferReader(data or b""), page_checksum_verification=True)
        if (file.metadata.metadata or {}).get(_MADE_FROM.encode()) == made_from.encode():
            return file.read().replace_schema_metadata()
    return None


def keep_sums(store: Store, day: FleetDay, name: str, made_from: str, rows: pa.Table) -> None:
    put_table(store.replace, _key(day, name), rows, {_MADE_FROM: made_from})


def find_sums(store: Store, before: int) -> dict[str, Stat]:
    """Of the days before a time."""
    first_kept, listing = f"{to_datetime(before):%Y-%m-%d}", store.listing(_FOLDER)
    keys = {key: re.fullmatch(rf"{_FOLDER}/dt=([\d-]+)/cluster=[^/]+/\w+\.sums", key) for key in listing}
    return {key: listing[key] for key, parts in keys.items() if parts and parts[1] < first_kept}


def _key(day: FleetDay, name: str) -> str:
    """It does not end in `.parquet`, so that no glob takes it for a table."""
    return f"{_FOLDER}/dt={to_datetime(day.start):%Y-%m-%d}/cluster={day.cluster}/{name}.sums"
