"""Native histograms, through remote write."""

import struct

import numpy as np

from gpulake.demo.remote_write import encode_labels, field, post, varint


def write_native_histograms(url, labels, samples):
    """`samples` holds (time, sum, counts of the buckets (1, 2], (2, 4] and so on)."""
    body = encode_labels(labels)
    for ts, total, counts in samples:
        span = field(11, b"\x08" + _zigzag(1) + b"\x10" + varint(len(counts)))
        deltas = field(12, b"".join(_zigzag(int(delta)) for delta in np.diff([0, *counts])))
        head = b"\x08" + varint(sum(counts)) + b"\x19" + struct.pack("<d", total) + b"\x30\x00"
        body += field(4, head + span + deltas + b"\x78" + varint(ts))
    post(url, field(1, body))


def _zigzag(number):
    return varint(number * 2 if number >= 0 else -number * 2 - 1)
