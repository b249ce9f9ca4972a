"""Native histograms, through remote write."""

import numpy as np
import proto

from gpulake.demo.remote_write import Label, post


class BucketSpan(proto.Message):
    offset = proto.Field(proto.SINT32, number=1)
    length = proto.Field(proto.UINT32, number=2)


class Histogram(proto.Message):
    count = proto.Field(proto.UINT64, number=1, optional=True)
    sum = proto.Field(proto.DOUBLE, number=3)
    zero_count = proto.Field(proto.UINT64, number=6, optional=True)
    positive_spans = proto.RepeatedField(BucketSpan, number=11)
    positive_deltas = proto.RepeatedField(proto.SINT64, number=12)
    timestamp = proto.Field(proto.INT64, number=15)


class HistogramSeries(proto.Message):
    labels = proto.RepeatedField(Label, number=1)
    histograms = proto.RepeatedField(Histogram, number=4)


class HistogramRequest(proto.Message):
    timeseries = proto.RepeatedField(HistogramSeries, number=1)


def write_native_histograms(url, labels, samples):
    """`samples` holds (time, sum, counts of the buckets (1, 2], (2, 4] and so on)."""
    histograms = [
        Histogram(
            count=sum(counts),
            sum=total,
            zero_count=0,
            positive_spans=[BucketSpan(offset=1, length=len(counts))],
            positive_deltas=np.diff([0, *counts]).tolist(),
            timestamp=ts,
        )
        for ts, total, counts in samples
    ]
    series = HistogramSeries(
        labels=[Label(name=name, value=text) for name, text in sorted(labels.items())], histograms=histograms
    )
    post(url, HistogramRequest.serialize(HistogramRequest(timeseries=[series])))
