"""Secrets in files: text is cleaned, and anything else is only looked into."""

import bz2
import codecs
import gzip
import io
import lzma
import mmap
import re
import sqlite3
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Literal

import pyarrow as pa
import pyarrow.parquet as pq

from gpulake.base.secrets.redaction import Secrets
from gpulake.base.secrets.search import Data

MOST_UNPACKED = 256 << 20
"""Of one file."""
_MOST_UNPACKED_IN_ALL = 4 * MOST_UNPACKED
_MOST_DEPTH = 5
_MOST_MEMBERS = 100_000
_BLOCK = 8 << 20
_MARK_BYTES = 300
_PICKLE = b"\x80"
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, sqlite3.Error)

Objection = Literal["secret", "too_large", "unreadable"]
"""Why a file must stay out of the lake."""
Stream = IO[bytes] | io.BufferedIOBase


class _TooLargeError(Exception):
    pass


def redact_file(path: Path, secrets: Secrets, scratch: Path) -> None:
    """Whatever kind of file it is. `scratch` is a path on the same filesystem."""
    with _mapped(path) as data:
        if not secrets.are_in(data):
            return
        with scratch.open("wb") as target:
            target.writelines(secrets.redact_bytes(data))
    scratch.replace(path)


class FileCleaner:
    """For the files of one run."""

    def __init__(self, secrets: Secrets, scratch: Path) -> None:
        self._secrets, self._scratch = secrets, scratch
        self._room_in_all = _MOST_UNPACKED_IN_ALL
        self._room = 0

    def clean(self, path: Path) -> Objection | None:
        """Taking bytes out of a pickle or an archive would break it, so only text is changed."""
        with _mapped(path) as data:
            if _unpacker_of(data) or data[:1] == _PICKLE:
                return self._objection_to(data)
            if data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
                return self._clean_utf16(path, data[:])
            if data.find(b"\0") >= 0:
                return self._objection_to(data)
        redact_file(path, self._secrets, self._scratch)
        return None

    def _clean_utf16(self, path: Path, data: bytes) -> Objection | None:
        encoding = "utf-16-le" if data.startswith(codecs.BOM_UTF16_LE) else "utf-16-be"
        try:
            data = self._secrets.redact(data.decode(encoding)).encode(encoding)
        except UnicodeError:
            return self._objection_to(data)
        path.write_bytes(data)
        return self._objection_to(data)  # UTF-32 starts with the same mark.

    def _objection_to(self, data: Data) -> Objection | None:
        self._room = min(MOST_UNPACKED, self._room_in_all)
        try:
            layers = list(self._layers_of(data, depth=0))  # All first, so that no time goes on one that is too large.
        except _TooLargeError:
            return "too_large"
        except (*_DAMAGE, zipfile.BadZipFile, tarfile.TarError, pa.ArrowException):
            return "unreadable"
        return "secret" if any(map(self._secrets.are_in, layers)) else None

    def _layers_of(self, data: Data, depth: int) -> Iterator[Data]:
        """The data, and all that it unpacks to."""
        yield data
        if data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            yield data[:].decode("utf-16", "replace").encode()
        unpack = _unpacker_of(data)
        for count, stream in enumerate(unpack(data[:]) if unpack else ()):
            if depth == _MOST_DEPTH or count == _MOST_MEMBERS:
                raise _TooLargeError
            yield from self._layers_of(self._read(stream), depth + 1)

    def _read(self, stream: Stream) -> bytes:
        blocks = []
        while block := stream.read(_BLOCK):
            self._room, self._room_in_all = self._room - len(block), self._room_in_all - len(block)
            if self._room < 0:
                raise _TooLargeError
            blocks.append(block)
        return b"".join(blocks)


@contextmanager
def _mapped(path: Path) -> Iterator[Data]:
    if not path.stat().st_size:
        yield b""
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield data


def _zip_members(data: bytes) -> Iterator[Stream]:
    """Those whose content does not show in the archive's own bytes."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for member in archive.infolist():
            if member.compress_type != zipfile.ZIP_STORED or _unpacker_of(archive.open(member).read(_MARK_BYTES)):
                yield archive.open(member)


def _tar_members(data: bytes) -> Iterator[Stream]:
    """Likewise."""
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
        for member in archive:
            if member.isfile() and _unpacker_of(
                data[member.offset_data : member.offset_data + min(member.size, _MARK_BYTES)]
            ):
                yield from filter(None, [archive.extractfile(member)])


def _zlib_content(data: bytes) -> Iterator[Stream]:
    """As joblib writes. Its mark is two bytes, with which other files start too."""
    try:
        yield io.BytesIO(zlib.decompressobj().decompress(data, MOST_UNPACKED + 1))
    except zlib.error:
        return


def _table_buffers(data: bytes) -> Iterator[Stream]:
    """Parquet and Arrow's own files compress each column by itself."""
    if data.startswith(b"PAR1"):
        batches = pq.ParquetFile(pa.BufferReader(data)).iter_batches(8192)
    else:
        file = pa.ipc.open_file(data)
        batches = map(file.get_batch, range(file.num_record_batches))
    for column in (column for batch in batches for column in batch.columns):
        column = column.dictionary if pa.types.is_dictionary(column.type) else column
        if not pa.types.is_primitive(column.type):
            yield io.BytesIO(b" " + b"".join(filter(None, column.buffers())))


def _long_sqlite_rows(data: bytes) -> Iterator[Stream]:
    """A row that does not fit its page is cut anywhere, and goes on elsewhere in the file."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.deserialize(data[:18] + b"\1\1" + data[20:])  # These two bytes would ask for a write-ahead log.
        database.text_factory = bytes
        (page_size,) = database.execute("PRAGMA page_size").fetchone()
        for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage").fetchall():
            columns = database.execute("SELECT name FROM pragma_table_info(?)", [table.decode()])
            size = " + ".join(f"ifnull(length(CAST({_quoted(column)} AS BLOB)), 0)" for (column,) in columns)
            for row in database.execute(f"SELECT * FROM {_quoted(table)} WHERE {size} > {page_size // 2}"):
                yield from (io.BytesIO(value) for value in row if isinstance(value, bytes))


def _quoted(name: bytes) -> str:
    return '"' + name.decode().replace('"', '""') + '"'


def _unknown_archive(data: bytes) -> Iterator[Stream]:
    raise ValueError("7-Zip and RAR cannot be opened")


_UNPACKERS: dict[bytes, Callable[[bytes], Iterator[Stream] | list[Stream]]] = {
    rb"\x1f\x8b\x08": lambda data: [gzip.GzipFile(fileobj=io.BytesIO(data))],
    rb"BZh\d1AY&SY": lambda data: [bz2.BZ2File(io.BytesIO(data))],
    rb"\xfd7zXZ\0|\x5d\0\0..\xff{8}": lambda data: [lzma.LZMAFile(io.BytesIO(data))],  # noqa: SIM115
    rb"\x28\xb5\x2f\xfd": lambda data: [pa.CompressedInputStream(pa.BufferReader(data), "zstd")],
    rb"\x04\x22\x4d\x18": lambda data: [pa.CompressedInputStream(pa.BufferReader(data), "lz4")],
    rb"\x78[\x01\x5e\x9c\xda]": _zlib_content,
    rb"PK\x03\x04": _zip_members,
    rb".{257}ustar[\0 ][\0 0]": _tar_members,
    rb"PAR1[\x15\x19]|ARROW1\0": _table_buffers,
    rb"SQLite format 3\0": _long_sqlite_rows,
    rb"7z\xbc\xaf\x27\x1c|Rar!\x1a\x07": _unknown_archive,
}
"""By the pattern of a file's first bytes."""


def _unpacker_of(data: Data) -> Callable[[bytes], Iterator[Stream] | list[Stream]] | None:
    start = data[:_MARK_BYTES]
    return next((unpack for mark, unpack in _UNPACKERS.items() if re.match(mark, start, re.DOTALL)), None)
