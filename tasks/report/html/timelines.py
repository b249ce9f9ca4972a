"""A run's GPU, host and server telemetry on one time axis."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure as Canvas

from gpulake.base.errors import StoreError
from gpulake.base.quantities import scale_for
from gpulake.base.times import SECOND, format_time
from gpulake.schemas.records.measurements import Device
from gpulake.schemas.records.run import Run
from gpulake.schemas.records.verdict import Verdict
from gpulake.schemas.tables.runs import SAMPLES
from gpulake.schemas.telemetry.series import GAP_SPACINGS, Floats, Integers
from gpulake.schemas.templates import describe_parameters
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.lake.samples_file import read_record
from gpulake.tasks.report.html.charts import BLUE, ORANGE, Chart, label
from gpulake.tasks.report.html.elements import Section
from gpulake.tasks.summarize.devices import find_devices, is_targets
from gpulake.tasks.summarize.figures import merge_copies
from gpulake.tasks.summarize.readings import Reading, read_run
from gpulake.tasks.summarize.statistics import increments

# Each panel's signals, with the word that tells them apart.
_PANELS = {
    "GPU activity": {"gpu_busy_ratio": "busy", "gpu_sm_active_ratio": "SMs"},
    "GPU memory": {"gpu_memory_used_bytes": "", "gpu_memory_used_and_reserved_bytes": ""},
    "GPU power": {"gpu_power_watts": ""},
    "SM clock": {"gpu_sm_clock_hertz": ""},
    "CPU": {"cpu_used_cores": "", "node_cpu_used_cores": "whole node"},
    "Memory": {"memory_used_bytes": ""},
    "Output": {"output_tokens": ""},
    "Requests": {"running_requests": "running", "waiting_requests": "waiting"},
    "KV cache": {"kv_cache_used_ratio": ""},
}
_PANEL_OF = {signal: panel for panel, signals in _PANELS.items() for signal in signals}
_MOST_RUNS = 6
_MOST_LINES = 8
_BUCKETS = 400


@dataclass(frozen=True)
class _Line:
    name: str
    unit: str | None
    ts: Floats
    values: Floats


def timelines_section(snapshot: Snapshot, verdicts: Sequence[Verdict], asked: Sequence[str]) -> Section | None:
    """Those asked for, then one run of each benchmark: one that regressed, or else its latest."""
    chosen: dict[str, str] = {}
    for row in sorted(verdicts, key=lambda row: (row.verdict != "regression", -row.candidate_at)):
        chosen.setdefault(row.benchmark, row.candidate_runs[-1])
    notes, charts = [], []
    for unit in dict.fromkeys(map(snapshot.find_run, [*asked, *list(chosen.values())[:_MOST_RUNS]])):
        run, panels = _read(snapshot, unit)
        if run and panels:
            name = f"{run.benchmark} {describe_parameters(run.params)}".strip()
            status = run.status.replace("_", " ")
            caption = f"{name}: run {run.run_id}, {status}, from {format_time(run.started_at)} UTC"
            charts.append(Chart(caption, partial(_draw, run, panels), (10.3, 0.8 + 1.05 * len(panels))))
        elif not run or any(name in unit for name in asked):
            notes.append(f"Run {unit.rpartition('/')[2]} has no samples to draw.")
    return Section("Timelines", "timelines", notes, charts) if charts or notes else None


def thinned(ts: Integers, values: Floats, spacing: float) -> tuple[Floats, Floats]:
    """The lowest and the highest sample of each short span, with a NaN in each gap."""
    stretch = np.append(0, np.cumsum(np.diff(ts) > GAP_SPACINGS * spacing))
    bucket = (ts - ts[0]) * _BUCKETS // (ts[-1] - ts[0] + 1) + stretch * _BUCKETS
    order = np.lexsort((values, bucket))
    edges = np.flatnonzero(np.diff(bucket))
    kept = np.unique(np.concatenate([order[[0, -1]], order[edges], order[edges + 1], [0, len(ts) - 1]]))
    gaps = np.flatnonzero(np.diff(stretch[kept])) + 1
    return np.insert(ts[kept].astype(float), gaps, np.nan), np.insert(values[kept], gaps, np.nan)


def _read(snapshot: Snapshot, unit: str) -> tuple[Run | None, dict[str, list[_Line]]]:
    """Samples that have expired or are damaged cost only their own plot."""
    with suppress(StoreError, pa.ArrowException, OSError, KeyError, TypeError):
        if file := snapshot.open(SAMPLES, unit):
            with file:
                run = read_record(file, Run)
                with read_run(file, run, _PANEL_OF) as readings:
                    return run, _panels([reading for reading in readings if len(reading.ts) > 1], run)
    return None, {}


def _panels(readings: Sequence[Reading], run: Run) -> dict[str, list[_Line]]:
    devices = [device for device in find_devices(run, readings) if device.assigned]
    lines: dict[str, dict[str, _Line]] = defaultdict(dict)
    for reading in sorted(merge_copies(readings), key=lambda reading: reading.source != "nvml"):
        owner = _gpu_name(reading, devices) if reading.series.entity.gpu_uuid else _workload_name(reading, run)
        if owner is None:
            continue
        panel = _PANEL_OF[reading.metric.signal]
        word = _PANELS[panel][reading.metric.signal]
        name = word if reading.metric.scope == "node" else f"{owner} {word}".strip()
        lines[panel].setdefault(name, _line(name, reading))
    return {panel: list(lines[panel].values()) for panel in _PANELS if lines[panel]}


def _gpu_name(reading: Reading, devices: Sequence[Device]) -> str | None:
    """None for a device that is not the run's."""
    entity, is_of_board = reading.series.entity, reading.metric.scope == "gpu"
    for device in devices:
        if device.gpu_uuid == entity.gpu_uuid and (is_of_board or device.gpu_instance == entity.gpu_instance):
            board = device.gpu_uuid[-6:] if device.gpu_index is None else device.gpu_index
            is_slice = entity.gpu_instance and not is_of_board
            return f"GPU {board}/{entity.gpu_instance}" if is_slice else f"GPU {board}"
    return None


def _workload_name(reading: Reading, run: Run) -> str | None:
    """None for a series that is not known to be the run's."""
    if reading.source == "host":
        return reading.query
    if not is_targets(reading, run):
        return None
    entity = reading.series.entity
    return "/".join(filter(None, [entity.pod, entity.container])) or reading.source


def _line(name: str, reading: Reading) -> _Line:
    ts, values, unit = reading.ts, reading.values, reading.metric.unit
    if reading.metric.kind == "counter":
        # A mark can fall a millisecond after a tick, and so short a step gives no fair rate.
        kept = np.append(True, np.diff(ts) >= min(reading.spacing / 2, np.diff(ts).max()))
        totals = np.append(0, increments(values).cumsum())[kept]
        ts, values = (ts[kept][1:] + ts[kept][:-1]) // 2, np.diff(totals) / np.diff(ts[kept]) * SECOND
        values[np.diff(reading.ts[kept]) > 2 * GAP_SPACINGS * reading.spacing] = np.nan
        unit = unit if unit == "cores" else f"{unit}_per_second"
    return _Line(name, unit, *thinned(ts, values, reading.spacing))


def _draw(run: Run, panels: Mapping[str, Sequence[_Line]], figure: Canvas) -> None:
    step, step_name = (60 * SECOND, "minutes") if run.lifetime.seconds > 600 else (SECOND, "seconds")
    start, end, finish = ((at - run.started_at) / step for at in (run.window.start, run.window.end, run.lifetime.end))
    every = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for axes, (title, lines) in zip(every, panels.items(), strict=True):
        size, unit = scale_for(max(float(np.nanmax(line.values, initial=0)) for line in lines), lines[0].unit)
        phases = [axes.axvspan(start, end, color=BLUE, alpha=0.07, linewidth=0)]
        if start > 0:
            phases.append(axes.axvspan(0, start, color=ORANGE, alpha=0.12, linewidth=0))
        for index, line in enumerate(lines):
            name = label(line.name, 26) if index < _MOST_LINES else None
            axes.plot((line.ts - run.started_at) / step, line.values / size, marker=".", markersize=2, label=name)
        axes.set_ylabel(title if unit == title.lower() else f"{title}\n({label(unit, 14)})", fontsize=8)
        axes.set_ylim(0, axes.get_ylim()[1] * 1.08)
        axes.axvline(finish, color="#5a6068", linewidth=0.6)
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), ncols=1 + (len(lines) > 4), fontsize=7)
    every[-1].set_xlabel(f"{step_name} since the command started")
    figure.legend(phases, ["measured", "warm-up"][: len(phases)], loc="outside upper left", ncols=2)
