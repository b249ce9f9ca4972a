"""A run's evidence: landing its tool's own rows, and getting its files back."""

import tarfile
import tempfile
from collections.abc import Sequence
from dataclasses import fields, replace
from functools import cache
from pathlib import Path
from types import GenericAlias
from typing import Any

from pydantic import TypeAdapter

from gpulake.base.errors import StoreError, UsageError
from gpulake.base.secrets.redaction import Secrets
from gpulake.schemas.records.commits import RunRow
from gpulake.schemas.records.declaring import adapter_of
from gpulake.schemas.records.run import Run
from gpulake.schemas.tables import TOOL_TABLES
from gpulake.schemas.tables.columns import TEXT, RecordTable
from gpulake.tasks.lake.logs import LogTail, log_tail
from gpulake.tasks.lake.parquet import file_sha256, write_table
from gpulake.tasks.lake.spool import Entry
from gpulake.tasks.lake.store import Store
from gpulake.tasks.lake.store.base import OUTPUT_ARCHIVE

_LOGS = ("command.log", "server.log", "slurm.log")
_LONGEST_ERROR = 500


def save_tool_rows(entry: Entry, run: Run, rows: Sequence[object]) -> None:
    for table in TOOL_TABLES:
        if own := [row for row in rows if isinstance(row, table.record)]:
            entry.write(entry.unredacted_rows(table, run).name, _as_json(table).dump_json({"rows": own}))


def seal_tool_rows(launched_in: Entry, entry: Entry, run: Run, secrets: Secrets) -> None:
    """A server's error can repeat a key."""
    hidden = cache(lambda name, text: secrets.redact(text)[: _LONGEST_ERROR if name == "error" else None])
    for table in TOOL_TABLES:
        if (saved := launched_in.unredacted_rows(table, run)).exists():
            texts = [field.name for field in fields(table.record) if table.schema.field(field.name).type == TEXT]
            rows = (
                replace(
                    row, **{name: hidden(name, text) for name in texts if isinstance(text := getattr(row, name), str)}
                )
                for row in _as_json(table).validate_json(saved.read_bytes())["rows"]
            )
            write_table(entry.sealed_rows(table), table.from_records(rows, run_id=run.run_id), {})


def _as_json(table: RecordTable[Any]) -> TypeAdapter[Any]:
    return adapter_of(GenericAlias(dict, (str, GenericAlias(list, table.record))))


def read_log_tails(store: Store, unit: str) -> list[LogTail]:
    """The last lines of each of a landed run's logs that has any."""
    tails = []
    with tempfile.TemporaryDirectory() as folder:
        for name in _LOGS:
            if store.download(f"logs/{unit}/{name}", Path(folder, name)):
                tails.append(log_tail(Path(folder, name)))
    return [tail for tail in tails if tail.text.strip()]


def bring_back(store: Store, row: RunRow, folder: Path) -> list[str]:
    """Its logs and its definition, and its files under `output`. It returns the names of what has expired."""
    keys = [key for key in row.objects if key.startswith("logs/")]
    if not keys:
        raise UsageError(f"Run {row.run_id} has no files or logs: gpulake did not start it.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} is in the way. Name a new or empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    expired = []
    with tempfile.TemporaryDirectory() as scratch:
        for key in keys:
            name = key.rpartition("/")[2]
            target = Path(scratch if name == OUTPUT_ARCHIVE else folder, name)
            is_there = store.download(key, target)
            if not is_there and store.has_expired(key):
                expired.append(name)
            elif not is_there or file_sha256(target) != row.objects[key].sha256:
                raise StoreError(f"{store.url}/{key} is missing or damaged. `gpulake verify` says what to do.")
            elif name == OUTPUT_ARCHIVE:
                with tarfile.open(target) as archive:
                    archive.extractall(folder / "output", filter="data")
    return expired
