"""Temporary git worktrees, which do not outlive gpulake even if it is killed."""

import fcntl
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from gpulake.base.errors import UsageError
from gpulake.tasks.launch.git import git
from gpulake.tasks.launch.revisions import janitor

_PREFIX = "gpulake-ab-"


@dataclass(frozen=True)
class Worktrees:
    repository: Path
    """The user's own checkout."""
    folder: Path
    lock: int
    """They stay until every process that holds a copy has closed it."""

    def path_of(self, side: str) -> Path:
        """It keeps the checkout's name, on which some builds rely."""
        return self.folder / side / self.repository.name

    def add(self, side: str, commit: str) -> Path:
        added = git(self.repository, "worktree", "add", "--quiet", "--detach", str(self.path_of(side)), commit)
        if added.returncode:
            raise UsageError(f"git cannot check {commit[:10]} out: {added.stderr.strip()}")
        return self.path_of(side)


@contextmanager
def temporary_worktrees(repository: Path, within: Path | None = None) -> Iterator[Worktrees]:
    _remove_abandoned(repository)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=within)).resolve()
    with (folder / janitor.LOCK).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        watching = subprocess.Popen(
            [sys.executable, "-I", "-S", janitor.__file__, repository, folder],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            yield Worktrees(repository, folder, lock.fileno())
        finally:
            janitor.remove(repository, folder)
            watching.kill()
            watching.wait()


def _remove_abandoned(repository: Path) -> None:
    """Those whose janitor died too, as when a CI job's whole cgroup is killed."""
    for line in git(repository, "worktree", "list", "--porcelain").stdout.splitlines():
        parents = Path(line.removeprefix("worktree ")).parents[:2] if line.startswith("worktree ") else ()
        for folder in parents:
            if folder.name.startswith(_PREFIX) and not repository.is_relative_to(folder) and not _is_held(folder):
                janitor.remove(repository, folder)


def _is_held(folder: Path) -> bool:
    try:
        with suppress(FileNotFoundError), (folder / janitor.LOCK).open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return True
    return False
