"""The commit rule: samples first, create-only, and the commit row last."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic

import pyarrow as pa
import pyarrow.parquet as pq

from gpulake.base.logging import log
from gpulake.schemas.records.commits import CommitRow, StoredObject
from gpulake.schemas.tables import TOOL_TABLES, UNITS
from gpulake.schemas.tables.columns import RecordTable, Table
from gpulake.tasks.lake.keys import key_of
from gpulake.tasks.lake.parquet import file_sha256, write_table
from gpulake.tasks.lake.samples_file import is_sealed
from gpulake.tasks.lake.spool import Entry
from gpulake.tasks.lake.store import Store

_DERIVED_FROM = "gpulake.samples_sha256"


@dataclass(frozen=True)
class Derived(Generic[CommitRow]):
    """All that follows from a unit's samples."""

    commit_row: CommitRow
    tables: Mapping[Table, pa.Table]


def publish(
    store: Store,
    entry: Entry,
    commit_table: RecordTable[CommitRow],
    unit: str,
    derive: Callable[[Path], Derived[CommitRow]],
    *,
    replace_samples: bool = False,
    replace_commit: bool = False,
) -> Derived[CommitRow]:
    """Land an entry's samples and what `derive` makes of them. Safe to repeat, and to race.

    If other samples are there already, they are adopted: the rest is derived from them instead.
    """
    derived = _checked(commit_table, derive(entry.samples))
    store.prepare()
    samples_key = key_of(UNITS[commit_table][0], unit)
    if replace_samples:
        store.replace(samples_key, entry.samples)
        samples = entry.samples
    else:
        samples = _create_samples(store, samples_key, entry)
    if samples != entry.samples:
        derived = _checked(commit_table, derive(samples))

    objects = {samples_key: describe_object(samples)}
    for table, data in derived.tables.items():
        key, path = key_of(table, unit), entry.folder / f"{table.name}.parquet"
        objects[key] = _create_derived(store, key, path, data, origin=objects[samples_key].sha256)
    for table in TOOL_TABLES:
        if entry.sealed_rows(table).exists():
            objects[key_of(table, unit)] = _create_attachment(
                store, key_of(table, unit), entry.sealed_rows(table), entry
            )
    for path in sorted(entry.attachments.glob("*")):
        key = f"logs/{unit}/{path.name}"
        objects[key] = _create_attachment(store, key, path, entry)

    commit_row = replace(derived.commit_row, objects=objects)
    path = entry.folder / f"{commit_table.name}.parquet"
    write_table(path, commit_table.from_records([commit_row]), {})
    if replace_commit:
        store.replace(key_of(commit_table, unit), path)
    else:
        store.create(key_of(commit_table, unit), path)
    return Derived(commit_row, derived.tables)


def _create_samples(store: Store, key: str, entry: Entry) -> Path:
    """A local copy of the samples that the lake has afterwards: the entry's own, or those that were there."""
    if store.create(key, entry.samples):
        return entry.samples
    theirs = fetch_whole_samples(store, key, entry)
    if theirs is None:
        log.warning(f"{store.url}/{key} was damaged, and is replaced.")
        store.replace(key, entry.samples)
        return entry.samples
    return entry.samples if file_sha256(theirs) == file_sha256(entry.samples) else theirs


def _create_derived(store: Store, key: str, path: Path, data: pa.Table, origin: str) -> StoredObject:
    """One that is there already stays, if it came from the same samples."""
    write_table(path, data, {_DERIVED_FROM: origin})
    if not store.create(key, path):
        theirs = path.with_name(f"adopted-{path.name}")
        store.download(key, theirs)
        if derived_from(theirs) == origin:
            return describe_object(theirs)
        store.replace(key, path)
    return describe_object(path)


def _create_attachment(store: Store, key: str, path: Path, entry: Entry) -> StoredObject:
    if store.create(key, path):
        return describe_object(path)
    theirs = entry.folder / f"adopted-attachment{path.suffix}"
    store.download(key, theirs)
    return describe_object(theirs)


def fetch_whole_samples(store: Store, key: str, entry: Entry) -> Path | None:
    """A local copy of the samples in the lake, unless they are missing or damaged."""
    copy = entry.folder / "adopted.parquet"
    return copy if store.download(key, copy) and is_sealed(copy) else None


def _checked(commit_table: RecordTable[CommitRow], derived: Derived[CommitRow]) -> Derived[CommitRow]:
    """Refuse a wrong shape before anything is uploaded."""
    commit_table.from_records([derived.commit_row])
    from_samples = [table for table in UNITS[commit_table][1:] if table not in TOOL_TABLES]
    tables = {table: table.checked(derived.tables[table]) for table in from_samples}
    return Derived(derived.commit_row, tables)


def describe_object(path: Path) -> StoredObject:
    rows = pq.read_metadata(path).num_rows if path.suffix == ".parquet" else None
    return StoredObject(path.stat().st_size, file_sha256(path), rows)


def derived_from(path: Path) -> str | None:
    """The checksum of the samples that a table came from."""
    try:
        return str(pq.read_metadata(path).metadata[_DERIVED_FROM.encode()].decode())
    except (pa.ArrowException, OSError, KeyError, TypeError):
        return None
