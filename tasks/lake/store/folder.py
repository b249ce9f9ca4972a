"""A lake in a folder."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gpulake.base.errors import StoreError
from gpulake.base.times import DAY, Window
from gpulake.tasks.lake.store.base import Stat, Store, date_folder, temporary_key


class FolderStore(Store):
    is_remote = False

    def create(self, key: str, source: Path) -> bool:
        with self._staged(key, source) as (staged, target):
            try:
                os.link(staged, target)
            except FileExistsError:
                return False
            except OSError:  # This filesystem has no hard links, and so no way to exclude a racing writer.
                if target.exists():
                    return False
                staged.rename(target)
        return True

    def replace(self, key: str, source: Path) -> None:
        with self._staged(key, source) as (staged, target):
            staged.replace(target)

    def read(self, key: str) -> bytes | None:
        with self._explained():
            try:
                return Path(self.url, key).read_bytes()
            except FileNotFoundError:
                return None

    def download(self, key: str, target: Path) -> bool:
        with self._explained(), suppress(FileNotFoundError):
            shutil.copyfile(Path(self.url, key), target)
            return True
        return False

    def listing(self, folder: str, days: Window | None = None) -> dict[str, Stat]:
        if days is None:
            return self._walk(folder)
        dates = map(date_folder, range(days.start // DAY * DAY, days.end + 1, DAY))
        return {key: stat for date in dates for key, stat in self._walk(f"{folder}/{date}").items()}

    def _walk(self, folder: str) -> dict[str, Stat]:
        def refuse(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError):
                raise error

        objects = {}
        with self._explained():
            for parent, _, names in os.walk(Path(self.url, folder), onerror=refuse):
                relative = os.path.relpath(parent, self.url)
                for name in names:
                    with suppress(FileNotFoundError):  # It was deleted just now.
                        facts = os.stat(f"{parent}/{name}")
                        stat = Stat(facts.st_size, facts.st_mtime_ns // 10**6, f"{facts.st_size}-{facts.st_mtime_ns}")
                        objects[f"{relative}/{name}"] = stat
        return objects

    def delete(self, key: str) -> None:
        with self._explained():
            Path(self.url, key).unlink(missing_ok=True)

    @contextmanager
    def _staged(self, key: str, source: Path) -> Iterator[tuple[Path, Path]]:
        """A whole copy on the lake's own filesystem, outside every table's folder."""
        staged, target = Path(self.url, temporary_key()), Path(self.url, key)
        with self._explained():
            staged.parent.mkdir(parents=True, exist_ok=True)
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                shutil.copyfile(source, staged)
                _sync(staged)
                yield staged, target
                _sync(target.parent)
            finally:
                staged.unlink(missing_ok=True)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(
                f"Cannot use the lake at {self.url}: {error.strerror}. Check that it is a folder you can write "
                "to, with free space."
            ) from error


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
