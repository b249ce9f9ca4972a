"""The machine-wide lock that keeps two benchmarks from disturbing each other."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from gpulake.base.errors import CancelledError, GpulakeError
from gpulake.base.logging import log
from gpulake.base.times import format_time, now
from gpulake.tasks.launch.cancel import Cancellation

_DEFAULT_PATH = "/tmp/gpulake.lock"  # not TMPDIR, which differs between users


@contextmanager
def machine_lock(name: str, cancelled: Cancellation) -> Iterator[int]:
    """Yields the lock's descriptor. The lock lasts until every process that holds a copy has closed it."""
    descriptor = _open(os.environ.get("GPULAKE_LOCK", _DEFAULT_PATH))
    try:
        announced = None
        while not _take(descriptor):
            holder = os.pread(descriptor, 500, 0).decode(errors="replace")
            if announced is None or holder not in ("", announced):
                log.info(f"Waiting for another gpulake on this machine to finish: {holder or 'starting'}")
                announced = holder
            if cancelled:
                raise CancelledError("Cancelled while waiting for the other gpulake. Nothing was started.")
            time.sleep(0.1)
        with suppress(OSError):  # Another user's file may be read-only, and still locks.
            os.ftruncate(descriptor, 0)
            os.pwrite(descriptor, f"{name}, process {os.getpid()}, since {format_time(now())} UTC".encode(), 0)
        yield descriptor
    finally:
        os.close(descriptor)


def _open(path: str) -> int:
    try:
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL)
        except FileExistsError:
            return os.open(path, os.O_NOFOLLOW | (os.O_RDWR if os.access(path, os.W_OK) else os.O_RDONLY))
    except OSError as error:
        raise GpulakeError(
            f"Cannot open the lock file {path}: {error.strerror}. Set GPULAKE_LOCK to a path that every user of "
            "this machine can open."
        ) from None
    os.fchmod(descriptor, 0o666)
    return descriptor


def _take(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
