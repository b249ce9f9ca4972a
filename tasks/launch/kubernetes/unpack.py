"""Unpacking what pack.sh made of an `output_dir`, however far it got."""

import re
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import IO

_GZIP = 31
_STEP_BYTES = 1 << 20
_NAMED_FILE = re.compile(r"gpulake: has \./(.*)")


class Outcome(Enum):
    WHOLE = auto()
    CUT = auto()
    DAMAGED = auto()
    TOO_LARGE = auto()


@dataclass(frozen=True)
class Said:
    """What pack.sh wrote besides the files."""

    names: list[str]
    errors: list[str]

    @classmethod
    def parse(cls, printed: bytes) -> "Said":
        lines = printed.decode(errors="surrogateescape").splitlines()
        names = [match[1] for match in map(_NAMED_FILE.fullmatch, lines) if match]
        errors = [line for line in lines if line.strip() and not line.startswith("gpulake: ")]
        return cls(names, errors)

    def missing_from(self, folder: Path) -> list[str]:
        return [name for name in self.names if not (folder / name).is_file()]


def unpack(chunks: Iterable[bytes], folder: Path, most_bytes: int) -> Outcome:
    """A piece's files are taken only once its checksum has been found right."""
    with tempfile.TemporaryFile(dir=folder.parent) as piece:
        decompressor, is_inside_piece = zlib.decompressobj(_GZIP), False
        room = most_bytes
        try:
            for chunk in chunks:
                while chunk:
                    room -= piece.write(decompressor.decompress(chunk, _STEP_BYTES))
                    if room < 0:
                        return Outcome.TOO_LARGE
                    is_inside_piece = not decompressor.eof
                    if is_inside_piece:
                        chunk = decompressor.unconsumed_tail
                    else:
                        _take_files(piece, folder)
                        chunk, decompressor = decompressor.unused_data, zlib.decompressobj(_GZIP)
        except (zlib.error, tarfile.TarError):
            return Outcome.DAMAGED
    return Outcome.CUT if is_inside_piece else Outcome.WHOLE


def _take_files(piece: IO[bytes], folder: Path) -> None:
    """Only plain files, and only into `folder`. The piece is left empty."""
    is_empty = piece.tell() == 0
    piece.seek(0)
    if is_empty:
        return
    # `find` may call tar several times, and each tar ends with zeros.
    with tarfile.open(fileobj=piece, mode="r:", ignore_zeros=True) as archive:
        for member in archive:
            target = (folder / member.name).resolve()
            data = archive.extractfile(member) if member.isfile() or member.islnk() else None
            if data and target.is_relative_to(folder.resolve()):
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as file:
                    shutil.copyfileobj(data, file)
    piece.seek(0)
    piece.truncate()
