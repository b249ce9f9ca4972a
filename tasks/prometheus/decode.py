"""From a matrix answer's bytes to blocks, as they arrive, with no Python object a sample."""

import functools
import re
import threading
from collections.abc import Iterable, Iterator, Sequence

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.csv

from gpulake.schemas.catalogue import Catalogue
from gpulake.schemas.entities import disown_exporters, identify
from gpulake.schemas.series import Block, Series
from gpulake.tasks.prometheus.errors import PartialAnswerError, PassingError, PrometheusError
from gpulake.tasks.prometheus.histograms import NativeHistogram, classic_series

BATCH_BYTES = 4 << 20
_REMEMBERED_SERIES = 50_000

# Quotes inside a JSON string are escaped, and a label's value is never an object, so no label can look like this.
_SERIES_START = re.compile(rb'\{\s*"metric"\s*:\s*\{')

# `1,[[17.5,"3"],[18.5,"4"]]` becomes the CSV rows `1,17.5,3` and `,18.5,4`. The 1 marks a series' first row.
_TO_CSV = (bytes.maketrans(b"]", b"\n"), b'[" \t\r\n')
_COLUMNS = {"first": pa.bool_(), "seconds": pa.float64(), "value": pa.float64()}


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
                if (size := size + len(chunk)) < BATCH_BYTES:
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
                raise PrometheusError(answer.error or "The answer holds no data")
            if answer.data.resultType != "matrix":
                raise PrometheusError(f"The answer is a {answer.data.resultType}, not series of samples")
            yield from self._blocks(answer.data.result or [], unnamed)
        except (msgspec.DecodeError, pa.ArrowInvalid, UnicodeDecodeError) as error:
            raise PassingError(f"The answer was cut short, or is not Prometheus's JSON ({error})") from None
        # PromQL's own remarks, such as on a metric's name, say nothing about missing data.
        warnings = [warning for warning in answer.warnings or [] if not warning.startswith("PromQL ")]
        if warnings or answer.isPartial:
            raise PartialAnswerError(f"The answer is partial: {'; '.join(warnings)[:400] or 'the server says so'}")

    def _blocks(self, results: Sequence[_Result], unnamed: str) -> Iterator[Block]:
        if plain := [one for one in results if len(one.values) > 256 or b'"' in bytes(one.values)]:
            rows = b"1,".join([b"", *(one.values for one in plain)]).translate(*_TO_CSV)
            table = pyarrow.csv.read_csv(
                pa.BufferReader(rows),
                pyarrow.csv.ReadOptions(column_names=list(_COLUMNS), use_threads=False, block_size=len(rows) + 1),
                pyarrow.csv.ParseOptions(quote_char=False),
                pyarrow.csv.ConvertOptions(column_types=_COLUMNS, null_values=[""]),
            ).combine_chunks()
            starts = np.flatnonzero(table["first"].is_valid().to_numpy())
            with self._identifying:  # Threads meet the same new series together, and one can do for all.
                series = [self._series(bytes(one.metric), unnamed) for one in plain]
            yield Block(
                disown_exporters(series),
                np.append(starts, table.num_rows),
                np.rint(table["seconds"].to_numpy() * 1000).astype(np.int64),
                table["value"].to_numpy(),
            )
        for one in results:
            if one.histograms:
                yield classic_series(*self._labels(bytes(one.metric), unnamed), one.histograms, self._catalogue)

    def _labels(self, raw: bytes, unnamed: str) -> tuple[str, dict[str, str]]:
        labels = msgspec.json.decode(raw, type=dict[str, str])
        if self._replica_label:
            labels.pop(self._replica_label, None)
        return labels.pop("__name__", unnamed), labels

    def _identify(self, raw: bytes, unnamed: str) -> Series:
        return identify(*self._labels(raw, unnamed), self._catalogue)


def _last_series_start(data: bytes) -> int:
    at = len(data)
    while (at := data.rfind(b'"metric"', 0, at)) > 0:
        if _SERIES_START.match(data, brace := max(data.rfind(b"{", 0, at), 0)):
            return brace
    return 0
