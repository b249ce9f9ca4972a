"""Removes a folder of worktrees once nobody holds its lock, which happens however gpulake dies.

It runs as a script, on the standard library alone: `janitor.py REPOSITORY FOLDER`.
"""

import fcntl
import shutil
import subprocess
import sys
from pathlib import Path

LOCK = "lock"


def remove(repository: Path, folder: Path) -> None:
    """`git worktree prune` would also forget the user's own worktrees on a disk that is not mounted."""
    listing = ["git", "worktree", "list", "--porcelain"]
    listed = subprocess.run(listing, cwd=repository, capture_output=True, text=True, errors="surrogateescape").stdout
    shutil.rmtree(folder, ignore_errors=True)
    for line in listed.splitlines():
        if line.startswith(f"worktree {folder}/"):
            removal = ["git", "worktree", "remove", "--force", "--force", line.removeprefix("worktree ")]
            subprocess.run(removal, cwd=repository, capture_output=True)


if __name__ == "__main__":
    with open(Path(sys.argv[2], LOCK)) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        remove(Path(sys.argv[1]), Path(sys.argv[2]))
