"""Every other table of a run, derived from its samples file alone."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from gpulake.base.text import compact_json
from gpulake.base.times import Window
from gpulake.schemas.records.run import Result, Run, stored_params
from gpulake.schemas.tables import DEVICES, RESULTS, RUNS, SOURCES, SUMMARIES
from gpulake.tasks.engine import task
from gpulake.tasks.lake.publish import Derived
from gpulake.tasks.lake.samples_file import read_record
from gpulake.tasks.summarize.callouts import call_out
from gpulake.tasks.summarize.compute_figures import container_figures, process_figures
from gpulake.tasks.summarize.devices import find_devices
from gpulake.tasks.summarize.figures import figure
from gpulake.tasks.summarize.gpu_figures import gpu_energy_figures, gpu_memory_figures
from gpulake.tasks.summarize.readings import Reading, read_run
from gpulake.tasks.summarize.summaries import Summary, count_once, summarize_batch

# What figures and callouts read. The samples of other series are let go once they are summarized.
_NEEDED = ("gpu_", "cpu_used_cores", "memory_used_bytes", "memory_peak_bytes", "output_tokens")
_SHORTEST_COARSE_SECONDS = 50  # Below this, times in whole seconds can be 2% out.


@task
def summarize_run(samples: Path) -> Derived:
    run = Run.model_validate_json(read_record(samples))
    found: list[Summary] = []
    readings: list[Reading] = []
    for batch in read_run(samples, run):
        found += summarize_batch(batch, run)
        readings += [one for one in batch if one.metric.signal.startswith(_NEEDED)]
    summaries = count_once(found)
    run.devices = find_devices(run, readings)
    figures = list(_figures(run, readings, summaries))

    def with_id(rows: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
        return [row | {"run_id": run.run_id} for row in rows]

    row = run.model_dump(include=set(RUNS.schema.names)) | {
        "quality": run.quality,
        "ended_at": run.lifetime.end,
        "window_start": run.window.start,
        "window_end": run.window.end,
        "params": stored_params(run.params),
        "tags": compact_json(run.tags),
        "hardware": run.hardware,
        "resources": run.resources and compact_json(run.resources.model_dump(exclude_defaults=True)),
        "notes": compact_json(run.notes + call_out(run, readings, summaries, figures)),
    }
    tables = {
        SUMMARIES: SUMMARIES.build(with_id(one.row() for one in summaries)),
        RESULTS: RESULTS.build(with_id(one.model_dump() for one in (*run.results, *figures))),
        SOURCES: SOURCES.build(with_id(one.model_dump(exclude={"optional"}) for one in run.sources)),
        DEVICES: DEVICES.build(with_id(one.model_dump() for one in run.devices)),
    }
    return Derived(row, tables)


def _figures(run: Run, readings: Sequence[Reading], summaries: Sequence[Summary]) -> Iterator[Result]:
    """A figure that was not measured is absent."""
    if not run.window.seconds:
        return
    is_coarse = run.window_from != "tool" and run.resolution > 1 and run.window.seconds < _SHORTEST_COARSE_SECONDS
    method = f"window from {run.window_from}"
    yield figure("duration_seconds", run.window.seconds, "seconds", None, method, "coarse_times" if is_coarse else None)
    yield from (used := list(_use(run, readings, summaries)))
    yield from _startup_peaks(run, readings, used)
    yield from gpu_energy_figures(run, readings, summaries)


def _use(run: Run, readings: Sequence[Reading], summaries: Sequence[Summary]) -> Iterator[Result]:
    if run.subject == "target":
        yield from container_figures(run, readings, summaries)
    elif run.subject != "unknown":
        yield from process_figures(run, readings)
    yield from gpu_memory_figures(run, readings)


def _startup_peaks(run: Run, readings: Sequence[Reading], measured: Sequence[Result]) -> Iterator[Result]:
    """Loading and warming up can take more memory than the measured phase, and a size must hold that too."""
    sampled = [int(one.ts[0]) for one in readings if one.source == "host" and len(one.ts) and run.subject == "server"]
    if (life := Window(min([run.started_at, *sampled]), run.lifetime.end)) == run.window:
        return
    peaks = {one.metric: one.value for one in measured if one.metric.endswith("_peak_bytes")}
    for one in _use(run.model_copy(update={"measured": life}), readings, []):
        if one.value and one.value > (peaks.get(one.metric) or math.inf):
            method = f"{one.method}, outside the measured phase"
            yield figure(one.metric.replace("_peak", "_startup_peak"), one.value, "bytes", one.scope, method)
