"""Tables that are worked out from a fleet's hours, a day at a time.

A cluster's day is one object at a fixed key, which is replaced whole. So no reader counts a day twice. Its footer says
which hours and settings it came from, and so whether it still holds.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import pyarrow as pa

from gpulake.base.errors import StoreError
from gpulake.base.text import compact_json
from gpulake.base.times import DAY, HOUR, Window, parse_time, to_datetime
from gpulake.schemas.records.advice import LandedHours
from gpulake.schemas.tables import HARVESTS
from gpulake.schemas.tables.columns import RecordTable, Table
from gpulake.tasks.lake.keys import key_of, partitions_of
from gpulake.tasks.lake.parquet import put_table
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.lake.store import Store
from gpulake.tasks.lake.store.base import date_folder

R = TypeVar("R")

MARGIN = 6 * HOUR
"""How far into its neighbours a day looks, to tell an outage from a GPU that has gone."""

_METHOD = 4
"""Raise it when a day's rows are worked out differently, and every day lands again."""
_DAYS_AT_ONCE = 8
_MADE_FROM = "gpulake.made_from"
_LANDED_HOURS = """
    SELECT cluster, profile, epoch_ms(min(slot_start)) AS first, epoch_ms(max(slot_end)) AS last, count(*) AS hours,
        count(*) FILTER (status = 'partial') AS partial, count(*) FILTER (status = 'no_data') AS empty,
        sum(flagged) FILTER (slot_end > now() - INTERVAL 24 HOUR)::BIGINT AS flagged
    FROM harvests WHERE epoch_ms(slot_end) > $1 GROUP BY ALL ORDER BY ALL"""


@dataclass(frozen=True)
class FleetDay:
    cluster: str
    start: int
    hours: Sequence[int]
    """The starts of those that have landed, for any profile, in order."""
    digest: str
    """Of all that its rows depend on."""
    digest_of_own_hours: str = ""

    @property
    def window(self) -> Window:
        return Window(self.start, self.start + DAY)

    @property
    def unit(self) -> str:
        return unit_of_day(self.cluster, self.start)


def unit_of_day(cluster: str, start: int) -> str:
    return f"{date_folder(start)}/cluster={cluster}/{to_datetime(start):%Y%m%d}"


def landed_hours(snapshot: Snapshot, since: int) -> list[LandedHours]:
    return snapshot.rows(LandedHours, _LANDED_HOURS, [since])


def list_days(snapshot: Snapshot) -> list[FleetDay]:
    """Those in which any hour has landed, in order."""
    commits: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for unit, stat in snapshot.inventory.units(HARVESTS).items():
        place = partitions_of(unit)
        start = parse_time(place["dt"]) + int(unit[-2:]) * HOUR
        commits[place["cluster"]][start].append(f"{unit} {stat.version}")

    days, settings = [], [_METHOD, snapshot.config.owner_labels]
    for cluster, by_hour in commits.items():
        for start in {hour // DAY * DAY for hour in by_hour}:
            nearby = [by_hour.get(hour) for hour in range(start - MARGIN, start + DAY + MARGIN, HOUR)]
            hours = [hour for hour in range(start, start + DAY, HOUR) if hour in by_hour]
            days.append(
                FleetDay(cluster, start, hours, _digest([settings, nearby]), _digest([by_hour[own] for own in hours]))
            )
    return sorted(days, key=lambda day: (day.start, day.cluster))


def _digest(value: object) -> str:
    return hashlib.sha256(compact_json(value).encode()).hexdigest()


class LandedDay(NamedTuple):
    day: FleetDay
    rows: pa.Table | None
    """None if they are missing or damaged."""

    @property
    def holds(self) -> bool:
        """Whether the rows are up to date."""
        return self.footer(_MADE_FROM) == self.day.digest

    def footer(self, key: str) -> str:
        footer: dict[bytes, bytes] = (self.rows.schema.metadata or {}) if self.rows is not None else {}
        return footer.get(key.encode(), b"").decode()


def outdated_days(snapshot: Snapshot, table: Table) -> list[FleetDay]:
    return [landed.day for landed in read_days(snapshot, table, list_days(snapshot)) if not landed.holds]


def read_days(snapshot: Snapshot, table: Table, days: Sequence[FleetDay]) -> Iterator[LandedDay]:
    """A few at a time, to save memory."""
    landed = snapshot.inventory.units(table)

    def read(day: FleetDay) -> LandedDay:
        return LandedDay(day, _read(snapshot, table, day.unit) if day.unit in landed else None)

    with ThreadPoolExecutor(_DAYS_AT_ONCE) as pool:
        for first in range(0, len(days), _DAYS_AT_ONCE):
            yield from pool.map(read, days[first : first + _DAYS_AT_ONCE])


def landed_records(snapshot: Snapshot, table: RecordTable[R], window: Window) -> list[R]:
    """Of the days that a window touches, in order, whether or not they are up to date. A damaged day is left out
    until it has landed again."""
    records = []
    for unit in snapshot.inventory.units(table):
        start = parse_time(partitions_of(unit)["dt"])
        rows = _read(snapshot, table, unit) if window.start < start + DAY and start < window.end else None
        if rows is not None:
            records += table.to_records(rows)
    return records


def land_day(store: Store, table: Table, day: FleetDay, rows: pa.Table, footer: Mapping[str, str] = {}) -> None:
    rows = table.checked(rows.select(table.schema.names))
    put_table(store.replace, key_of(table, day.unit), rows, {**footer, _MADE_FROM: day.digest})


def _read(snapshot: Snapshot, table: Table, unit: str) -> pa.Table | None:
    """None if it is damaged."""
    with suppress(StoreError):
        return snapshot.inventory.read(table, unit)
    return None
