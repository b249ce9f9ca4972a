"""Commit rows: which units are in the lake, and which objects they vouch for."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Generic

from gpulake.base.times import Window
from gpulake.schemas.records.commits import CommitRow, HarvestRow, StoredObject
from gpulake.schemas.records.declaring import from_json
from gpulake.schemas.tables import HARVESTS, UNITS
from gpulake.schemas.tables.columns import RecordTable, Table
from gpulake.tasks.lake.keys import key_of, units_in
from gpulake.tasks.lake.parquet import read_table
from gpulake.tasks.lake.rollups import UNIT, rolled_up, with_unit
from gpulake.tasks.lake.store import Stat, Store
from gpulake.tasks.lake.store.base import REQUESTS_AT_ONCE


@dataclass(frozen=True)
class Commit(Generic[CommitRow]):
    row: CommitRow | None
    """None for a commit that is there, and cannot be read."""

    @property
    def objects(self) -> Mapping[str, StoredObject]:
        return self.row.objects if self.row else {}

    def agrees_with(self, store: Store, listing: Mapping[str, Stat]) -> bool:
        return agrees(self.objects, store, listing)


def agrees(objects: Mapping[str, StoredObject], store: Store, listing: Mapping[str, Stat]) -> bool:
    """Whether each table's object is there at the size that was committed, unless it has expired."""
    tables = {key: stored for key, stored in objects.items() if not key.startswith("logs/")}
    return bool(tables) and all(
        listing[key].size == stored.bytes if key in listing else store.has_expired(key)
        for key, stored in tables.items()
    )


def parse_objects(text: str) -> dict[str, StoredObject] | None:
    """A commit's column of that name. None if it is damaged."""
    try:
        return from_json(dict[str, StoredObject], text.encode())
    except ValueError:
        return None


def read_commit(store: Store, table: RecordTable[CommitRow], unit: str) -> Commit[CommitRow] | None:
    data = store.read(key_of(table, unit))
    if data is None:
        return None
    rows = read_table(data, table.schema)
    if rows is None or rows.num_rows != 1:
        return Commit(None)
    try:
        return Commit(table.to_records(with_unit(table, unit, rows))[0])
    except ValueError:
        return Commit(None)


def read_commits(
    store: Store, table: RecordTable[CommitRow], units: Mapping[str, Stat]
) -> dict[str, Commit[CommitRow]]:
    """From the rollups, as far as they reach."""
    rolled, _ = rolled_up(store.read, table, units)
    from_rollups = dict(zip(rolled[UNIT].to_pylist(), map(Commit, table.to_records(rolled)), strict=True))
    loose = [unit for unit in units if unit not in from_rollups]
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        commits = zip(loose, pool.map(lambda unit: read_commit(store, table, unit), loose), strict=True)
        return from_rollups | {unit: commit for unit, commit in commits if commit}


def list_hours(store: Store, partition: str = "", days: Window | None = None) -> dict[str, Stat]:
    """The objects of the fleet's tables: all, or those of one partition or some days. Commits are listed first,
    since they are written last."""

    def list_table(table: Table) -> dict[str, Stat]:
        return store.listing(f"{table.name}/{partition}".rstrip("/"), days)

    objects = list_table(HARVESTS)
    with ThreadPoolExecutor() as pool:
        for listing in pool.map(list_table, UNITS[HARVESTS]):
            objects |= listing
    return objects


def sound_hours(store: Store, listing: Mapping[str, Stat]) -> dict[str, HarvestRow]:
    """The committed hours whose objects agree with their commit, by unit."""
    commits = sorted(read_commits(store, HARVESTS, units_in(HARVESTS, listing)).items())
    return {unit: commit.row for unit, commit in commits if commit.row and commit.agrees_with(store, listing)}
