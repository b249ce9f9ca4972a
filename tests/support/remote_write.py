"""Putting synthetic past samples into a real Prometheus or VictoriaMetrics, through remote write."""

import struct

import cramjam
import numpy as np
import requests

HALF_HOUR = 1_800_000
_MOST_BYTES = 8 << 20


def write(url, series):
    """`series` holds (labels, times in ms, values). Prometheus wants them in time order, a little at a time."""
    series = [(_labels(labels), np.asarray(ts, np.int64), np.asarray(values, "<f8")) for labels, ts, values in series]
    series = [one for one in series if len(one[1])]
    first, last = min(ts[0] for _, ts, _ in series), max(ts[-1] for _, ts, _ in series)
    for start in range(first, last + 1, HALF_HOUR):
        body = bytearray()
        for labels, ts, values in series:
            low, high = np.searchsorted(ts, [start, start + HALF_HOUR])
            if high > low:
                body += field(1, labels + _samples(ts[low:high], values[low:high]))
            if len(body) > _MOST_BYTES:
                _post(url, body)
                body.clear()
        _post(url, body)


def write_native_histograms(url, labels, samples):
    """`samples` holds (time, sum, counts of the buckets (1, 2], (2, 4] and so on)."""
    body = _labels(labels)
    for ts, total, counts in samples:
        span = field(11, b"\x08" + _zigzag(1) + b"\x10" + _varint(len(counts)))
        deltas = field(12, b"".join(_zigzag(int(delta)) for delta in np.diff([0, *counts])))
        head = b"\x08" + _varint(sum(counts)) + b"\x19" + struct.pack("<d", total) + b"\x30\x00"
        body += field(4, head + span + deltas + b"\x78" + _varint(ts))
    _post(url, field(1, body))


def _post(url, body):
    headers = {"Content-Encoding": "snappy", "Content-Type": "application/x-protobuf"}
    data = bytes(cramjam.snappy.compress_raw(bytes(body)))
    response = requests.post(f"{url}/api/v1/write", data=data, headers=headers, timeout=120)
    assert response.ok, response.text


def _labels(labels):
    return b"".join(field(1, field(1, k.encode()) + field(2, v.encode())) for k, v in sorted(labels.items()))


def _samples(ts, values):
    """Each is 18 bytes, since today's times in milliseconds are six-byte varints."""
    rows = np.empty((len(ts), 18), np.uint8)
    rows[:, :3], rows[:, 11] = (0x12, 16, 0x09), 0x10
    rows[:, 3:11] = np.ascontiguousarray(values).view(np.uint8).reshape(-1, 8)
    rows[:, 12:] = (ts[:, None] >> (7 * np.arange(6))) & 0x7F | np.array([0x80] * 5 + [0])
    return rows.tobytes()


def field(number, payload):
    return _varint(number << 3 | 2) + _varint(len(payload)) + payload


def _varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _zigzag(number):
    return _varint(number * 2 if number >= 0 else -number * 2 - 1)
