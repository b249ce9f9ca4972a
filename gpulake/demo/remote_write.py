"""Putting past samples into a Prometheus or VictoriaMetrics, through remote write."""

from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from gpulake.base.errors import GpulakeError
from gpulake.base.http import session_for
from gpulake.base.times import MINUTE
from gpulake.schemas.telemetry.series import Floats, Integers

PastSeries = tuple[Mapping[str, str], ArrayLike, ArrayLike]
"""Labels, times and values."""

_AT_A_TIME = 30 * MINUTE
_MOST_BYTES = 8 << 20


def write(url: str, series: Iterable[PastSeries]) -> None:
    """Prometheus wants samples in time order, a little at a time."""
    encoded = [
        (encode_labels(labels), np.asarray(ts, np.int64), np.asarray(values, "<f8")) for labels, ts, values in series
    ]
    encoded = [one for one in encoded if len(one[1])]
    first, last = min(ts[0] for _, ts, _ in encoded), max(ts[-1] for _, ts, _ in encoded)
    for start in range(first, last + 1, _AT_A_TIME):
        body = bytearray()
        for labels, ts, values in encoded:
            low, high = ts.searchsorted([start, start + _AT_A_TIME])
            if high > low:
                body += field(1, labels + _samples(ts[low:high], values[low:high]))
            if len(body) > _MOST_BYTES:
                post(url, bytes(body))
                body.clear()
        post(url, bytes(body))


def post(url: str, body: bytes) -> None:
    headers = {"Content-Encoding": "snappy", "Content-Type": "application/x-protobuf"}
    with session_for(url) as session:
        data = pa.compress(body, "snappy", asbytes=True)
        if not (response := session.post(f"{url}/api/v1/write", data=data, headers=headers, timeout=120)).ok:
            raise GpulakeError(f"{url} did not take the samples: {response.text}")


def encode_labels(labels: Mapping[str, str]) -> bytes:
    return b"".join(
        field(1, field(1, name.encode()) + field(2, text.encode())) for name, text in sorted(labels.items())
    )


def field(number: int, payload: bytes) -> bytes:
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def _samples(ts: Integers, values: Floats) -> bytes:
    """Each is 18 bytes, since today's times in milliseconds are six-byte varints."""
    rows = np.empty((len(ts), 18), np.uint8)
    rows[:, :3], rows[:, 11] = (0x12, 16, 0x09), 0x10
    rows[:, 3:11] = np.ascontiguousarray(values).view(np.uint8).reshape(-1, 8)
    rows[:, 12:] = (ts[:, None] >> (7 * np.arange(6))) & 0x7F | np.array([0x80] * 5 + [0])
    return rows.tobytes()
