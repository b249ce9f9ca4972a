"""Synthetic series, and whole runs made of them."""

import numpy as np

from gpulake.base.times import HOUR, now, to_datetime
from gpulake.schemas.records.run import Run
from gpulake.schemas.telemetry.catalogue import Catalogue
from gpulake.schemas.telemetry.entities import disown_exporters, identify
from gpulake.schemas.telemetry.series import Block
from gpulake.schemas.telemetry.validation import validate
from gpulake.tasks.lake.samples_file import SamplesWriter
from gpulake.tasks.summarize.run import summarize_run

T0 = 1_772_323_200_000  # 2026-03-01 00:00 UTC


def hours_ago(count):
    return (now() // HOUR - count) * HOUR


def iso(at):
    return to_datetime(at).isoformat()


def block(*series, catalogue=None):
    """From (metric, labels, seconds after T0, values)."""
    catalogue = catalogue or Catalogue()
    names = disown_exporters([identify(metric, labels, catalogue) for metric, labels, _, _ in series])
    ts = [T0 + np.rint(np.asarray(seconds, float) * 1000).astype(np.int64) for _, _, seconds, _ in series]
    values = [np.broadcast_to(np.asarray(one[3], float), len(times)) for one, times in zip(series, ts, strict=True)]
    owner = np.repeat(np.arange(len(series)), [len(times) for times in ts])
    return validate(Block.from_rows(names, owner, np.concatenate(ts), np.concatenate(values)), catalogue)


def a_run(seconds=100, **facts):
    defaults = {"run_id": "r", "benchmark": "b", "batch_id": "r", "cluster": "c", "status": "succeeded"}
    return Run(**defaults | {"started_at": T0, "ended_at": T0 + round(seconds * 1000)} | facts)


def derive(folder, run, **blocks):
    """The rows of each derived table, and the run's row, from a block for each source."""
    with SamplesWriter(folder / "samples.parquet", run) as writer:
        for source, samples in blocks.items():
            writer.write(source, "q", samples)
        writer.seal(run)
    derived = summarize_run(folder / "samples.parquet")
    return {table.name: rows.to_pylist() for table, rows in derived.tables.items()} | {"run": derived.commit_row}
