"""Commit rows: which units are in the lake, and which objects they vouch for."""

import json
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from gpulake.schemas.tables import HARVESTS, UNITS
from gpulake.schemas.tables.columns import Table
from gpulake.tasks.lake.keys import key_of, units_in
from gpulake.tasks.lake.parquet import read_table
from gpulake.tasks.lake.rollups import UNIT, rolled_up
from gpulake.tasks.lake.store import Stat, Store

READERS = 16


@dataclass(frozen=True)
class Commit:
    row: Mapping[str, Any]
    """Its columns other than times. Empty for a commit that cannot be read."""

    @property
    def objects(self) -> dict[str, dict[str, Any]]:
        """`bytes`, `sha256` and, of a table, `rows`; by key."""
        try:
            return dict(json.loads(self.row.get("objects", "{}")))
        except (ValueError, TypeError):
            return {}

    def agrees_with(self, store: Store, listing: Mapping[str, Stat]) -> bool:
        """Whether each table's object is there at the size that was committed, unless it has expired."""
        tables = {key: facts for key, facts in self.objects.items() if not key.startswith("logs/")}
        return bool(tables) and all(
            listing[key].size == facts["bytes"] if key in listing else store.has_expired(key)
            for key, facts in tables.items()
        )


def read_commit(store: Store, table: Table, unit: str) -> Commit | None:
    if (data := store.read(key_of(table, unit))) is None:
        return None
    rows = read_table(data, table.schema)
    return Commit(_without_times(rows)[0] if rows and rows.num_rows == 1 else {})


def read_commits(store: Store, table: Table, units: Mapping[str, Stat]) -> dict[str, Commit]:
    """From the rollups, as far as they reach."""
    found = {row[UNIT]: Commit(row) for row in _without_times(rolled_up(store, table, units)[0])}
    with ThreadPoolExecutor(READERS) as pool:
        loose = [unit for unit in units if unit not in found]
        commits = zip(loose, pool.map(lambda unit: read_commit(store, table, unit), loose), strict=True)
        return found | {unit: commit for unit, commit in commits if commit}


def is_sound(store: Store, hour: str, commit: Commit) -> bool:
    return commit.agrees_with(store, list_hours(store, [hour.rpartition("/")[0]]))


def list_hours(store: Store, folders: Collection[str] = ("",)) -> dict[str, Stat]:
    """Every object of the fleet's tables below these partitions. Commits are listed first: they are written last."""
    found: dict[str, Stat] = {}
    with ThreadPoolExecutor(READERS) as pool:
        for tables in ([HARVESTS], UNITS[HARVESTS]):
            places = [f"{table.name}/{folder}".rstrip("/") for folder in folders for table in tables]
            found |= {key: stat for listing in pool.map(store.listing, places) for key, stat in listing.items()}
    return found


def sound_hours(store: Store, listing: Mapping[str, Stat]) -> dict[str, Commit]:
    """The committed hours whose objects agree with their commit, by unit."""
    commits = read_commits(store, HARVESTS, units_in(HARVESTS, listing))
    return {unit: commits[unit] for unit in sorted(commits) if commits[unit].agrees_with(store, listing)}


def _without_times(rows: pa.Table) -> list[dict[str, Any]]:
    return list(rows.select([field.name for field in rows.schema if not pa.types.is_temporal(field.type)]).to_pylist())
