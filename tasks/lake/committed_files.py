"""The files that DuckDB sees of a lake that it does not read directly.

DuckDB is given a path for every committed unit, and applies a query's filters to those paths. A question about a path
costs nothing. Only a file that it opens is fetched, along with the next ones of its partitions.
Reading through Python is slow, so later queries are given the objects that have been opened as pins in the cache.
"""

import io
import os
import threading
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from itertools import islice
from typing import BinaryIO

import fsspec
import pyarrow.parquet as pq

from gpulake.base.errors import GpulakeError
from gpulake.base.times import to_datetime
from gpulake.schemas.tables import TABLES
from gpulake.schemas.tables.columns import Table
from gpulake.tasks.lake.inventory import Inventory
from gpulake.tasks.lake.keys import unit_of
from gpulake.tasks.lake.sql_text import ROOT
from gpulake.tasks.lake.store.base import REQUESTS_AT_ONCE

_READ_AHEAD_SHARE = 0.25  # of the cache, so that what is fetched ahead is still there when its turn comes
_UNKNOWN_SIZE = 1 << 20


class _SharedFile:
    """DuckDB's threads read one open file together, each with a seek and then a read. So each has its own position."""

    def __init__(self, file: BinaryIO) -> None:
        self.size = os.fstat(file.fileno()).st_size
        self._file = file
        self._positions: dict[int, int] = {}

    def seek(self, position: int) -> None:
        self._positions[threading.get_ident()] = position

    def tell(self) -> int:
        return self._positions.get(threading.get_ident(), 0)

    def read(self, count: int) -> bytes:
        data = os.pread(self._file.fileno(), count, self.tell())
        self.seek(self.tell() + len(data))
        return data

    def close(self) -> None:
        self._file.close()


@dataclass
class _Scan:
    """A query's way through one table's keys. Its filters show in the partitions that it opens."""

    keys: Sequence[str]
    days: set[str] = field(default_factory=set)
    folders: set[str] = field(default_factory=set)
    """Those within a day."""

    def after(self, key: str) -> Iterator[str]:
        """The keys that it is likely to open next. Later days are among them once it has opened two."""
        day, folder = _day_and_folder(key)
        self.days.add(day)
        self.folders.add(folder)
        for later in islice(self.keys, bisect_right(self.keys, key), None):
            later_day, later_folder = _day_and_folder(later)
            if later_day != day and len(self.days) == 1:
                return
            if later_folder in self.folders:
                yield later


def _day_and_folder(key: str) -> tuple[str, str]:
    _, day, rest = key.split("/", 2)
    return day, rest.rpartition("/")[0]


class CommittedFiles(fsspec.AbstractFileSystem):  # type: ignore[misc]
    protocol = "gpulake"
    cachable = False

    def __init__(self, inventory: Inventory, cache_size: int) -> None:
        super().__init__()
        self.failure: GpulakeError | None = None
        """Why a file could not be had. DuckDB passes on only the words of an error."""
        self._inventory = inventory
        self._bytes_ahead = _READ_AHEAD_SHARE * cache_size
        self._pool = ThreadPoolExecutor(REQUESTS_AT_ONCE)
        self._scans: dict[Table, _Scan] = {}
        self._asked_for: set[str] = set()
        self._to_pin: set[str] = set()
        self._sizes: dict[str, int] = {}
        self._largest: dict[Table, int] = {}

    def expect(self, keys: Mapping[Table, Sequence[str]]) -> None:
        """For the next query: the keys that it is offered, in order."""
        self.failure = None
        self._scans = {table: _Scan(own) for table, own in keys.items()}

    def pin_opened(self, table: Table, keys: Sequence[str]) -> list[str]:
        """Those of the keys that DuckDB has opened, and can read from the cache's pins from now on."""
        opened = [key for key in keys if key in self._to_pin]
        self._to_pin.difference_update(opened)
        return [key for key in opened if self._inventory.pin(table, unit_of(key))]

    def glob(self, path: str, **_: object) -> list[str]:
        return [path]

    def modified(self, path: str) -> datetime:
        return to_datetime(0)

    def size(self, path: str) -> int:
        """DuckDB asks each time that it has opened a file."""
        key = path.removeprefix(f"{ROOT}/")
        if key not in self._sizes:
            self.open(path).close()
        return self._sizes[key]

    def open(self, path: str, mode: str = "rb", **_: object) -> _SharedFile | io.BytesIO:
        key = path.removeprefix(f"{ROOT}/")
        try:
            self._read_ahead_of(key)
            file = self._open(key)
        except GpulakeError as error:
            self.failure = error
            raise
        self._to_pin.add(key)
        return file

    def _open(self, key: str) -> _SharedFile | io.BytesIO:
        """A unit with no rows in the table reads as a file with none."""
        table, unit = TABLES[key.partition("/")[0]], unit_of(key)
        if not self._inventory.has(table, unit):
            self._sizes[key] = len(_empty_file(table))
            return io.BytesIO(_empty_file(table))
        file = _SharedFile(self._inventory.open(table, unit))
        self._sizes[key] = file.size
        self._largest[table] = max(self._largest.get(table, 0), file.size)
        return file

    def _read_ahead_of(self, key: str) -> None:
        table = TABLES[key.partition("/")[0]]
        count = min(int(self._bytes_ahead // max(self._largest.get(table, _UNKNOWN_SIZE), 1)), REQUESTS_AT_ONCE)
        self._asked_for.add(key)
        for ahead in islice(self._scans[table].after(key), count) if table in self._scans else ():
            if ahead not in self._asked_for:
                self._asked_for.add(ahead)
                self._pool.submit(self._fetch, ahead)

    def _fetch(self, key: str) -> None:
        """A failure here is met again, and reported, if DuckDB opens the file."""
        self._open(key).close()


@cache
def _empty_file(table: Table) -> bytes:
    sink = io.BytesIO()
    pq.write_table(table.schema.empty_table(), sink)
    return sink.getvalue()
