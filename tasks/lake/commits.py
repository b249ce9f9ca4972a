"""Commit rows: which units are in the lake, and which objects they vouch for."""

import json
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gpulake.schemas.columns import Table
from gpulake.schemas.tables import HARVESTS, RUNS, UNITS
from gpulake.tasks.lake.store import Store


def key_of(table: Table, unit: str) -> str:
    return f"{table.name}/{unit}.parquet"


def unit_of(key: str) -> str:
    return key.partition("/")[2].removesuffix(".parquet")


@dataclass(frozen=True)
class Commit:
    row: Mapping[str, Any]
    """Its columns other than times. Empty for a commit that cannot be read."""

    def agrees_with(self, sizes: Mapping[str, int]) -> bool:
        """Whether each table's object is there, at the size that was committed."""
        objects = json.loads(self.row.get("objects", "{}"))
        tables = {key: facts for key, facts in objects.items() if not key.startswith("logs/")}
        return bool(tables) and all(sizes.get(key) == facts["bytes"] for key, facts in tables.items())


def read_commit(store: Store, table: Table, unit: str) -> Commit | None:
    if (data := store.read(key_of(table, unit))) is None:
        return None
    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        columns = [field.name for field in file.schema_arrow if not pa.types.is_timestamp(field.type)]
        return Commit(file.read(columns, use_threads=False).to_pylist()[0])
    except (pa.ArrowException, OSError, IndexError):
        return Commit({})


def units_of(store: Store, table: Table, partition: str = "") -> list[str]:
    return sorted(
        unit_of(key) for key in store.sizes(f"{table.name}/{partition}".rstrip("/")) if key.endswith(".parquet")
    )


def committed_runs(store: Store, partition: str = "") -> list[str]:
    return units_of(store, RUNS, partition)


def is_sound(store: Store, hour: str, commit: Commit) -> bool:
    folders = (f"{table.name}/{hour.rpartition('/')[0]}" for table in UNITS[HARVESTS])
    return commit.agrees_with({key: size for folder in folders for key, size in store.sizes(folder).items()})


def sound_hours(store: Store, folders: Iterable[str] = ("",)) -> dict[str, Commit]:
    """The committed hours below these partitions whose objects agree with their commit, by unit."""
    listings = [f"{table.name}/{folder}".rstrip("/") for folder in folders for table in (HARVESTS, *UNITS[HARVESTS])]
    with ThreadPoolExecutor(16) as pool:
        sizes = {key: size for found in pool.map(store.sizes, listings) for key, size in found.items()}
        units = [unit_of(key) for key in sizes if key.startswith("harvests/") and key.endswith(".parquet")]
        commits = pool.map(lambda unit: read_commit(store, HARVESTS, unit), units)
        return {
            unit: commit for unit, commit in zip(units, commits, strict=True) if commit and commit.agrees_with(sizes)
        }
