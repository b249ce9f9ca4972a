"""The spool: a local folder for each run or hour, from its first sample until its commit."""

import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from gpulake.base.errors import GpulakeError
from gpulake.base.folders import locked, state_folder
from gpulake.base.logging import log
from gpulake.base.secrets.fingerprints import Fingerprint, recognised_spans
from gpulake.base.secrets.redaction import Secrets
from gpulake.base.secrets.search import spellings_of
from gpulake.base.text import public_url
from gpulake.base.times import now
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.declaring import from_json, to_json
from gpulake.schemas.records.run import Run
from gpulake.schemas.tables.columns import Table
from gpulake.tasks.lake.store import FolderStore, S3Store, Store, s3_endpoint

_RUN = "run.json"
_FURTHER_RUNS = "further-runs.json"
_OWN_SECRETS = "secrets-own.json"
_RESERVE = "reserve"
_RESERVE_BYTES = 16 << 20
_NEW_SECONDS = 60  # A folder is made before it is locked.


class Destination(BaseModel, frozen=True):
    lake: str
    endpoint: str | None
    """One S3 URL names different lakes on different servers."""

    @classmethod
    def of(cls, lake: str) -> "Destination":
        endpoint = s3_endpoint() if lake.startswith("s3://") else None
        return cls(lake=lake, endpoint=public_url(endpoint).rstrip("/") if endpoint else None)

    def open(self) -> Store:
        return S3Store(self.lake, self.endpoint) if self.lake.startswith("s3://") else FolderStore(self.lake)


class Ticket(BaseModel):
    kind: Literal["run", "hour"]
    name: str
    destination: Destination


@dataclass(frozen=True)
class _Secrets:
    fingerprints: Sequence[Fingerprint]


@dataclass(frozen=True)
class _FurtherRuns:
    runs: Sequence[Run]


class Entry:
    """A folder that this process has locked. The lock ends with the process, however that ends."""

    def __init__(self, folder: Path, ticket: Ticket) -> None:
        self.folder = folder
        self.ticket = ticket
        self.samples = folder / "samples.parquet"
        """Appears once it is whole, with all that is known about the unit in its footer."""
        self.attachments = folder / "attachments"
        """Logs and other files that land beside the tables."""
        self.journals = folder / "samplers"
        self.log_bookmarks = folder / "log-bookmarks"
        """How far each of a Job's logs has been copied."""
        self.output = folder / "output"
        """A run's `output_dir`."""
        self.margins = folder / "margins"
        """An hour's samples from just outside it."""
        self._own_secrets: list[str] = []

    def save_run(self, run: Run) -> None:
        """Keep what is known so far, for whoever lands the run if this process is killed."""
        self.save(_RUN, run)

    def saved_run(self) -> Run | None:
        file = self.folder / _RUN
        return from_json(Run, file.read_bytes()) if file.exists() else None

    def save_runs(self, runs: Sequence[Run]) -> None:
        """All those of one command. The entry is the first one's, and keeps the others until that is sealed."""
        first, *further = runs
        if further:
            self.save(_FURTHER_RUNS, _FurtherRuns(further))
        self.save_run(first)

    def unredacted_rows(self, table: Table, run: Run) -> Path:
        """Where a tool's rows for one of the command's runs wait until that is sealed."""
        return self.folder / f"{table.name}-{run.run_id}.json"

    def sealed_rows(self, table: Table) -> Path:
        return self.folder / f"{table.name}.parquet"

    def further_runs(self) -> Sequence[Run]:
        file = self.folder / _FURTHER_RUNS
        return from_json(_FurtherRuns, file.read_bytes()).runs if file.exists() else ()

    def remember_secrets(self, secrets: Secrets) -> None:
        """So that they can be hidden by a process that does not know them. Only their fingerprints are written."""
        self._own_secrets = secrets.values
        spellings = {spelling for secret in secrets.values for spelling in spellings_of(secret)}
        self.save(_OWN_SECRETS, _Secrets([Fingerprint.of(spelling) for spelling in spellings]))

    def inherit_secrets(self, earlier: "Entry") -> None:
        for file in earlier.folder.glob("secrets-*.json"):
            file.rename(self.folder / f"secrets-{uuid.uuid4().hex[:8]}.json")

    def secrets(self, known: Secrets) -> Secrets:
        """The known ones and the run's own. Those that another process knew are recognised by their fingerprints."""
        files = [
            file for file in self.folder.glob("secrets-*.json") if file.name != _OWN_SECRETS or not self._own_secrets
        ]
        fingerprints = [mark for file in files for mark in from_json(_Secrets, file.read_bytes()).fingerprints]
        finders = [partial(recognised_spans, fingerprints)] if fingerprints else []
        return known.including(self._own_secrets, *finders)

    def save(self, name: str, record: object) -> None:
        self.write(name, to_json(record))

    def write(self, name: str, data: bytes) -> None:
        draft = self.folder / f"{name}.partial"
        try:
            draft.write_bytes(data)
        except OSError:
            if not self.free_reserve():
                raise
            draft.write_bytes(data)
        draft.replace(self.folder / name)

    @property
    def unfinished_attempts(self) -> int:
        """How many processes have died while trying to land it for its owner."""
        return len(list(self.folder.glob("attempt-*")))

    @contextmanager
    def attempt(self) -> Iterator[None]:
        mark = self.folder / f"attempt-{uuid.uuid4().hex[:8]}"
        with suppress(OSError):  # A full disk is no reason not to try.
            mark.touch()
        try:
            yield
        finally:
            mark.unlink(missing_ok=True)

    def reserve(self) -> None:
        """Set room aside, so that a run which fills the disk can still say how it ended."""
        try:
            with (self.folder / _RESERVE).open("wb") as file:
                os.posix_fallocate(file.fileno(), 0, _RESERVE_BYTES)
        except OSError as error:
            self.discard()
            raise _no_room(self.folder.parent, error) from None

    def free_reserve(self) -> bool:
        """Whether there was one."""
        existed = (self.folder / _RESERVE).exists()
        (self.folder / _RESERVE).unlink(missing_ok=True)
        return existed

    def discard(self) -> None:
        (self.folder / "ticket.json").unlink(missing_ok=True)  # first, so that half an entry is never landed
        shutil.rmtree(self.folder, ignore_errors=True)


class Spool:
    def __init__(self, config: Config) -> None:
        self.folder = config.spool or state_folder() / "spool"
        self.destination = Destination.of(config.lake)

    @contextmanager
    def new(self, kind: Literal["run", "hour"], name: str, destination: Destination | None = None) -> Iterator[Entry]:
        folder = self.folder / f"{now()}-{uuid.uuid4().hex[:8]}"
        try:
            self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            (folder / "attachments").mkdir(parents=True)
        except OSError as error:
            raise _no_room(self.folder, error) from None
        with locked(folder, wait=True):
            entry = Entry(folder, Ticket(kind=kind, name=name, destination=destination or self.destination))
            try:
                entry.save("ticket.json", entry.ticket)
            except OSError as error:
                entry.discard()
                raise _no_room(self.folder, error) from None
            yield entry

    def sweep(self) -> None:
        """Remove what a gpulake that was killed while making or discarding an entry left. It holds nothing to land."""
        for folder in self.folder.glob("[0-9]*-????????"):
            with locked(folder, wait=False) as ours, suppress(FileNotFoundError):
                is_old = ours and folder.stat().st_mtime < time.time() - _NEW_SECONDS
                if (
                    is_old
                    and re.fullmatch(r"\d{13}-[0-9a-f]{8}", folder.name)
                    and not (folder / "ticket.json").exists()
                ):
                    shutil.rmtree(folder, ignore_errors=True)

    def count_abandoned(self) -> int:
        return sum(1 for _ in self.abandoned())

    def size(self) -> int:
        total = 0
        for parent, _, names in os.walk(self.folder):
            for name in names:
                with suppress(FileNotFoundError):  # Entries come and go.
                    total += os.lstat(f"{parent}/{name}").st_size
        return total

    def abandoned(self) -> Iterator[Entry]:
        """The entries that no living process owns, oldest first. Each is locked while the caller has it."""
        for file in self._tickets():
            with locked(file.parent, wait=False) as ours:
                if not ours or not file.exists():
                    continue
                try:
                    ticket = Ticket.model_validate_json(file.read_bytes())
                except (ValidationError, OSError):
                    log.warning(f"{file} is damaged, so its folder cannot land. Look at it, then delete it.")
                    continue
                yield Entry(file.parent, ticket)

    def _tickets(self) -> Iterator[Path]:
        """Recovering one entry can make others, so it looks a second time."""
        first = set(self.folder.glob("*/ticket.json"))
        yield from sorted(first)
        yield from sorted(set(self.folder.glob("*/ticket.json")) - first)


def _no_room(folder: Path, error: OSError) -> GpulakeError:
    return GpulakeError(
        f"Cannot write to the spool at {folder}: {error.strerror}. Make room there, or set `spool` in gpulake.yaml."
    )
