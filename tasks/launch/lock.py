"""The machine-wide lock that keeps two benchmarks from disturbing each other."""

import fcntl
import os
import struct
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from gpulake.base.errors import CancelledError, GpulakeError
from gpulake.base.folders import take_lock
from gpulake.base.logging import log
from gpulake.base.times import format_time, now
from gpulake.tasks.launch.cancel import Cancellation

_DEFAULT_PATH = "/tmp/gpulake.lock"  # not TMPDIR, which differs between users
_BYTE_RANGE = struct.Struct("hhqqi4x")  # Linux's struct flock: kind, whence, start, length, process


@contextmanager
def machine_lock(name: str, cancelled: Cancellation, only_gpus: Sequence[str] = ()) -> Iterator[int]:
    """Yields the lock's descriptor. The lock lasts until every process that holds a copy has closed it.

    With `only_gpus`, the machine is shared with others that hold only other GPUs.
    """
    descriptor = _open(os.environ.get("GPULAKE_LOCK", _DEFAULT_PATH))
    try:
        announced = None
        while not _take(descriptor, only_gpus):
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


def _take(descriptor: int, only_gpus: Sequence[str]) -> bool:
    """All or nothing, so that two never wait for each other. A GPU is one byte of the file, and locking a byte needs
    the right to write."""
    is_writable = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDWR
    gpus = only_gpus if is_writable else ()
    if not take_lock(descriptor, shared=bool(gpus)):
        return False
    try:
        for gpu in gpus:
            _lock_bytes(descriptor, fcntl.F_WRLCK, start=zlib.crc32(gpu.encode()), length=1)
    except BlockingIOError:
        _lock_bytes(descriptor, fcntl.F_UNLCK, start=0, length=0)
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        return False
    return True


def _lock_bytes(descriptor: int, kind: int, start: int, length: int) -> None:
    """A length of 0 is the whole file. Like flock's, such a lock goes with the descriptor and not the process."""
    fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, _BYTE_RANGE.pack(kind, os.SEEK_SET, start, length, 0))
