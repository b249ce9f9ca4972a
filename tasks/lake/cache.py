"""Local copies of a remote lake's objects, named by what they hold, so that none can be out of date."""

import math
import os
import re
import shutil
import tempfile
import threading
import time
import uuid
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from gpulake.base.folders import cache_folder, locked, take_lock
from gpulake.base.logging import log
from gpulake.schemas.config.settings import LakeCache

_OWN_NAME = re.compile(r"[0-9a-f]{64}\.(object|[0-9a-f]{8}\.partial)")
_TRIM_EVERY = 0.05  # of the size. Looking through the folder after every object would take longer than fetching it.
_ABANDONED_SECONDS = 3600
_PINNED_SHARE = 0.5  # of the size. The rest is for the objects that pass through.

_PINS_NAME = re.compile(r"[0-9a-f]{32}\.pins")


class ObjectCache:
    """Threads and processes may share it. A file that is open stays readable when it is deleted."""

    def __init__(self, settings: LakeCache) -> None:
        self.size = int(settings.size)
        self._settings = settings
        self._locks: dict[str, threading.Lock] = {}
        self._bytes_since_trim = math.inf

    def open(self, digest: str, size: int, download: Callable[[Path], None]) -> BinaryIO:
        """`download` writes the object to a path, and is called only if there is no whole copy."""
        path = self.path_of(digest)
        with self._locks.setdefault(digest, threading.Lock()):
            with suppress(FileNotFoundError):
                if path.stat().st_size == size:  # A power cut can leave less.
                    os.utime(path)
                    return path.open("rb", buffering=0)
            partial = self._folder / f"{digest}.{uuid.uuid4().hex[:8]}.partial"
            try:
                download(partial)
                file = partial.open("rb", buffering=0)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
        self._bytes_since_trim += size
        if self._bytes_since_trim > _TRIM_EVERY * self.size:
            self._bytes_since_trim = 0
            self._trim()
        return file

    def path_of(self, digest: str) -> Path:
        return self._folder / f"{digest}.object"

    @cached_property
    def pins(self) -> "Pins":
        return Pins(self._folder, _PINNED_SHARE * self.size)

    @cached_property
    def _folder(self) -> Path:
        folder = self._settings.folder or cache_folder() / "objects"
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        if os.access(folder, os.W_OK | os.X_OK):
            return folder
        log.warning(f"Cannot write to {folder}, so nothing that is read is kept. Set cache.folder in gpulake.yaml.")
        self._scratch = tempfile.TemporaryDirectory(prefix="gpulake-cache-")
        return Path(self._scratch.name)

    def _trim(self) -> None:
        """Leave room for what is added until the next time. Files that gpulake did not write are left alone."""
        remove_abandoned_pins(self._folder)
        files = []
        for path in self._folder.iterdir():
            with suppress(FileNotFoundError):
                facts = path.stat()
                is_being_written = path.suffix == ".partial" and facts.st_mtime > time.time() - _ABANDONED_SECONDS
                if _OWN_NAME.fullmatch(path.name) and not is_being_written:
                    is_pinned = facts.st_nlink > 1  # Deleting it would free nothing, so it goes last.
                    files.append((is_pinned, facts.st_mtime, facts.st_size, path))
        room = self.size * (1 - _TRIM_EVERY)
        for _, _, size, path in sorted(files, reverse=True):
            room -= size
            if room < 0:
                path.unlink(missing_ok=True)


class Pins:
    """Hard links to cached objects, under their keys, so that DuckDB can read them by itself whoever trims the cache.

    Their folder is locked while this object lives, and is deleted with it.
    """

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
            if is_abandoned and _PINS_NAME.fullmatch(folder.name) and any(folder.iterdir()):
                shutil.rmtree(folder)


def _remove(folder: Path, lock: int) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    os.close(lock)
