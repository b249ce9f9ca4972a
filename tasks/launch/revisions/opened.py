"""Which files get opened, by any process. Linux's inotify says."""

import ctypes
import os
import struct
import sys
from collections.abc import Iterable
from contextlib import suppress
from errno import ENOSPC
from pathlib import Path

_IN_OPEN, _IN_ISDIR, _IN_ONESHOT = 0x20, 0x40000000, 0x80000000
_EVENT = struct.Struct("iIII")  # the watch, what happened, a cookie, and the length of the name that follows


class OpenWatch:
    """Of files, and of the files directly in folders."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._watched: dict[int, Path] = {}
        library = ctypes.CDLL(None, use_errno=True)
        self._events = library.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if sys.platform == "linux" else -1
        self.is_complete = self._events >= 0
        """False where the system's limits leave some unwatched."""
        for path in paths if self.is_complete else ():
            mask = _IN_OPEN if path.is_dir() else _IN_OPEN | _IN_ONESHOT
            watch = library.inotify_add_watch(self._events, os.fsencode(path), ctypes.c_uint32(mask))
            if watch >= 0:
                self._watched[watch] = path
            elif ctypes.get_errno() == ENOSPC:
                self.is_complete = False
                break

    def opened(self) -> set[Path]:
        """Since the last call."""
        paths = set()
        with suppress(BlockingIOError):
            while self._events >= 0:
                data, place = os.read(self._events, 1 << 20), 0
                while place < len(data):
                    watch, mask, _, length = _EVENT.unpack_from(data, place)
                    place += _EVENT.size + length
                    if mask & _IN_OPEN and not mask & _IN_ISDIR:
                        paths.add(self._watched[watch] / os.fsdecode(data[place - length : place].rstrip(b"\0")))
        return paths

    def close(self) -> None:
        if self._events >= 0:
            os.close(self._events)
