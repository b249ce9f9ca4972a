"""`gpulake verify`: commits against objects, checksums and schemas."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
import pyarrow.parquet as pq

from gpulake.base.text import counted
from gpulake.base.times import HOUR, Window, format_minute, from_datetime, now
from gpulake.schemas.records.commits import HarvestRow, StoredObject
from gpulake.schemas.tables import EXCLUSIONS, HARVESTS, JOBS, RUNS, SELF_COMMITTED, TABLES, UNITS
from gpulake.schemas.tables.columns import RecordTable, Table
from gpulake.tasks.lake.commits import Commit, read_commit, read_commits
from gpulake.tasks.lake.keys import is_key_of, key_of, partitions_of, unit_of, units_in
from gpulake.tasks.lake.parquet import file_sha256, read_table
from gpulake.tasks.lake.store import Stat, Store
from gpulake.tasks.lake.store.base import REQUESTS_AT_ONCE

Kind = Literal["missing", "damaged", "missing_hours", "stopped", "orphan", "stray", "secret"]


@dataclass(frozen=True)
class Finding:
    kind: Kind
    key: str
    detail: str

    @property
    def is_loss(self) -> bool:
        """The others make no answer of gpulake's wrong."""
        return self.kind in ("missing", "damaged")


class Audit:
    def __init__(self, store: Store, since: str, reads_all: bool, looks_again_from: int) -> None:
        """`since` is a date. Without `reads_all`, objects are checked by their size alone. `collect` looks for late
        samples of the hours that end after `looks_again_from`."""
        self._looks_again_from = looks_again_from
        self._store, self._reads_all = store, reads_all
        # Commits first: what lands meanwhile then shows as a new orphan, and never as missing.
        folders = dict.fromkeys([*(table.name for table in UNITS), *TABLES, "logs"])
        self._listing = {
            key: stat
            for folder in folders
            for key, stat in store.listing(folder).items()
            if "/dt=" not in key or key.partition("/dt=")[2] >= since
        }
        self._units = {table: units_in(table, self._listing) for table in (*UNITS, *SELF_COMMITTED)}

    def scope(self) -> str:
        runs, hours = (len(self._units[table]) for table in (RUNS, HARVESTS))
        return f"{counted(runs, 'run')}, {counted(hours, 'hour')} and {counted(len(self._listing), 'object')}"

    def findings(self) -> Iterator[Finding]:
        vouched: dict[str, StoredObject] = {}
        unreadable = set()
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            for table in UNITS:
                units = self._units[table]
                for unit, commit in self._read_commits(pool, table, units).items():
                    vouched |= commit.objects
                    if isinstance(commit.row, HarvestRow):
                        yield from self._stop_in(unit, commit.row)
                    if not commit.objects:
                        unreadable.add(unit)
                        yield _loss("damaged", key_of(table, unit), "It cannot be read as a commit.")
            yield from filter(None, pool.map(self._check, vouched, vouched.values()))
            if self._reads_all:
                for own in SELF_COMMITTED:
                    keys = [key_of(own, unit) for unit in self._units[own]]
                    yield from filter(None, pool.map(partial(self._check_self_committed, own), keys))
        yield from self._missing_hours()
        commits_and_advice = {key_of(table, unit) for table, units in self._units.items() for unit in units}
        for key in sorted(self._listing.keys() - vouched.keys() - commits_and_advice):
            if unit_of(key) not in unreadable:
                yield _unvouched(key, self._listing[key])

    def _read_commits(
        self, pool: ThreadPoolExecutor, table: RecordTable[Any], units: Mapping[str, Stat]
    ) -> dict[str, Commit[Any]]:
        """A full check trusts no rollup."""
        if not self._reads_all:
            return read_commits(self._store, table, units)
        commits = pool.map(lambda unit: read_commit(self._store, table, unit), units)
        return {unit: commit for unit, commit in zip(units, commits, strict=True) if commit}

    def _check(self, key: str, stored: StoredObject) -> Finding | None:
        if key not in self._listing:
            return None if self._store.has_expired(key) else _loss("missing", key, "Its commit lists it.")
        size = self._listing[key].size
        if size != stored.bytes:
            return _loss("damaged", key, f"It has {size:,} bytes, and its commit says {stored.bytes:,}.")
        if not self._reads_all:
            return None
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "object")
            if not self._store.download(key, file):
                return _loss("missing", key, "It was deleted during this check.")
            if file_sha256(file) != stored.sha256:
                return _loss("damaged", key, "Its checksum is not that of its commit.")
            table = TABLES.get(key.partition("/")[0])
            problem = _wrong_shape(table, file, stored.rows) if table else None
        return _loss("damaged", key, problem) if problem else None

    def _stop_in(self, unit: str, hour: HarvestRow) -> Iterator[Finding]:
        if hour.stopped_at and hour.row_count and hour.slot_end > self._looks_again_from:
            detail = f"Its samples stop at {format_minute(hour.stopped_at)} UTC. `gpulake collect` looks for more."
            yield Finding("stopped", key_of(HARVESTS, unit), detail)

    def _check_self_committed(self, table: Table, key: str) -> Finding | None:
        data = self._store.read(key)
        if data is None or read_table(data, table.schema) is not None:
            return None
        steps: dict[Table, str] = {
            EXCLUSIONS: "and exclude its run again",
            JOBS: "and collect or import its jobs again",
        }
        step = steps.get(table, "since advice can be computed again")
        return Finding("damaged", key, f"It cannot be read. Delete it, {step}.")

    def _missing_hours(self) -> Iterator[Finding]:
        """Between each profile's first hour and its last."""
        starts = defaultdict(list)
        for unit in self._units[HARVESTS]:
            place = partitions_of(unit)
            starts[place["cluster"], place["profile"]].append(
                from_datetime(datetime.fromisoformat(f"{place['dt']}T{unit[-2:]}"))
            )
        for (cluster, profile), own in starts.items():
            for gap in (Window(start + HOUR, end) for start, end in pairwise(own) if end > start + HOUR):
                flags = f"--profile {profile} --start {gap.start // 1000} --end {gap.end // 1000}"
                detail = f"{counted((gap.end - gap.start) // HOUR, 'hour')} from {gap}. Run: gpulake collect {flags}"
                yield Finding("missing_hours", f"harvests/dt=*/cluster={cluster}/profile={profile}", detail)


def _wrong_shape(table: Table, file: Path, rows: int | None) -> str | None:
    try:
        metadata = pq.read_metadata(file)
        types = {field.name: field.type for field in metadata.schema.to_arrow_schema()}
    except (pa.ArrowException, OSError):
        return "It is not Parquet."
    for column in table.columns:
        if types.get(column.name, column.type if column.nullable else None) != column.type:
            return f"Its column {column.name} is {types.get(column.name, 'absent')}, not {column.type}."
    return None if metadata.num_rows == rows else f"It has {metadata.num_rows:,} rows, and its commit says {rows}."


def _loss(kind: Kind, key: str, problem: str) -> Finding:
    unit = unit_of(key)
    if "/profile=" in key:
        step = "Restore it from a backup, or fetch its hour again with `gpulake collect --refresh`."
    else:
        step = f"Restore it from a backup, or delete {key_of(RUNS, unit)} to take the run out of the lake."
    return Finding(kind, key, f"{problem} {step}")


def _unvouched(key: str, stat: Stat) -> Finding:
    table = TABLES.get(key.partition("/")[0])
    if table and not is_key_of(table, key):
        return Finding("stray", key, "gpulake did not write it, and other readers may trip on it. Move it away.")
    if stat.modified > now() - HOUR:
        return Finding("orphan", key, "No commit lists it yet. If nothing is landing it, run `gpulake flush`.")
    if "/profile=" in key:
        return Finding(
            "orphan", key, "No commit lists it. `gpulake collect` adopts it, or `gpulake maintain` clears it."
        )
    return Finding(
        "orphan", key, "No commit lists it. Run `gpulake flush` on the machine that made the run, or delete it."
    )
