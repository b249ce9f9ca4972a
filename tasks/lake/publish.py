"""The commit rule: samples first, create-only, and the commit row last."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gpulake.base.logging import log
from gpulake.base.text import compact_json
from gpulake.schemas.tables import UNITS
from gpulake.schemas.tables.columns import Table
from gpulake.tasks.lake.keys import key_of
from gpulake.tasks.lake.parquet import write_table
from gpulake.tasks.lake.samples_file import read_record
from gpulake.tasks.lake.spool import Entry
from gpulake.tasks.lake.store import Store

_DERIVED_FROM = "gpulake.samples_sha256"


@dataclass(frozen=True)
class Derived:
    """All that follows from a unit's samples."""

    commit_row: Mapping[str, Any]
    tables: Mapping[Table, pa.Table]


def publish(
    store: Store,
    entry: Entry,
    commit: Table,
    unit: str,
    derive: Callable[[Path], Derived],
    *,
    replace_samples: bool = False,
    replace_commit: bool = False,
) -> Derived:
    """Land an entry's samples and what `derive` makes of them. Safe to repeat, and to race.

    If other samples are there already, they are adopted: the rest is derived from them instead.
    """
    samples_key = key_of(UNITS[commit][0], unit)
    samples = entry.samples
    derived = _checked(commit, derive(samples))
    store.prepare()
    if replace_samples:
        store.replace(samples_key, samples)
    elif not store.create(samples_key, samples):
        if not (theirs := fetch_whole_samples(store, samples_key, entry)):
            log.warning(f"{store.url}/{samples_key} was damaged, and is replaced.")
            store.replace(samples_key, samples)
        elif _sha256(theirs) != _sha256(samples):
            samples, derived = theirs, _checked(commit, derive(theirs))

    objects = {samples_key: _facts(samples)}
    origin = str(objects[samples_key]["sha256"])
    for table, data in derived.tables.items():
        key, path = key_of(table, unit), entry.folder / f"{table.name}.parquet"
        write_table(path, data, {_DERIVED_FROM: origin})
        if not store.create(key, path):
            theirs = entry.folder / f"adopted-{path.name}"
            store.download(key, theirs)
            if _origin(theirs) == origin:
                path = theirs
            else:
                store.replace(key, path)
        objects[key] = _facts(path)
    for path in sorted(entry.attachments.iterdir()):
        key = f"logs/{unit}/{path.name}"
        if not store.create(key, path):
            store.download(key, path := entry.folder / "adopted-attachment")
        objects[key] = _facts(path)

    path = entry.folder / f"{commit.name}.parquet"
    write_table(path, commit.build([{**derived.commit_row, "objects": compact_json(objects)}]), {})
    if replace_commit:
        store.replace(key_of(commit, unit), path)
    else:
        store.create(key_of(commit, unit), path)
    return derived


def fetch_whole_samples(store: Store, key: str, entry: Entry) -> Path | None:
    """A local copy of the samples in the lake, unless they are missing or damaged."""
    copy = entry.folder / "adopted.parquet"
    if not store.download(key, copy):
        return None
    try:
        read_record(copy)
    except (pa.ArrowException, OSError, KeyError, TypeError):
        return None
    return copy


def _checked(commit: Table, derived: Derived) -> Derived:
    """Refuse a wrong shape before anything is uploaded."""
    commit.build([{**derived.commit_row, "objects": ""}])
    return Derived(derived.commit_row, {table: table.checked(derived.tables[table]) for table in UNITS[commit][1:]})


def _facts(path: Path) -> dict[str, str | int]:
    facts: dict[str, str | int] = {"bytes": path.stat().st_size, "sha256": _sha256(path)}
    return facts | {"rows": pq.read_metadata(path).num_rows} if path.suffix == ".parquet" else facts


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _origin(path: Path) -> str | None:
    try:
        return str(pq.read_metadata(path).metadata[_DERIVED_FROM.encode()].decode())
    except (pa.ArrowException, OSError, KeyError, TypeError):
        return None
