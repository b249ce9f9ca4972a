"""Recognising secrets later, without knowing them.

Whoever lands a killed run may have another environment, and so must be able to tell the run's secrets. Writing those
down would leave them on disk even where nothing had printed them.
"""

import hashlib
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

_ANCHOR_BYTES = 6
_ANCHOR_FACTOR = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Fingerprint:
    """Of one spelling of a secret, which has at least six bytes."""

    length: int
    anchor: int
    """A 16-bit hash of its first bytes, which says where a look is worth the time."""
    salt: str
    digest: str

    @classmethod
    def of(cls, spelling: bytes) -> Self:
        salt = uuid.uuid4().hex
        return cls(len(spelling), int(_anchors(spelling)[0]), salt, _digest(salt, spelling))

    def fits(self, data: bytes) -> bool:
        return len(data) == self.length and _digest(self.salt, data) == self.digest


def recognised_spans(fingerprints: Sequence[Fingerprint], data: bytes) -> Iterator[tuple[int, int]]:
    anchors = _anchors(data)
    starts = np.flatnonzero(np.isin(anchors, [fingerprint.anchor for fingerprint in fingerprints]))
    anchors = anchors[starts]
    for fingerprint in fingerprints if len(starts) else ():
        own_starts = starts[anchors == fingerprint.anchor].tolist()
        fitting = set(filter(fingerprint.fits, {data[start : start + fingerprint.length] for start in own_starts}))
        spans = ((start, start + fingerprint.length) for start in own_starts)
        yield from ((start, end) for start, end in spans if data[start:end] in fitting)


def _anchors(data: bytes) -> NDArray[np.uint16]:
    """For each place in the data, a hash of the bytes that start there."""
    words: NDArray[np.uint64] = np.ndarray(len(data), "<u8", data + bytes(8), strides=1)
    first_bytes = words << np.uint64(64 - 8 * _ANCHOR_BYTES)
    return ((first_bytes * _ANCHOR_FACTOR) >> np.uint64(48)).astype(np.uint16)


def _digest(salt: str, data: bytes) -> str:
    return hashlib.sha256(salt.encode() + data).hexdigest()
