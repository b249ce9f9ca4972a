"""Time series in memory: an object a series, and arrays for the samples."""

import hashlib
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from gpulake.base.times import Window

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

# The rules that a sample can fail. A block holds a sample's place in this tuple, plus one; zero is valid.
FLAGS = ("not_a_number", "not_finite", "sentinel", "out_of_range", "not_for_mig", "duplicate")

# Samples further apart than this many usual spacings have a gap between them. It bridges one missed
# scrape, and the uneven times that cAdvisor gives its own samples.
GAP_SPACINGS = 2.5

# Made once, since setting them up takes as long as one series' labels do.
_encode_labels = msgspec.json.Encoder(order="sorted").encode
decode_labels = msgspec.json.Decoder(dict[str, str]).decode


class Entity(NamedTuple):
    """Whose series it is."""

    node: str | None = None
    gpu_uuid: str | None = None
    gpu_instance: str | None = None
    namespace: str | None = None
    pod: str | None = None
    container: str | None = None

    def without_workload(self) -> "Entity":
        return self._replace(namespace=None, pod=None, container=None)


@dataclass(frozen=True, slots=True)
class Series:
    metric: str
    labels: str
    series_id: int
    entity: Entity

    @classmethod
    def of(cls, metric: str, labels: Mapping[str, str], entity: Entity) -> "Series":
        text = _encode_labels(labels)
        digest = hashlib.blake2b(metric.encode() + b"\0" + text, digest_size=8).digest()
        return cls(metric, sys.intern(text.decode()), int.from_bytes(digest, "big", signed=True), entity)

    def label_map(self) -> dict[str, str]:
        return decode_labels(self.labels)


@dataclass(frozen=True)
class Block:
    """Samples of several series, end to end: series `i` has the rows from `offsets[i]` to `offsets[i + 1]`.

    No series is empty, and each is in time order.
    """

    series: Sequence[Series]
    offsets: Integers
    ts: Integers
    values: Floats
    texts: NDArray[np.object_] | None = None
    """What arrived, for values that a float cannot hold."""
    flags: NDArray[np.int8] | None = None

    @classmethod
    def from_rows(
        cls,
        series: Sequence[Series],
        owner: NDArray[np.integer[Any]],
        ts: Integers,
        values: Floats,
        texts: NDArray[np.object_] | None = None,
    ) -> "Block":
        """Sort loose rows, of which `owner` indexes `series`. Equal series become one."""
        unique = sorted({member.series_id: member for member in series}.values(), key=lambda s: (s.metric, s.labels))
        place = {member.series_id: index for index, member in enumerate(unique)}
        rank = np.array([place[member.series_id] for member in series], np.int64)[owner]
        order = np.lexsort((ts, rank))
        counts = np.bincount(rank, minlength=len(unique))
        return cls(
            [member for member, count in zip(unique, counts, strict=True) if count],
            _offsets(counts[counts > 0]),
            ts[order],
            values[order],
            None if texts is None else texts[order],
        )

    @classmethod
    def merge(cls, blocks: Sequence["Block"]) -> "Block":
        """One block from several that have not been validated yet."""
        series = [member for block in blocks for member in block.series]
        counts = np.concatenate([np.empty(0, np.int64), *(block.counts for block in blocks)])
        return cls.from_rows(
            series,
            np.repeat(np.arange(len(series)), counts),
            np.concatenate([np.empty(0, np.int64), *(block.ts for block in blocks)]),
            np.concatenate([np.empty(0), *(block.values for block in blocks)]),
        )

    def __len__(self) -> int:
        return len(self.ts)

    def __iter__(self) -> Iterator[tuple[Series, Integers, Floats]]:
        for series, start, end in zip(self.series, self.offsets[:-1], self.offsets[1:], strict=True):
            yield series, self.ts[start:end], self.values[start:end]

    @property
    def counts(self) -> Integers:
        return np.diff(self.offsets)

    @property
    def flagged(self) -> int:
        return 0 if self.flags is None else int(np.count_nonzero(self.flags))

    def per_row(self, per_series: Any) -> NDArray[Any]:
        return np.repeat(per_series, self.counts)

    def continues(self) -> Mask:
        """For each row but the last, whether the next row is of the same series."""
        same = np.ones(max(len(self) - 1, 0), bool)
        same[self.offsets[1:-1] - 1] = False
        return same

    def where(self, keep: Mask) -> "Block":
        if keep.all():
            return self
        dropped = np.flatnonzero(~keep)
        counts = self.counts - np.diff(np.searchsorted(dropped, self.offsets))
        return Block(
            [series for series, count in zip(self.series, counts.tolist(), strict=True) if count],
            _offsets(counts[counts > 0]),
            self.ts[keep],
            self.values[keep],
            None if self.texts is None else self.texts[keep],
            None if self.flags is None else self.flags[keep],
        )

    def only(self, wanted: Sequence[bool]) -> "Block":
        """The series for which `wanted` is true."""
        return self if all(wanted) else self.where(self.per_row(np.array(wanted, bool)))

    def by_metric(self, name_of: Callable[[Series], str]) -> Iterator[tuple[str, "Block"]]:
        """The valid samples, a metric at a time."""
        block, places = self.valid(), defaultdict(list)
        for index, series in enumerate(block.series):
            places[name_of(series)].append(index)
        if len(places) == 1:
            yield next(iter(places)), block
            return
        for metric, chosen in places.items():
            counts = block.counts[chosen]
            offsets = _offsets(counts)
            rows = np.repeat(block.offsets[chosen] - offsets[:-1], counts) + np.arange(offsets[-1])
            yield metric, Block([block.series[index] for index in chosen], offsets, block.ts[rows], block.values[rows])

    def within(self, window: Window) -> "Block":
        return self.where((self.ts >= window.start) & (self.ts < window.end))

    def around(self, window: Window, neighbours: int) -> "Block":
        """The samples in the window, and the nearest few on each side of it."""
        return self.where(self.near(window, neighbours)) if len(self) else self

    def near(self, window: Window, neighbours: int) -> Mask:
        starts = self.offsets[:-1]
        first = starts + np.add.reduceat(self.ts < window.start, starts, dtype=np.int64) - neighbours
        last = starts + np.add.reduceat(self.ts < window.end, starts, dtype=np.int64) + neighbours
        rows = np.arange(len(self))
        is_near: Mask = (rows >= self.per_row(first)) & (rows < self.per_row(last))
        return is_near

    def valid(self) -> "Block":
        return self if self.flags is None else replace(self.where(self.flags == 0), flags=None, texts=None)


def usual_spacing(ts: Integers) -> float:
    """The lower median of the times between samples; infinite for a lone sample."""
    steps = np.diff(np.unique(ts))
    return float(np.sort(steps)[(len(steps) - 1) // 2]) if len(steps) else np.inf


def covered(ts: Integers, window: Window, spacing: float) -> float:
    """The share of the window that lies between samples with no gap between them."""
    if window.end <= window.start:
        return float(len(ts) > 0)
    inside = np.diff(np.clip(ts, window.start, window.end))
    return float(inside[np.diff(ts) <= GAP_SPACINGS * spacing].sum() / (window.end - window.start))


class Coverage:
    """The share of a window that any of several series covers, to a thousandth. Pods come and go, so no one
    series need cover it all."""

    def __init__(self, window: Window) -> None:
        self._moments = np.linspace(window.start, window.end, 2001)[1::2]
        self._covered = np.zeros(len(self._moments), bool)

    def add(self, ts: Integers) -> None:
        if len(ts) > 1 and not self._covered.all():
            joined = np.concatenate(([False], np.diff(ts) <= GAP_SPACINGS * usual_spacing(ts), [False]))
            self._covered |= joined[np.searchsorted(ts, self._moments)]

    @property
    def share(self) -> float:
        return float(self._covered.mean())


def _offsets(counts: Integers) -> Integers:
    return np.concatenate(([0], np.cumsum(counts))).astype(np.int64)
