"""A unit's samples, a whole series at a time, in memory that does not grow with the unit's length.

A run's samples are written as time passes, so each series is spread over the whole file. They are copied once into a
scratch file, from which any series can be had by itself.
"""

import itertools
import tempfile
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gpulake.schemas.telemetry.series import Block, Floats, Integers, Series
from gpulake.tasks.lake.samples_file import read_parts

_SAMPLE = np.dtype([("ts", "<i8"), ("value", "<f8")])
_IN_MEMORY_BYTES = 16 << 20


@dataclass(frozen=True, eq=False)
class StoredSeries:
    source: str
    query: str
    series: Series
    extents: "array[int]" = field(default_factory=lambda: array("q"))
    """The first row and the number of rows of each of its stretches in the scratch file, one after the other."""


class SeriesFile:
    def __init__(self, samples: Path | BinaryIO, is_wanted: Callable[[Series], bool] = lambda _: True) -> None:
        """The scratch file goes beside the samples, since the temporary folder may be in memory."""
        folder = str(samples.parent) if isinstance(samples, Path) else None
        self._scratch = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=folder)  # noqa: SIM115
        stored: dict[tuple[str, str, int], StoredSeries] = {}
        for source, query, part in read_parts(samples):
            block = part.only([is_wanted(series) for series in part.series])
            starts = (block.offsets[:-1] + self._scratch.tell() // _SAMPLE.itemsize).tolist()
            for series, start, count in zip(block.series, starts, block.counts.tolist(), strict=True):
                key = source, query, series.series_id
                if key not in stored:
                    stored[key] = StoredSeries(source, query, series)
                stored[key].extents.extend((start, count))
            rows = np.empty(len(block), _SAMPLE)
            rows["ts"], rows["value"] = block.ts, block.values
            self._scratch.write(rows.data)
        self.series = list(stored.values())
        """Once for each query that has it, in the order in which they first appear."""

    def close(self) -> None:
        self._scratch.close()

    def samples_of(self, stored: StoredSeries) -> tuple[Integers, Floats]:
        """In time order. Flagged values are NaN."""
        stretches = []
        for start, count in zip(stored.extents[0::2], stored.extents[1::2], strict=True):
            self._scratch.seek(start * _SAMPLE.itemsize)
            stretches.append(self._scratch.read(count * _SAMPLE.itemsize))
        rows = np.frombuffer(b"".join(stretches), _SAMPLE)
        order = np.argsort(rows["ts"], kind="stable")
        return rows["ts"][order], rows["value"][order]

    def blocks(self, most_rows: int) -> Iterator[tuple[str, Block]]:
        """A query, and the valid samples of some of its series, until all have come."""
        for query, of_query in itertools.groupby(self.series, lambda stored: stored.query):
            batch: list[StoredSeries] = []
            row_count = 0
            for stored in of_query:
                batch.append(stored)
                row_count += sum(stored.extents[1::2])
                if row_count >= most_rows:
                    yield query, self._block(batch)
                    batch, row_count = [], 0
            if batch:
                yield query, self._block(batch)

    def _block(self, batch: Sequence[StoredSeries]) -> Block:
        ts, values = zip(*map(self.samples_of, batch), strict=True)
        offsets = np.cumsum([0, *map(len, ts)])
        block = Block([stored.series for stored in batch], offsets, np.concatenate(ts), np.concatenate(values))
        return block.where(~np.isnan(block.values))
