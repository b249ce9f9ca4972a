"""Reading a run's GPU, host and server telemetry, and its requests, as what a timeline draws."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from gpulake.base.errors import StoreError
from gpulake.base.times import MINUTE, SECOND, Window
from gpulake.schemas.gpu.nvidia import NVML
from gpulake.schemas.records.measurements import Device
from gpulake.schemas.records.run import Run
from gpulake.schemas.tables import DEVICES, REQUESTS, SAMPLES, RequestRow
from gpulake.schemas.telemetry.series import GAP_SPACINGS, Floats, Integers
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.lake.samples_file import read_record
from gpulake.tasks.summarize.devices import is_targets
from gpulake.tasks.summarize.readings import Reading, merge_copies, read_run
from gpulake.tasks.summarize.statistics import increments

SHADE = "#eceef1"

_MOST_BESIDE = 0.12
"""The room for what comes before the measured phase, and for what comes after, as a share of that phase's."""

WHOLE_NODE = "whole node"

# Each panel's signals, with the word that tells them apart.
PANELS = {
    "Queue": {"running_requests": "running", "waiting_requests": "waiting"},
    "Output": {"output_tokens": ""},
    "KV cache": {"kv_cache_used_ratio": ""},
    "GPU activity": {"gpu_busy_ratio": "busy", "gpu_sm_active_ratio": "SMs"},
    "GPU memory": {"gpu_memory_used_bytes": "", "gpu_memory_used_and_reserved_bytes": ""},
    "GPU power": {"gpu_power_watts": ""},
    "SM clock": {"gpu_sm_clock_hertz": ""},
    "CPU": {"cpu_used_cores": "", "node_cpu_used_cores": ""},
    "Memory": {"memory_used_bytes": ""},
}
_PANEL_OF = {signal: panel for panel, signals in PANELS.items() for signal in signals}
_BUCKETS = 400


@dataclass(frozen=True)
class TimeAxis:
    """A place on it is 0 at the start of the measured phase, and 1 at its end."""

    whole: Window
    measured: Window

    @classmethod
    def of(cls, run: Run, first_sample: int, last_sample: int) -> Self:
        measured = Window(run.window.start, max(run.window.end, run.window.start + 1))
        start = min(first_sample, run.started_at, measured.start)
        return cls(Window(start, max(last_sample, run.lifetime.end, measured.end)), measured)

    def places_of(self, ts: ArrayLike) -> Floats:
        length = self.measured.end - self.measured.start
        before = min((self.measured.start - self.whole.start) / length, _MOST_BESIDE)
        after = min((self.whole.end - self.measured.end) / length, _MOST_BESIDE)
        corners = [self.whole.start, self.measured.start, self.measured.end, self.whole.end]
        return np.asarray(np.interp(np.asarray(ts, float), corners, [-before, 0, 1, 1 + after]))

    def apply_to(self, axes: Axes, most_ticks: int) -> None:
        step, unit = (MINUTE, "minutes") if self.measured.seconds > 600 else (SECOND, "seconds")
        length = (self.measured.end - self.measured.start) / step
        round_values = MaxNLocator(most_ticks, steps=[1, 2, 5, 10]).tick_values(0, length)
        ticks = {value / length: f"{value:g}" for value in round_values if 0 <= value <= length}
        left, right = self.places_of([self.whole.start, self.whole.end])
        if left <= -_MOST_BESIDE:
            ticks[left] = f"{(self.whole.start - self.measured.start) / step:.3g}"
        if right >= 1 + _MOST_BESIDE:
            ticks[right] = f"{(self.whole.end - self.measured.start) / step:.3g}"
        axes.set_xticks(list(ticks), list(ticks.values()))
        axes.set_xlim(left, right)
        axes.set_xlabel(f"{unit} into the measured phase")

    def shade(self, axes: Axes) -> None:
        """What is outside the measured phase."""
        left, right = self.places_of([self.whole.start, self.whole.end])
        for start, end in ((left, 0), (1, right)):
            axes.axvspan(start, end, color=SHADE, linewidth=0, zorder=0)


@dataclass(frozen=True)
class Line:
    owner: str
    """The GPU, process tree, container or node that it describes."""
    word: str
    unit: str | None
    places: Floats
    values: Floats


@dataclass(frozen=True)
class Timeline:
    run: Run
    axis: TimeAxis
    panels: Mapping[str, Sequence[Line]]
    requests: Sequence[RequestRow]
    """Those that say when they were sent, in that order."""


def read_timeline(snapshot: Snapshot, unit: str) -> Timeline | None:
    """Samples that have expired or are damaged cost only their own plot."""
    with suppress(StoreError, pa.ArrowException, OSError, KeyError, TypeError):
        if snapshot.inventory.has(SAMPLES, unit):
            with snapshot.inventory.open(SAMPLES, unit) as file:
                run = replace(read_record(file, Run), devices=snapshot.inventory.records(DEVICES, unit))
                with read_run(file, run, _PANEL_OF) as readings:
                    drawable = [reading for reading in readings if len(reading.ts) > 1]
                    return _timeline(run, drawable, _read_requests(snapshot, unit))
    return None


def thinned(ts: Integers, places: Floats, values: Floats, spacing: float) -> tuple[Floats, Floats]:
    """The places and values of the lowest and the highest sample of each short span, with a NaN in each gap."""
    stretch = np.append(0, np.cumsum(np.diff(ts) > GAP_SPACINGS * spacing))
    bucket = np.floor((places - places[0]) * _BUCKETS).astype(int) + stretch
    order = np.lexsort((values, bucket))
    edges = np.flatnonzero(np.diff(bucket))
    kept = np.unique(np.concatenate([order[[0, -1]], order[edges], order[edges + 1], [0, len(ts) - 1]]))
    gaps = np.flatnonzero(np.diff(stretch[kept])) + 1
    return np.insert(places[kept], gaps, np.nan), np.insert(values[kept], gaps, np.nan)


def _read_requests(snapshot: Snapshot, unit: str) -> list[RequestRow]:
    with suppress(StoreError):
        rows = snapshot.inventory.records(REQUESTS, unit)
        return sorted((row for row in rows if row.started_at is not None), key=lambda row: row.started_at or 0)
    return []


def _timeline(run: Run, readings: Sequence[Reading], requests: Sequence[RequestRow]) -> Timeline:
    moments = [int(at) for reading in readings for at in (reading.ts[0], reading.ts[-1])]
    moments += [request.started_at for request in requests if request.started_at is not None]
    axis = TimeAxis.of(run, min(moments, default=run.started_at), max(moments, default=run.started_at))

    devices = [device for device in run.devices if device.assigned]
    lines: dict[str, dict[tuple[str, str], Line]] = defaultdict(dict)
    for reading in sorted(merge_copies(readings), key=lambda reading: reading.source != NVML):
        owner = _gpu_name(reading, devices) if reading.series.entity.gpu_uuid else _workload_name(reading, run)
        if owner is None:
            continue
        if reading.metric.scope == "node":
            owner = WHOLE_NODE
        if reading.source == "host" and run.slurm and len(run.slurm.nodes) > 1:
            owner = f"{owner} on {reading.series.entity.node}"
        panel = _PANEL_OF[reading.metric.signal]
        word = PANELS[panel][reading.metric.signal]
        lines[panel].setdefault((owner, word), _line(owner, word, reading, axis))
    return Timeline(run, axis, {panel: list(lines[panel].values()) for panel in PANELS if lines[panel]}, requests)


def _gpu_name(reading: Reading, devices: Sequence[Device]) -> str | None:
    """None for a device that is not the run's."""
    entity, is_of_board = reading.series.entity, reading.metric.scope == "gpu"
    boards = {board.gpu_uuid: board.gpu_index for board in devices}
    has_own_numbers = None not in boards.values() and len(set(boards.values())) == len(boards)  # Nodes repeat them.
    for device in devices:
        if device.gpu_uuid == entity.gpu_uuid and (is_of_board or device.gpu_instance == entity.gpu_instance):
            board = device.gpu_index if has_own_numbers else device.gpu_uuid[-6:]
            is_slice = entity.gpu_instance and not is_of_board
            return f"GPU {board}/{entity.gpu_instance}" if is_slice else f"GPU {board}"
    return None


def _workload_name(reading: Reading, run: Run) -> str | None:
    """None for a series that is not known to be the run's."""
    if reading.source == "host":
        return "command" if reading.query == "job" else reading.query
    if not is_targets(reading, run):
        return None
    entity = reading.series.entity
    return "/".join(filter(None, [entity.pod, entity.container])) or reading.source


def _line(owner: str, word: str, reading: Reading, axis: TimeAxis) -> Line:
    ts, values, unit = reading.ts, reading.values, reading.metric.unit
    if reading.metric.kind == "counter":
        # A mark can fall a millisecond after a tick, and so short a step gives no fair rate.
        kept = np.append(True, np.diff(ts) >= min(reading.spacing / 2, np.diff(ts).max()))
        totals = np.append(0, increments(values).cumsum())[kept]
        ts, values = (ts[kept][1:] + ts[kept][:-1]) // 2, np.diff(totals) / np.diff(ts[kept]) * SECOND
        values[np.diff(reading.ts[kept]) > 2 * GAP_SPACINGS * reading.spacing] = np.nan
        unit = unit if unit == "cores" else f"{unit}_per_second"
    return Line(owner, word, unit, *thinned(ts, axis.places_of(ts), values, reading.spacing))
