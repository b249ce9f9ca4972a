"""Every other table of a run, derived from its samples file alone."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from gpulake.base.times import Window
from gpulake.schemas.records.commits import RunRow
from gpulake.schemas.records.declaring import record_from
from gpulake.schemas.records.measurements import Result
from gpulake.schemas.records.run import Run, stored_params
from gpulake.schemas.tables import DEVICES, RESULTS, SOURCES, SUMMARIES
from gpulake.schemas.tables.columns import Table
from gpulake.tasks.lake.publish import Derived
from gpulake.tasks.lake.samples_file import read_record
from gpulake.tasks.summarize.callouts import Callout, call_out
from gpulake.tasks.summarize.compute_figures import container_figures, process_figures
from gpulake.tasks.summarize.cost import MACHINE_SIZES, cost_figures
from gpulake.tasks.summarize.devices import find_devices
from gpulake.tasks.summarize.gpu_energy import gpu_energy_figures, pcie_figures
from gpulake.tasks.summarize.gpu_memory import gpu_memory_figures, neighbour_figures
from gpulake.tasks.summarize.gpu_work import flops_figure
from gpulake.tasks.summarize.readings import UNFOLLOWED, Reading, figure, read_run
from gpulake.tasks.summarize.step_costs import step_cost_figures
from gpulake.tasks.summarize.summaries import Summary, count_once, summarize_all

# What figures and callouts read.
_NEEDED = (
    "gpu_",
    "cpu_used_cores",
    "memory_used_bytes",
    "memory_peak_bytes",
    "output_tokens",
    "step_count",
    "container_count",
    UNFOLLOWED,
    *MACHINE_SIZES,
)
_SHORTEST_COARSE_SECONDS = 50  # Below this, times in whole seconds can be 2% out.


def summarize_run(samples: Path) -> Derived[RunRow]:
    run = read_record(samples, Run)
    with read_run(samples, run) as every_reading:
        summaries = count_once(summarize_all(every_reading, run))
        readings = [reading for reading in every_reading if reading.metric.signal.startswith(_NEEDED)]
        run = replace(run, devices=find_devices(run, readings))
        figures = list(_figures(run, readings, summaries))
        callouts = call_out(run, readings, summaries, figures)
    tables: dict[Table, pa.Table] = {
        SUMMARIES: SUMMARIES.from_records((summary.row() for summary in summaries), run_id=run.run_id),
        RESULTS: RESULTS.from_records([*run.results, *figures], run_id=run.run_id),
        SOURCES: SOURCES.from_records(run.sources, run_id=run.run_id),
        DEVICES: DEVICES.from_records(run.devices, run_id=run.run_id),
    }
    return Derived(_row(run, callouts), tables)


def _row(run: Run, callouts: Sequence[Callout]) -> RunRow:
    return record_from(
        RunRow,
        run,
        ended_at=run.lifetime.end,
        window_start=run.window.start,
        window_end=run.window.end,
        params=stored_params(run.params),
        notes=[*run.notes, *(callout.text for callout in callouts)],
        accepted=run.accepted or None,
        nodes=_nodes_of(run) or None,
        is_throttled=any(callout.is_throttling for callout in callouts),
        is_stalled=any(callout.is_stall for callout in callouts),
    )


def _nodes_of(run: Run) -> Sequence[str]:
    if run.slurm:
        return run.slurm.nodes
    return sorted(run.selection.nodes) if run.job and run.selection else ()


def _figures(run: Run, readings: Sequence[Reading], summaries: Sequence[Summary]) -> Iterator[Result]:
    """A figure that was not measured is absent."""
    if not run.window.seconds:
        return
    is_coarse = run.window_from != "tool" and run.resolution > 1 and run.window.seconds < _SHORTEST_COARSE_SECONDS
    method = f"window from {run.window_from}"
    yield figure("duration_seconds", run.window.seconds, "seconds", None, method, "coarse_times" if is_coarse else None)
    used = list(_use(run, readings, summaries))
    yield from used
    yield from _startup_peaks(run, readings, used)
    yield from neighbour_figures(run, readings)
    yield from gpu_energy_figures(run, readings, summaries)
    yield from flops_figure(run, readings)
    yield from pcie_figures(run, summaries)
    costs = list(cost_figures(run, readings))
    yield from costs
    yield from step_cost_figures(run, readings, costs)


def _use(run: Run, readings: Sequence[Reading], summaries: Sequence[Summary]) -> Iterator[Result]:
    if run.subject == "target":
        yield from container_figures(run, readings, summaries)
    elif run.subject != "unknown":
        yield from process_figures(run, readings)
    yield from gpu_memory_figures(run, readings)


def _startup_peaks(run: Run, readings: Sequence[Reading], measured: Sequence[Result]) -> Iterator[Result]:
    """Loading and warming up can take more memory than the measured phase, and a size must hold that too."""
    sampled = [
        int(reading.ts[0])
        for reading in readings
        if reading.source == "host" and len(reading.ts) and run.subject == "server" and run.is_first_of_launch
    ]
    life = Window(min([run.started_at, *sampled]), run.lifetime.end)
    if life == run.window:
        return
    peaks = {result.metric: result.value for result in measured if result.metric.endswith("_peak_bytes")}
    for peak in _use(replace(run, measured=life), readings, []):
        if peak.value and peak.value > (peaks.get(peak.metric) or math.inf):
            method = f"{peak.method}, outside the measured phase"
            yield figure(peak.metric.replace("_peak", "_startup_peak"), peak.value, "bytes", peak.scope, method)
