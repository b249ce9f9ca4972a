"""What `maintain` does to a lake: clearing what was abandoned, expiring samples, and rolling up."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Any

import pyarrow as pa

from gpulake.schemas.tables import UNITS, commit_table_of
from gpulake.schemas.tables.columns import Table
from gpulake.schemas.tables.fleet import HARVESTS
from gpulake.schemas.tables.record_table import RecordTable
from gpulake.tasks.engine import task
from gpulake.tasks.lake.commits import READERS, Commit, list_hours, read_commits
from gpulake.tasks.lake.keys import key_of, list_units, partitions_of, units_in
from gpulake.tasks.lake.parquet import read_table
from gpulake.tasks.lake.rollups import ROLLED_UP, rolled_up, with_unit, write_rollup, year_of
from gpulake.tasks.lake.store import Stat, Store


@dataclass(frozen=True)
class Rolled:
    added: int
    unreadable: list[str]


@task
def find_abandoned(store: Store, before: int) -> dict[str, Stat]:
    """The objects of hours that were never committed, and of uploads that were cut short. A run's are left alone,
    since they may be all that there is of it."""
    listing, by_hour = list_hours(store), defaultdict[str, dict[str, Stat]](dict)
    for table in UNITS[HARVESTS]:
        for unit, stat in units_in(table, listing).items():
            if key_of(HARVESTS, unit) not in listing:
                by_hour[unit][key_of(table, unit)] = stat
    old = [
        own
        for unit, own in by_hour.items()
        if all(stat.modified < before for stat in own.values()) and store.read(key_of(HARVESTS, unit)) is None
    ]
    staged = {key: stat for key, stat in store.listing("tmp").items() if stat.modified < before}
    return {key: stat for own in old for key, stat in own.items()} | staged


@task
def find_expired(store: Store, samples: Table, before: date) -> dict[str, Stat]:
    """Only those of committed units whose other tables are all there, as those are what stays."""
    old = {unit: stat for unit, stat in list_units(store, samples).items() if partitions_of(unit)["dt"] < str(before)}
    if not old:
        return {}
    committing = next(table for table, committed in UNITS.items() if samples in committed)
    commits = read_commits(
        store, committing, {unit: stat for unit, stat in list_units(store, committing).items() if unit in old}
    )
    listing = {key: stat for table in UNITS[committing] for key, stat in store.listing(table.name).items()}
    return {key_of(samples, unit): old[unit] for unit, commit in commits.items() if commit.agrees_with(store, listing)}


def delete_all(store: Store, objects: Mapping[str, Stat]) -> None:
    with ThreadPoolExecutor(READERS) as pool:
        list(pool.map(store.delete, objects))


@task
def roll_up(store: Store) -> Rolled:
    added, unreadable = 0, []
    for committing in dict.fromkeys(map(commit_table_of, ROLLED_UP)):
        by_year: dict[str, dict[str, Stat]] = defaultdict(dict)
        for unit, stat in list_units(store, committing).items():
            by_year[year_of(unit)][unit] = stat
        for year, units in by_year.items():
            commits: Mapping[str, Commit[Any]] = {}
            for table in (table for table in ROLLED_UP if commit_table_of(table) is committing):
                rows, covered = rolled_up(store, table, units)
                loose = [unit for unit in units if unit not in covered]
                if loose and table is not committing and isinstance(committing, RecordTable):
                    commits = commits or read_commits(store, committing, units)
                fresh = {unit: read for unit, read in _read_all(store, table, loose, commits) if read is not None}
                if fresh:
                    whole = pa.concat_tables([rows, *fresh.values()])
                    write_rollup(store, table, year, whole, {unit: units[unit] for unit in (*covered, *fresh)})
                added += len(fresh)
                unreadable += [key_of(table, unit) for unit in loose if unit not in fresh]
    return Rolled(added, unreadable)


def _read_all(
    store: Store, table: Table, units: list[str], commits: Mapping[str, Commit[Any]]
) -> Iterator[tuple[str, pa.Table | None]]:
    with ThreadPoolExecutor(READERS) as pool:
        yield from zip(units, pool.map(partial(_read, store, table, commits), units), strict=True)


def _read(store: Store, table: Table, commits: Mapping[str, Commit[Any]], unit: str) -> pa.Table | None:
    """Damage must not be copied, or it would outlast the object's repair."""
    key = key_of(table, unit)
    data = store.read(key)
    stored = commits[unit].objects.get(key) if unit in commits else None
    promised = stored.sha256 if stored else None
    if data is None or (commit_table_of(table) is not table and hashlib.sha256(data).hexdigest() != promised):
        return None
    rows = read_table(data, table.schema)
    return None if rows is None else with_unit(table, unit, rows)
