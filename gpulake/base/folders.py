"""The user's own folders for state and for caches, and locks on files."""

import fcntl
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpulake.base.errors import UsageError


def state_folder() -> Path:
    return _own_folder("XDG_STATE_HOME", ".local/state")


def cache_folder() -> Path:
    return _own_folder("XDG_CACHE_HOME", ".cache")


def _own_folder(variable: str, in_home: str) -> Path:
    if os.environ.get(variable):
        return Path(os.environ[variable], "gpulake")
    try:
        return Path.home() / in_home / "gpulake"
    except RuntimeError:  # A container's user often has neither HOME nor an entry in passwd.
        return _temporary_home(variable) / in_home / "gpulake"


def _temporary_home(variable: str) -> Path:
    """The same for every command of this user, so that one finds what another left."""
    home = Path(tempfile.gettempdir(), f"gpulake-{os.getuid()}")
    home.mkdir(mode=0o700, exist_ok=True)
    facts = home.lstat()
    if facts.st_uid != os.getuid() or not stat.S_ISDIR(facts.st_mode):
        raise UsageError(f"There is no home folder, and {home} is another user's. Set HOME or {variable}.")
    return home


def files_in(folder: Path) -> list[Path]:
    """The plain files at any depth. A link may lead anywhere, so none is followed."""
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return [path for path in paths if path.is_file() and not path.is_symlink()]


def take_lock(descriptor: int, *, wait: bool = False, shared: bool = False) -> bool:
    """It lasts until every process that has a copy of the descriptor has closed it, however those end."""
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    return True


@contextmanager
def locked(path: Path, *, wait: bool) -> Iterator[bool]:
    """Of a file or a folder. False if another process has it, it is gone, or it is another user's."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except (FileNotFoundError, PermissionError):
        yield False
        return
    try:
        yield take_lock(descriptor, wait=wait)
    finally:
        os.close(descriptor)
