"""From a matrix answer's bytes to blocks, as they arrive, with no Python object a sample."""

import functools
import re
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec
import numpy as np
import pyarrow as pa

from gpulake.schemas.telemetry.catalogue import Catalogue
from gpulake.schemas.telemetry.entities import disown_exporters, identify
from gpulake.schemas.telemetry.series import Block, Floats, Integers, Series, decode_labels
from gpulake.tasks.prometheus.errors import PartialAnswerError, PassingError, QueryError

BATCH_BYTES = 2 << 20
_REMEMBERED_SERIES = 50_000

# Quotes inside a JSON string are escaped, and a label's value is never an object, so no label can look like this.
_SERIES_START = re.compile(rb'\{\s*"metric"\s*:\s*\{')

# PromQL's own remarks, such as on a metric's name, and the count of those past the tenth. No data is missing.
_HARMLESS_WARNING = re.compile(r"PromQL |\d+ more (warning |info )?annotations omitted")

_WHITESPACE = b" \t\r\n"


class NativeHistogram(msgspec.Struct):
    count: str
    sum: str
    buckets: list[tuple[int, str, str, str]] | None = None
    """Which ends are open, the lower bound, the upper bound and the count. Empty buckets are left out."""


def classic_series(
    name: str,
    labels: Mapping[str, str],
    samples: Sequence[tuple[float, NativeHistogram]],
    catalogue: Catalogue,
) -> Block:
    """Lower bounds become buckets too, so that a quantile is never spread over the empty range below one."""
    buckets = [(row, *bucket[1:]) for row, (_, sample) in enumerate(samples) for bucket in sample.buckets or []]
    bounds = sorted({bound for _, low, high, _ in buckets for bound in (low, high)} - {"-Inf"} | {"+Inf"}, key=float)
    place = {bound: index for index, bound in enumerate(bounds)}
    counts = np.zeros((len(bounds), len(samples)))
    for row, _, high, count in buckets:
        counts[place[high], row] += float(count)
    totals = [float(sample.count) for _, sample in samples]
    values = np.vstack([counts.cumsum(axis=0)[:-1], totals, totals, [float(sample.sum) for _, sample in samples]])
    series = [identify(f"{name}_bucket", {**labels, "le": bound}, catalogue) for bound in bounds]
    series += [identify(f"{name}_{suffix}", labels, catalogue) for suffix in ("count", "sum")]
    ts = np.array([round(at * 1000) for at, _ in samples], np.int64)
    return Block(series, np.arange(len(series) + 1) * len(ts), np.tile(ts, len(series)), values.ravel())


class _Result(msgspec.Struct, gc=False):
    metric: msgspec.Raw
    values: msgspec.Raw = msgspec.Raw()
    histograms: list[tuple[float, NativeHistogram]] = []


class _Data(msgspec.Struct):
    resultType: str
    result: list[_Result] | None = None


class _Answer(msgspec.Struct):
    status: str
    data: _Data | None = None
    error: str = ""
    warnings: list[str] | None = None
    isPartial: bool = False


class Decoder:
    def __init__(self, catalogue: Catalogue, replica_label: str | None = None) -> None:
        self._catalogue, self._replica_label = catalogue, replica_label
        self._series = functools.lru_cache(_REMEMBERED_SERIES)(self._identify)
        self._identifying = threading.Lock()
        # Freeing one large block makes glibc keep such blocks for reuse, instead of having the kernel zero
        # fresh pages for every batch.
        np.empty(30 << 20, np.uint8)

    def decode(self, chunks: Iterable[bytes], unnamed: str) -> Iterator[Block]:
        """Whole series, a few megabytes at a time. Series without a name are called `unnamed`.

        Whether the answer was complete is known only at its end, so an error can follow blocks.
        """
        head, waiting, size = b"", list[bytes](), 0
        try:
            for chunk in chunks:
                waiting.append(chunk)
                size = size + len(chunk)
                if size < BATCH_BYTES:
                    continue
                data, size = b"".join(waiting), 0
                first, last = _SERIES_START.search(data), _last_series_start(data)
                if first and last > first.start():
                    head += data[: first.start()]
                    batch = b"".join((b"[", memoryview(data)[first.start() : data.rindex(b",", 0, last)], b"]"))
                    data = data[last:]
                    yield from self._blocks(msgspec.json.decode(batch, type=list[_Result]), unnamed)
                waiting = [data]
            answer = msgspec.json.decode(b"".join([head, *waiting] if head else waiting), type=_Answer)
            if answer.status != "success" or answer.data is None:
                raise QueryError(answer.error or "The answer holds no data")
            if answer.data.resultType != "matrix":
                raise QueryError(f"The answer is a {answer.data.resultType}, not series of samples")
            yield from self._blocks(answer.data.result or [], unnamed)
        except (msgspec.DecodeError, pa.ArrowInvalid, UnicodeDecodeError) as error:
            raise PassingError(f"The answer was cut short, or is not Prometheus's JSON ({error})") from None

        warnings = [warning for warning in answer.warnings or [] if not _HARMLESS_WARNING.match(warning)]
        if warnings or answer.isPartial:
            raise PartialAnswerError(f"The answer is partial: {'; '.join(warnings)[:400] or 'the server says so'}")

    def _blocks(self, results: Sequence[_Result], unnamed: str) -> Iterator[Block]:
        if plain := [
            result
            for result in results
            if len(result.values) > 256 or bytes(result.values).strip(b"[]nul" + _WHITESPACE)
        ]:
            with self._identifying:  # Threads meet the same new series together, and one can do for all.
                series = [self._series(bytes(result.metric), unnamed) for result in plain]
            yield Block(disown_exporters(series), *_parse_samples([memoryview(result.values) for result in plain]))
        for result in results:
            if result.histograms:
                yield classic_series(*self._labels(bytes(result.metric), unnamed), result.histograms, self._catalogue)

    def _labels(self, raw: bytes, unnamed: str) -> tuple[str, dict[str, str]]:
        labels = decode_labels(raw)
        if self._replica_label:
            labels.pop(self._replica_label, None)
        return labels.pop("__name__", unnamed), labels

    def _identify(self, raw: bytes, unnamed: str) -> Series:
        return identify(*self._labels(raw, unnamed), self._catalogue)


def _parse_samples(lists: Sequence[memoryview]) -> tuple[Integers, Integers, Floats]:
    """Offsets, times and values from lists such as `[[17.5,"3"],[18.5,"4"]]`.

    The quotes say where every number starts and ends. Arrow is shown the bytes as strings that meet at those
    places, with the punctuation as nulls, and converts them where they lie.
    """
    data = b",".join([samples[1:-1] for samples in lists])
    if any(space in data for space in _WHITESPACE):
        return _parse_samples([memoryview(bytes(samples).translate(None, _WHITESPACE)) for samples in lists])
    quotes = np.flatnonzero(np.frombuffer(data, np.uint8) == ord('"'))
    opening, closing = quotes[0::2], quotes[1::2]
    offsets = np.searchsorted(closing, np.cumsum([0, *(len(samples) - 1 for samples in lists)]))
    starts = np.append(len("["), closing[:-1] + len('"],['))
    if len(quotes) % 2 or not np.diff(offsets).all() or (starts >= opening - 1).any():  # Arrow trusts its offsets.
        raise QueryError("The answer's samples are not in Prometheus's form")
    edges = np.empty((len(opening), 4), np.int32)
    edges[:, 0], edges[:, 1], edges[:, 2], edges[:, 3] = starts, opening - len(","), opening + len('"'), closing
    every_other = b"\x55" * (len(edges) // 2 + 1)
    texts = pa.Array.from_buffers(pa.string(), edges.size - 1, list(map(pa.py_buffer, (every_other, edges, data))))
    numbers = np.frombuffer(texts.cast(pa.float64()).buffers()[1], np.float64, len(texts))
    return offsets, np.rint(numbers[0::4] * 1000).astype(np.int64), numbers[2::4].copy()


def _last_series_start(data: bytes) -> int:
    at = data.rfind(b'"metric"')
    while at > 0:
        brace = max(data.rfind(b"{", 0, at), 0)
        if _SERIES_START.match(data, brace):
            return brace
        at = data.rfind(b'"metric"', 0, at)
    return 0
