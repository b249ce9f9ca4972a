"""Recognising secrets in files, later and without knowing them.

Whoever lands a killed run may have another environment, and so must be able to tell the run's secrets. Writing those
down would leave them on disk even where nothing had printed them.
"""

import hashlib
import os
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

_CHUNK_BYTES = 4 << 20
_ANCHOR_BYTES = 6
_ANCHOR_FACTOR = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Fingerprint:
    length: int
    anchor: int
    """A 16-bit hash of its first bytes, which says where a look is worth the time."""
    salt: str
    digest: str

    @classmethod
    def of(cls, secret: str) -> Self:
        data, salt = os.fsencode(secret), uuid.uuid4().hex
        return cls(len(data), int(_anchors(data)[0]), salt, _digest(salt, data))

    def fits(self, data: bytes) -> bool:
        return len(data) == self.length and _digest(self.salt, data) == self.digest


def recognise(fingerprints: Sequence[Fingerprint], files: Iterable[Path]) -> set[str]:
    """The secrets that stand in the files. Each has at least six bytes."""
    found: set[str] = set()
    if not fingerprints:
        return found
    overlap = max(fingerprint.length for fingerprint in fingerprints)
    for file in files:
        for chunk in _chunks(file, overlap):
            anchors = _anchors(chunk)
            for fingerprint in fingerprints:
                starts = np.flatnonzero(anchors == fingerprint.anchor).tolist()
                candidates = {chunk[start : start + fingerprint.length] for start in starts}
                found.update(os.fsdecode(candidate) for candidate in candidates if fingerprint.fits(candidate))
    return found


def _chunks(file: Path, overlap: int) -> Iterator[bytes]:
    with file.open("rb") as opened:
        for start in range(0, file.stat().st_size, _CHUNK_BYTES):
            opened.seek(start)
            yield opened.read(_CHUNK_BYTES + overlap)


def _anchors(data: bytes) -> NDArray[np.uint16]:
    """For each place in the data, a hash of the bytes that start there."""
    words: NDArray[np.uint64] = np.ndarray(len(data), "<u8", data + bytes(8), strides=1)
    first_bytes = words << np.uint64(64 - 8 * _ANCHOR_BYTES)
    return ((first_bytes * _ANCHOR_FACTOR) >> np.uint64(48)).astype(np.uint16)


def _digest(salt: str, data: bytes) -> str:
    return hashlib.sha256(salt.encode() + data).hexdigest()
