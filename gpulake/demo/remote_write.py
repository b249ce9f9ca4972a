"""Putting past samples into a Prometheus or VictoriaMetrics, through remote write."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import proto
import pyarrow as pa
from numpy.typing import ArrayLike

from gpulake.base.errors import GpulakeError
from gpulake.base.http import session_for
from gpulake.base.times import MINUTE
from gpulake.schemas.telemetry.series import Floats, Integers

PastSeries = tuple[Mapping[str, str], ArrayLike, ArrayLike]
"""Labels, times and values."""

_AT_A_TIME = 30 * MINUTE
_MOST_SAMPLES = 200_000


# The messages of remote write 1.0, as far as they are needed.
class Label(proto.Message):
    name = proto.Field(proto.STRING, number=1)
    value = proto.Field(proto.STRING, number=2)


class TimedValue(proto.Message):
    value = proto.Field(proto.DOUBLE, number=1)
    timestamp = proto.Field(proto.INT64, number=2)


class TimeSeries(proto.Message):
    labels = proto.RepeatedField(Label, number=1)
    samples = proto.RepeatedField(TimedValue, number=2)


class WriteRequest(proto.Message):
    timeseries = proto.RepeatedField(TimeSeries, number=1)


def write(url: str, series: Iterable[PastSeries]) -> None:
    """Prometheus wants samples in time order, a little at a time."""
    arrays = [(labels, np.asarray(ts, np.int64), np.asarray(values, float)) for labels, ts, values in series]
    first = min(ts[0] for _, ts, _ in arrays if len(ts))
    last = max(ts[-1] for _, ts, _ in arrays if len(ts))
    new_request = WriteRequest.pb()  # protobuf's own class, which takes samples far faster
    for start in range(first, last + 1, _AT_A_TIME):
        request, sample_count = new_request(), 0
        for labels, ts, values in arrays:
            low, high = ts.searchsorted([start, start + _AT_A_TIME])
            if high > low:
                _add_series(request, labels, ts[low:high], values[low:high])
                sample_count += high - low
            if sample_count > _MOST_SAMPLES:
                post(url, request.SerializeToString())
                request, sample_count = new_request(), 0
        post(url, request.SerializeToString())


def post(url: str, body: bytes) -> None:
    headers = {"Content-Encoding": "snappy", "Content-Type": "application/x-protobuf"}
    data = pa.compress(body, "snappy", asbytes=True)
    with session_for(url) as session:
        response = session.post(f"{url}/api/v1/write", data=data, headers=headers, timeout=120)
    if not response.ok:
        raise GpulakeError(f"{url} did not take the samples: {response.text}")


def _add_series(request: Any, labels: Mapping[str, str], ts: Integers, values: Floats) -> None:
    series = request.timeseries.add()
    for name, text in sorted(labels.items()):
        series.labels.add(name=name, value=text)
    for at, value in zip(ts.tolist(), values.tolist(), strict=True):
        series.samples.add(timestamp=at, value=value)
