"""What `maintain` does to a lake: clearing what was abandoned, expiring samples, and rolling up."""

import hashlib
import re
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pyarrow as pa

from gpulake.schemas.records.commits import RunRow
from gpulake.schemas.tables import HARVESTS, RUNS, UNITS, commit_table_of
from gpulake.schemas.tables.columns import Table
from gpulake.tasks.engine import task
from gpulake.tasks.lake.commits import Commit, list_hours, parse_objects, read_commits
from gpulake.tasks.lake.keys import key_of, list_units, partitions_of, unit_of, units_in
from gpulake.tasks.lake.parquet import read_table
from gpulake.tasks.lake.publish import derived_from
from gpulake.tasks.lake.rollups import ROLLED_UP, rolled_up, with_unit, write_rollup, year_of
from gpulake.tasks.lake.samples_file import is_sealed
from gpulake.tasks.lake.store import Stat, Store
from gpulake.tasks.lake.store.base import OUTPUT_ARCHIVE, REQUESTS_AT_ONCE, is_temporary_key


@dataclass(frozen=True)
class Rolled:
    added: int
    unreadable: list[str]


@task
def find_abandoned(store: Store, before: int) -> dict[str, Stat]:
    """The objects of hours that were never committed, and of uploads that were cut short. A run's are left alone,
    since they may be all that there is of it. So is whatever does not show that gpulake wrote it."""
    listing = list_hours(store)
    by_hour: dict[str, dict[str, Stat]] = defaultdict(dict)
    for table in UNITS[HARVESTS]:
        for unit, stat in units_in(table, listing).items():
            if key_of(HARVESTS, unit) not in listing:
                by_hour[unit][key_of(table, unit)] = stat
    abandoned = {
        key: stat for key, stat in store.listing("tmp").items() if is_temporary_key(key) and stat.modified < before
    }
    for unit, objects in by_hour.items():
        is_old = all(stat.modified < before for stat in objects.values())
        if is_old and store.read(key_of(HARVESTS, unit)) is None:
            abandoned |= {key: stat for key, stat in objects.items() if _is_written_by_gpulake(store, key)}
    return abandoned


def _is_written_by_gpulake(store: Store, key: str) -> bool:
    """An hour's object is named for its hour, and has gpulake's footer. A user's copy of one has another name."""
    if not re.search(r"/([01]\d|2[0-3])\.parquet$", key):
        return False
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "object")
        return store.download(key, copy) and (is_sealed(copy) or derived_from(copy) is not None)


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


@task
def find_expired_output(store: Store, before: date) -> dict[str, Stat]:
    """Only of committed runs, since an uncommitted run's files may be all that there is of it."""
    committed = list_units(store, RUNS)
    archives = {key: stat for key, stat in store.listing("logs").items() if key.endswith(f"/{OUTPUT_ARCHIVE}")}
    return {
        key: stat
        for key, stat in archives.items()
        if unit_of(key) in committed and partitions_of(unit_of(key))["dt"] < str(before)
    }


def delete_all(store: Store, objects: Mapping[str, Stat]) -> None:
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        list(pool.map(store.delete, objects))


@task
def roll_up(store: Store) -> Rolled:
    added, unreadable = 0, []
    for commit_table in dict.fromkeys(map(commit_table_of, ROLLED_UP)):
        by_year: dict[str, dict[str, Stat]] = defaultdict(dict)
        for unit, stat in list_units(store, commit_table).items():
            by_year[year_of(unit)][unit] = stat
        for year, units in by_year.items():
            # The commits' own rollup is brought up to date first, so the other tables get the commits from it.
            for table in ROLLED_UP:
                if commit_table_of(table) is commit_table:
                    rolled = _roll_up_year(store, table, year, units)
                    added += rolled.added
                    unreadable += rolled.unreadable
    return Rolled(added, unreadable)


def _roll_up_year(store: Store, table: Table, year: str, units: Mapping[str, Stat]) -> Rolled:
    rows, covered = rolled_up(store.read, table, units)
    loose = {unit: stat for unit, stat in units.items() if unit not in covered}
    if not loose:
        return Rolled(0, [])
    commits = read_commits(store, RUNS, loose) if table in UNITS[RUNS] else {}
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        read = list(pool.map(lambda unit: _read(store, table, unit, commits.get(unit)), loose))
    fresh = {unit: own for unit, own in zip(loose, read, strict=True) if own is not None}
    if fresh:
        whole = pa.concat_tables([rows, *fresh.values()])
        write_rollup(store, table, year, whole, {unit: units[unit] for unit in (*covered, *fresh)})
    return Rolled(len(fresh), [key_of(table, unit) for unit in loose if unit not in fresh])


def _read(store: Store, table: Table, unit: str, commit: Commit[RunRow] | None) -> pa.Table | None:
    """None for damage, which must not be copied, or it would outlast the object's repair."""
    key = key_of(table, unit)
    if commit and commit.row and key not in commit.objects:  # The run is from before the table existed.
        return with_unit(table, unit, table.schema.empty_table())
    data = store.read(key)
    if data is None:
        return None
    if table is not commit_table_of(table):
        stored = commit.objects.get(key) if commit else None
        if stored is None or hashlib.sha256(data).hexdigest() != stored.sha256:
            return None
    rows = read_table(data, table.schema)
    if rows is None or (table in UNITS and not _is_readable_commit(rows)):
        return None
    return with_unit(table, unit, rows)


def _is_readable_commit(rows: pa.Table) -> bool:
    return rows.num_rows == 1 and parse_objects(rows["objects"][0].as_py()) is not None
