"""What lands beside a run's tables, for somebody who wants to look again: its requests, and getting its files back."""

import tarfile
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gpulake.base.errors import StoreError, UsageError
from gpulake.base.secrets.redaction import Secrets
from gpulake.schemas.records.commits import RunRow
from gpulake.schemas.records.declaring import from_json
from gpulake.schemas.records.request import RequestRow
from gpulake.schemas.records.run import Run
from gpulake.schemas.tables.runs import REQUESTS
from gpulake.tasks.lake.logs import LogTail, log_tail
from gpulake.tasks.lake.parquet import file_sha256, write_table
from gpulake.tasks.lake.spool import Entry
from gpulake.tasks.lake.store import Store
from gpulake.tasks.lake.store.base import OUTPUT_ARCHIVE

_LOGS = ("command.log", "server.log", "slurm.log")
_LONGEST_ERROR = 500


@dataclass(frozen=True)
class _Requests:
    rows: Sequence[RequestRow]


def save_requests(entry: Entry, run: Run, rows: Sequence[RequestRow]) -> None:
    if rows:
        entry.save(entry.unredacted_requests(run).name, _Requests(rows))


def seal_requests(launched_in: Entry, entry: Entry, run: Run, secrets: Secrets) -> None:
    """A server's error can repeat a key."""
    saved = launched_in.unredacted_requests(run)
    if not saved.exists():
        return
    rows = from_json(_Requests, saved.read_bytes()).rows
    hidden = {error: secrets.redact(error)[:_LONGEST_ERROR] for error in {row.error for row in rows} if error}
    rows = [replace(row, error=hidden[row.error]) if row.error else row for row in rows]
    write_table(entry.requests, REQUESTS.from_records(rows, run_id=run.run_id), {})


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
