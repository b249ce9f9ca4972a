"""What lands beside a run's tables, for somebody who wants to look again: its files, requests and definition."""

import io
import shutil
import tarfile
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

import yaml

from gpulake.base.errors import StoreError, UsageError
from gpulake.base.folders import files_in
from gpulake.base.quantities import counted, quantity
from gpulake.base.secrets import REDACTED, redact_file, redact_text, secrets_in_variables
from gpulake.schemas.config.benchmark import Benchmark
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

DEFINITION = "definition.yaml"

_LOGS = ("command.log", "server.log", "slurm.log")
_MOST_NAMED = 3
_LONGEST_ERROR = 500


@dataclass(frozen=True)
class _Requests:
    rows: Sequence[RequestRow]


def definition_of(benchmark: Benchmark, secrets: Sequence[str]) -> str:
    """Its keys, with its templates unfilled. A variable that is named like a secret is hidden however short it is."""
    keys = benchmark.model_dump(mode="json", exclude_defaults=True, exclude={"folder"})
    for name, value in benchmark.env.items():
        if value in secrets_in_variables({name: value}):
            keys["env"][name] = REDACTED.decode()
    return yaml.safe_dump(_hidden(keys, secrets), sort_keys=False, allow_unicode=True)


def _hidden(node: object, secrets: Sequence[str]) -> object:
    """Each text by itself, since YAML would fold and quote a secret beyond recognition."""
    if isinstance(node, dict):
        return {key: _hidden(inner, secrets) for key, inner in node.items()}
    if isinstance(node, list):
        return [_hidden(inner, secrets) for inner in node]
    return redact_text(node, secrets) if isinstance(node, str) else node


def save_requests(entry: Entry, run: Run, rows: Sequence[RequestRow]) -> None:
    if rows:
        entry.save(entry.unredacted_requests(run).name, _Requests(rows))


def seal_requests(launched_in: Entry, entry: Entry, run: Run, secrets: Sequence[str]) -> None:
    """A server's error can repeat a key."""
    saved = launched_in.unredacted_requests(run)
    if not saved.exists():
        return
    rows = from_json(_Requests, saved.read_bytes()).rows
    hidden = {error: redact_text(error, secrets)[:_LONGEST_ERROR] for error in {row.error for row in rows} if error}
    rows = [replace(row, error=hidden[row.error]) if row.error else row for row in rows]
    write_table(entry.requests, REQUESTS.from_records(rows, run_id=run.run_id), {})


def pack_output(entry: Entry, most_bytes: int, secrets: Sequence[str]) -> str | None:
    """The smallest files first, so that one checkpoint costs no results. It returns words for what was left out."""
    sizes = {path: path.stat().st_size for path in files_in(entry.output)}
    if not most_bytes or not sizes:
        return None
    by_size = sorted(sizes, key=lambda path: (sizes[path], path))
    totals = accumulate(sizes[path] for path in by_size)
    fitting = sum(total <= most_bytes for total in totals)
    kept, left_out = by_size[:fitting], by_size[fitting:]
    try:
        _write_archive(entry, sorted(kept), secrets)
    except OSError as error:
        (entry.attachments / OUTPUT_ARCHIVE).unlink(missing_ok=True)
        return f"The files of output_dir could not be kept: {error.strerror}."
    if not left_out:
        return None
    names = ", ".join(str(path.relative_to(entry.output)) for path in left_out[-_MOST_NAMED:])
    size = quantity(sum(sizes[path] for path in left_out), "bytes")
    return f"{counted(len(left_out), 'file')} of output_dir ({size}) did not land, such as {names}. Raise keep_output."


def _write_archive(entry: Entry, files: Sequence[Path], secrets: Sequence[str]) -> None:
    """From copies, since a file may be a hard link to one of the user's own."""
    if not files:
        return
    copy = entry.folder / "packed-file"
    with tarfile.open(entry.attachments / OUTPUT_ARCHIVE, "w:gz", compresslevel=3) as archive:
        for path in files:
            shutil.copyfile(path, copy)
            if _is_text(copy):
                redact_file(copy, secrets, scratch=entry.folder / "redacted")
            member = tarfile.TarInfo(str(path.relative_to(entry.output)))
            member.size, member.mtime = copy.stat().st_size, int(path.stat().st_mtime)
            with copy.open("rb") as file:
                archive.addfile(member, file)
    copy.unlink()


def _is_text(path: Path) -> bool:
    with path.open("rb") as file:
        return b"\0" not in file.read(io.DEFAULT_BUFFER_SIZE)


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
