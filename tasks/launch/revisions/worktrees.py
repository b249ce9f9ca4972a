"""Temporary git worktrees, which do not outlive gpulake even if it is killed.

As a program, this is their janitor: it waits for their lock, and removes them.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from gpulake.base.errors import UsageError
from gpulake.base.folders import locked, take_lock
from gpulake.tasks.launch.git import git

_PREFIX = "gpulake-ab-"
_LOCK = "lock"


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
    with (folder / _LOCK).open("w") as lock:
        take_lock(lock.fileno(), wait=True)
        watching = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, repository, folder],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            yield Worktrees(repository, folder, lock.fileno())
        finally:
            _remove(repository, folder)
            watching.kill()
            watching.wait()


def _remove_abandoned(repository: Path) -> None:
    """Those whose janitor died too, as when a CI job's whole cgroup is killed."""
    for folder in {parent for tree in _listed(repository) for parent in tree.parents[:2]}:
        if (
            folder.name.startswith(_PREFIX)
            and (os.access(folder, os.W_OK) or not folder.exists())
            and not repository.is_relative_to(folder)
        ):
            with locked(folder / _LOCK, wait=False) as is_free:
                if is_free or not os.path.lexists(folder / _LOCK):
                    _remove(repository, folder)


def _remove(repository: Path, folder: Path) -> None:
    """`git worktree prune` would also forget the user's own worktrees on a disk that is not mounted."""
    shutil.rmtree(folder, ignore_errors=True)
    for tree in _listed(repository):
        if tree.is_relative_to(folder):
            git(repository, "worktree", "remove", "--force", "--force", str(tree))


def _listed(repository: Path) -> list[Path]:
    lines = git(repository, "worktree", "list", "--porcelain").stdout.splitlines()
    return [Path(line.removeprefix("worktree ")) for line in lines if line.startswith("worktree ")]


if __name__ == "__main__":
    with locked(Path(sys.argv[2], _LOCK), wait=True):
        _remove(Path(sys.argv[1]), Path(sys.argv[2]))
