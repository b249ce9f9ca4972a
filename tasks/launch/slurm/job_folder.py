"""A job's files, in a folder that both gpulake and the job's nodes see. It lasts until the run is safe in the spool."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TypeVar

from pydantic import with_config

from gpulake.base.errors import GpulakeError
from gpulake.base.folders import take_lock
from gpulake.schemas.config.benchmark import Benchmark
from gpulake.schemas.records.declaring import JSON_SETTINGS, from_json, to_json
from gpulake.schemas.records.steps import Launch, Resources, RunRequest
from gpulake.schemas.templates import Parameters

T = TypeVar("T")


@with_config(JSON_SETTINGS)
@dataclass(frozen=True, kw_only=True)
class JobOrder:
    """All that the nodes need to make the run, and that another gpulake needs to land it."""

    request: RunRequest
    benchmark: Benchmark
    values: Parameters
    size: Resources | None
    launch: Launch
    """As far as it is known before the job starts."""


class JobFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.output = path / "output"
        self.journals = path / "samplers"
        self.logs = path / "logs"
        self.slurm_log = path / "slurm.log"
        """What Slurm and gpulake's own processes print on the nodes."""
        self._lock: IO[bytes] | None = None

    def create(self) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True)  # The order may hold secrets.
            self.claim()
            for folder in (self.output, self.journals, self.logs):
                folder.mkdir()
        except OSError as error:
            raise GpulakeError(
                f"Cannot make {self.path}: {error.strerror}. Set slurm.shared_folder to a folder that you and the "
                "nodes can write to and lock files in."
            ) from None

    def claim(self) -> bool:
        """False if a living gpulake follows the job, or has just landed it."""
        try:
            lock = (self.path / "follower.lock").open("ab")
        except FileNotFoundError:
            return False
        if not take_lock(lock.fileno()):
            lock.close()
            return False
        self._lock = lock
        return True

    def let_go(self) -> None:
        if self._lock:
            self._lock.close()

    def remove(self) -> None:
        (self.path / "order.json").unlink(missing_ok=True)  # first, so that half a folder is never reattached to
        self.let_go()
        # A node that Slurm has given up may still be writing. Under another name, it can add nothing meanwhile.
        with suppress(OSError):
            shutil.rmtree(self.path.rename(self.path.with_name(f"removed-{self.path.name}")), ignore_errors=True)

    def save_order(self, order: JobOrder) -> None:
        self._save("order.json", to_json(order))

    def order(self) -> JobOrder | None:
        return self._read("order.json", JobOrder)

    def save_launch(self, launch: Launch) -> None:
        self._save("launch.json", to_json(launch))

    def launch(self) -> Launch | None:
        """What the job's first node has said so far."""
        return self._read("launch.json", Launch)

    def save_job_id(self, job_id: str) -> None:
        self._save("job-id.json", to_json(job_id))

    def job_id(self) -> str | None:
        return self._read("job-id.json", str)

    def _save(self, name: str, data: bytes) -> None:
        partial = self.path / f"{name}.partial"
        partial.write_bytes(data)
        partial.replace(self.path / name)

    def _read(self, name: str, kind: type[T]) -> T | None:
        with suppress(FileNotFoundError):
            if name in os.listdir(self.path):  # Listing makes NFS look again for a file that was missing before.
                return from_json(kind, (self.path / name).read_bytes())
        return None


def abandoned_folders(shared: Path, prefix: str) -> Iterator[tuple[JobFolder, JobOrder]]:
    """Those whose gpulake has died, oldest first. Each is claimed for the caller."""
    for order_file in sorted(shared.glob(f"{prefix}*/order.json")):
        folder = JobFolder(order_file.parent)
        if not folder.claim():
            continue
        try:
            order = folder.order()
        except ValueError:
            raise GpulakeError(f"{order_file} is damaged. Save what you need of its folder, and delete it.") from None
        if order:
            yield folder, order
