"""Hard links to cached objects, under their keys, so that DuckDB can read them by itself.

A link keeps its object readable whoever trims the cache meanwhile.
"""

import os
import re
import shutil
import uuid
import weakref
from contextlib import suppress
from pathlib import Path

from gpulake.base.folders import locked, take_lock

_OWN_NAME = re.compile(r"[0-9a-f]{32}\.pins")


class Pins:
    """A folder of links, which is locked while this object lives, and is deleted with it."""

    def __init__(self, cache_folder: Path, most_bytes: float) -> None:
        self.folder = cache_folder.absolute() / f"{uuid.uuid4().hex}.pins"
        self._room_bytes = most_bytes
        self._is_made = False

    def add(self, key: str, cached: Path) -> bool:
        """False if there is no room, the object has left the cache, or the filesystem has no hard links."""
        link = self.folder / key
        try:
            size = cached.stat().st_size
            if size > self._room_bytes:
                return False
            if not self._is_made:
                self._make_folder()
            link.parent.mkdir(parents=True, exist_ok=True)
            link.hardlink_to(cached)
        except OSError:
            return False
        self._room_bytes -= size
        return True

    def _make_folder(self) -> None:
        self.folder.mkdir(exist_ok=True)
        lock = os.open(self.folder, os.O_RDONLY)
        weakref.finalize(self, _remove, self.folder, lock)
        take_lock(lock, wait=True)
        self._is_made = True


def remove_abandoned_pins(cache_folder: Path) -> None:
    """Those of a process that was killed. An empty folder stays, since its owner may be about to lock it."""
    for folder in cache_folder.glob("*.pins"):
        with suppress(OSError), locked(folder, wait=False) as is_abandoned:
            if is_abandoned and _OWN_NAME.fullmatch(folder.name) and any(folder.iterdir()):
                shutil.rmtree(folder)


def _remove(folder: Path, lock: int) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    os.close(lock)
