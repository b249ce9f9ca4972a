"""`gpulake verify`: commits against objects, checksums and schemas."""

import hashlib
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

from gpulake.base.quantities import counted
from gpulake.base.times import HOUR, Window, from_datetime, now
from gpulake.schemas.tables import HARVESTS, RUNS, TABLES, UNITS
from gpulake.schemas.tables.advice import ADVICE_TABLES
from gpulake.schemas.tables.columns import Table
from gpulake.tasks.lake.commits import READERS, read_commit, read_commits
from gpulake.tasks.lake.keys import is_key_of, key_of, partitions_of, unit_of, units_in
from gpulake.tasks.lake.parquet import read_table
from gpulake.tasks.lake.store import Stat, Store

Kind = Literal["missing", "damaged", "missing_hours", "orphan", "stray"]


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
    def __init__(self, store: Store, since: str, reads_all: bool) -> None:
        """`since` is a date. Without `reads_all`, objects are checked by their size alone."""
        self._store, self._reads_all = store, reads_all
        # Commits first: what lands meanwhile then shows as a new orphan, and never as missing.
        folders = dict.fromkeys([*(table.name for table in UNITS), *TABLES, "logs"])
        listings = (store.listing(folder) for folder in folders)
        self._listing = {
            key: stat
            for one in listings
            for key, stat in one.items()
            if "/dt=" not in key or key.partition("/dt=")[2] >= since
        }
        self._units = {table: units_in(table, self._listing) for table in (*UNITS, *ADVICE_TABLES)}

    def scope(self) -> str:
        runs, hours = (len(self._units[table]) for table in (RUNS, HARVESTS))
        return f"{counted(runs, 'run')}, {counted(hours, 'hour')} and {counted(len(self._listing), 'object')}"

    def findings(self) -> Iterator[Finding]:
        vouched: dict[str, Mapping[str, Any]] = {}
        unreadable = set()
        with ThreadPoolExecutor(READERS) as pool:
            for table in UNITS:
                units = self._units[table]
                if self._reads_all:
                    commits = dict(zip(units, pool.map(partial(read_commit, self._store, table), units), strict=True))
                else:
                    commits = dict(read_commits(self._store, table, units))
                for unit, commit in commits.items():
                    vouched |= commit.objects if commit else {}
                    if commit and not commit.objects:
                        unreadable.add(unit)
                        yield _loss("damaged", key_of(table, unit), "It cannot be read as a commit.")
            yield from filter(None, pool.map(self._check, vouched, vouched.values()))
            advice = [(table, key_of(table, unit)) for table in ADVICE_TABLES for unit in self._units[table]]
            yield from filter(None, pool.map(lambda one: self._check_advice(*one), advice if self._reads_all else ()))
        yield from self._missing_hours()
        commits_and_advice = {key_of(table, unit) for table, units in self._units.items() for unit in units}
        for key in sorted(self._listing.keys() - vouched.keys() - commits_and_advice):
            if (unit_of(key).rpartition("/")[0] if key.startswith("logs/") else unit_of(key)) not in unreadable:
                yield _unvouched(key, self._listing[key])

    def _check(self, key: str, facts: Mapping[str, Any]) -> Finding | None:
        if key not in self._listing:
            return None if self._store.has_expired(key) else _loss("missing", key, "Its commit lists it.")
        if (size := self._listing[key].size) != facts["bytes"]:
            return _loss("damaged", key, f"It has {size:,} bytes, and its commit says {facts['bytes']:,}.")
        if not self._reads_all:
            return None
        with tempfile.TemporaryDirectory() as folder:
            if not self._store.download(key, file := Path(folder, "object")):
                return _loss("missing", key, "It was deleted during this check.")
            with file.open("rb") as opened:
                if hashlib.file_digest(opened, "sha256").hexdigest() != facts["sha256"]:
                    return _loss("damaged", key, "Its checksum is not that of its commit.")
            table = TABLES.get(key.partition("/")[0])
            problem = table and _wrong_shape(table, file, facts.get("rows"))
        return _loss("damaged", key, problem) if problem else None

    def _check_advice(self, table: Table, key: str) -> Finding | None:
        if (data := self._store.read(key)) is None or read_table(data, table.schema) is not None:
            return None
        return Finding("damaged", key, "It cannot be read. Delete it; advice can be computed again.")

    def _missing_hours(self) -> Iterator[Finding]:
        """Between each profile's first hour and its last."""
        starts = defaultdict(list)
        for unit in self._units[HARVESTS]:
            place = partitions_of(unit)
            starts[place["cluster"], place["profile"]].append(
                from_datetime(datetime.fromisoformat(f"{place['dt']}T{unit[-2:]}"))
            )
        for (cluster, profile), own in starts.items():
            for gap in (Window(one + HOUR, next_) for one, next_ in pairwise(own) if next_ > one + HOUR):
                flags = f"--profile {profile} --start {gap.start // 1000} --end {gap.end // 1000}"
                detail = f"{counted((gap.end - gap.start) // HOUR, 'hour')} from {gap}. Run: gpulake collect {flags}"
                yield Finding("missing_hours", f"harvests/dt=*/cluster={cluster}/profile={profile}", detail)


def _wrong_shape(table: Table, file: Path, rows: int | None) -> str | None:
    try:
        found = pq.read_metadata(file)
        types = {field.name: field.type for field in found.schema.to_arrow_schema()}
    except (pa.ArrowException, OSError):
        return "It is not Parquet."
    for column in table.columns:
        if types.get(column.name, column.type if column.nullable else None) != column.type:
            return f"Its column {column.name} is {types.get(column.name, 'absent')}, not {column.type}."
    return None if found.num_rows == rows else f"It has {found.num_rows:,} rows, and its commit says {rows}."


def _loss(kind: Kind, key: str, problem: str) -> Finding:
    unit = unit_of(key).rpartition("/")[0] if key.startswith("logs/") else unit_of(key)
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
