"""A unit's samples as one Parquet file, written and read back a part at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from types import TracebackType
from typing import BinaryIO, NamedTuple, Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gpulake.schemas.records.declaring import from_json, to_json
from gpulake.schemas.records.harvest import Harvest
from gpulake.schemas.records.run import Run
from gpulake.schemas.tables import FLEET_SAMPLES, PHASES, SAMPLES
from gpulake.schemas.tables.columns import TIME, repeated_text, text_codes
from gpulake.schemas.telemetry.series import FLAGS, Block, Entity, Mask, Series
from gpulake.tasks.lake.parquet import open_writer

_RECORD = "gpulake.record"
_GROUP_ROWS = 250_000


R = TypeVar("R", Run, Harvest)


class Part(NamedTuple):
    source: str
    query: str
    block: Block


class SamplesWriter:
    """The file appears under its name only when sealed. With a `run` it is `samples`, else `fleet_samples`."""

    def __init__(self, path: Path, run: Run | None = None) -> None:
        self._path, self._run = path, run
        self._partial = path.with_suffix(".partial")
        self._table = SAMPLES if run else FLEET_SAMPLES
        self._writer: pq.ParquetWriter | None = None
        self._waiting: list[Part] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._writer:
            self._writer.close()
        self._partial.unlink(missing_ok=True)

    def write(self, source: str, query: str, block: Block) -> None:
        """Take a validated block."""
        if len(block):
            self._waiting.append(Part(source, query, block))
        if sum(len(part.block) for part in self._waiting) >= _GROUP_ROWS:
            self._write_group()

    def seal(self, record: Run | Harvest) -> None:
        writer = self._writer
        if self._waiting or writer is None:  # A file with no rows needs its schema too.
            writer = self._write_group()
        writer.add_key_value_metadata({_RECORD: to_json(record).decode()})
        writer.close()
        self._partial.replace(self._path)

    def _write_group(self) -> pq.ParquetWriter:
        data = self._table.checked(pa.table(_columns(self._waiting, self._run)).select(self._table.schema.names))
        self._waiting = []
        self._writer = self._writer or open_writer(self._partial, data.schema)
        self._writer.write_table(data)
        return self._writer


def read_record(path: Path | BinaryIO, kind: type[R]) -> R:
    """What the file was sealed with."""
    return from_json(kind, pq.read_metadata(path).metadata[_RECORD.encode()])


def is_sealed(path: Path) -> bool:
    """Whether it is whole Parquet, with a record."""
    try:
        return _RECORD.encode() in (pq.read_metadata(path).metadata or {})
    except (pa.ArrowException, OSError):
        return False


def first_samples(path: Path) -> tuple[str, Block]:
    """A query, and some of its samples, without reading the whole file. Flagged values are NaN."""
    for _, query, block in read_parts(path):
        return query, replace(block, flags=np.isnan(block.values).view(np.int8))
    return "", Block.merge([])


def read_parts(path: Path | BinaryIO) -> Iterator[Part]:
    """The samples as they were written, a row group at a time. A series can be in many parts, and a flagged value
    is NaN."""
    file = pq.ParquetFile(path, read_dictionary=["source", "query", "metric", "labels", *Entity._fields])
    columns = ["ts", "source", "query", "metric", "labels", "series_id", "value", *Entity._fields]
    for index in range(file.num_row_groups):
        yield from _parts_of(file.read_row_group(index, columns))


def _columns(parts: Sequence[Part], run: Run | None) -> dict[str, pa.Array]:
    blocks = [part.block for part in parts]
    series = [series for block in blocks for series in block.series]
    counts = np.concatenate([np.empty(0, np.int64), *(block.counts for block in blocks)])
    sizes = np.array([len(block) for block in blocks], np.int64)
    ts = np.concatenate([np.empty(0, np.int64), *(block.ts for block in blocks)])
    values = np.concatenate([np.empty(0), *(block.values for block in blocks)])
    columns = {
        "ts": pa.array(ts, TIME),
        "source": repeated_text([part.source for part in parts], sizes),
        "query": repeated_text([part.query for part in parts], sizes),
        "metric": repeated_text([member.metric for member in series], counts),
        "labels": repeated_text([member.labels for member in series], counts),
        "series_id": pa.array(np.repeat(np.array([member.series_id for member in series], np.int64), counts)),
    }
    for index, name in enumerate(Entity._fields):
        columns[name] = repeated_text([member.entity[index] for member in series], counts)
    if any(block.flags is not None for block in blocks):
        flags = np.concatenate([np.zeros(len(b), np.int8) if b.flags is None else b.flags for b in blocks])
        columns["value"] = pa.array(values, mask=flags > 0)
        columns["flag"] = text_codes(flags - 1, FLAGS)
        columns["raw_value"] = _raw_values(blocks, flags > 0)
    else:
        columns["value"] = pa.array(values)
        columns["flag"] = columns["raw_value"] = repeated_text([None], np.array([len(ts)]))
    if run:
        window = run.window
        edges = [min(run.started_at, window.start), window.start, window.end]
        columns["phase"] = text_codes(np.searchsorted(edges, ts, side="right"), PHASES)
        columns["run_id"] = repeated_text([run.run_id], np.array([len(ts)]))
    return columns


def _raw_values(blocks: Sequence[Block], flagged: Mask) -> pa.Array:
    texts: dict[str, int] = {}
    of_blocks = []
    for block in blocks:
        if block.flags is None:
            continue
        rows = np.flatnonzero(block.flags)
        values, which = np.unique(block.values[rows], return_inverse=True)
        codes = np.array([texts.setdefault(_as_exposed(value), len(texts)) for value in values], np.int32)[which]
        if block.texts is not None:
            for place, text in enumerate(block.texts[rows]):
                codes[place] = codes[place] if text is None else texts.setdefault(text, len(texts))
        of_blocks.append(codes)
    every = np.full(len(flagged), -1, np.int32)
    every[flagged] = np.concatenate(of_blocks)
    return text_codes(every, list(texts))


def _as_exposed(value: float) -> str:
    """As Prometheus's API writes it."""
    text = np.format_float_positional(value, trim="-")
    return {"nan": "NaN", "inf": "+Inf", "-inf": "-Inf"}.get(text, text)


def _parts_of(data: pa.Table) -> Iterator[Part]:
    if not data.num_rows:
        return
    data = data.combine_chunks()
    origin = data["source"].chunk(0).indices.to_numpy().astype(np.int64) << 32
    origin |= data["query"].chunk(0).indices.to_numpy()
    edges = [0, *(np.flatnonzero(np.diff(origin)) + 1), len(origin)]
    for start, end in pairwise(edges):
        rows = data.slice(start, end - start)
        ids = rows["series_id"].to_numpy()
        firsts = np.flatnonzero(np.concatenate(([True], ids[1:] != ids[:-1])))
        heads = rows.drop_columns(["ts", "value"]).take(firsts).to_pylist()
        series = [
            Series(head["metric"], head["labels"], head["series_id"], Entity(*map(head.get, Entity._fields)))
            for head in heads
        ]
        ts = rows["ts"].cast(pa.int64()).to_numpy()
        block = Block(series, np.append(firsts, len(ids)), ts, rows["value"].to_numpy())
        yield Part(heads[0]["source"], heads[0]["query"], block)
