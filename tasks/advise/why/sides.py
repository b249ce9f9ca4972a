"""What the lake knows of the time of some runs: one side of a comparison."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev

from gpulake.schemas.records.commits import RunRow
from gpulake.schemas.records.measurements import Result, SummaryRow
from gpulake.schemas.records.training import (
    SLOWEST_RANK,
    STEADY_STEPS,
    STEP_SECONDS,
    TRACE_STEPS,
    KernelKind,
    KernelRow,
)
from gpulake.schemas.tables import DEVICES, KERNELS, RESULTS, SUMMARIES
from gpulake.schemas.telemetry.contention import contention_of
from gpulake.tasks.lake.query import Snapshot

CPU_LOST_SHARE = "cpu_lost_share"
"""Of the time in which its threads were ready to run, that in which they were throttled or others had the CPU."""

_MOST_RUNS = 5
_LEAST_RUNS_FOR_NOISE = 3
_MEANS = (
    *("gpu_busy_ratio", "gpu_tensor_active_ratio", "cpu_used_cores", "cpu_throttled_cores"),
    *("request_latency_seconds", "time_to_first_token_seconds", "request_queue_seconds"),
)
_INCREASES = ("gpu_power_throttled_seconds", "gpu_thermal_throttled_seconds")
_CLOCK = "gpu_sm_clock_hertz"


@dataclass(frozen=True)
class Side:
    runs: Sequence[Mapping[str, float]]
    """Each run's figures by name. Those of a trace are for one step, and those of telemetry begin with `signal:`."""
    kernels: Mapping[tuple[KernelKind, str], float] = field(default_factory=dict)
    """Seconds a step, in the latest run's trace."""
    trace: str = ""
    """That trace's name, where there are several."""

    def has(self, name: str) -> bool:
        return all(name in run for run in self.runs)

    def __getitem__(self, name: str) -> float:
        """The mean over the runs. It is 0 where they lack it."""
        return fmean(run.get(name, 0) for run in self.runs)

    def noise(self, values: Sequence[float]) -> float | None:
        return stdev(values) if len(self.runs) >= _LEAST_RUNS_FOR_NOISE else None


def read_side(snapshot: Snapshot, runs: Sequence[RunRow], trace: str | None = None) -> Side:
    """Of the last few runs that are like the latest. `trace` names the one to prefer among a run's."""
    runs = runs[-_MOST_RUNS:]
    query = "FROM results WHERE benchmark IN (SELECT unnest($1)) AND run_id IN (SELECT unnest($2))"
    results = RESULTS.by_run(snapshot.sql(query, [[run.benchmark for run in runs], [run.run_id for run in runs]]))
    trace = trace_to_use(results[runs[-1].run_id], trace)
    figures = [
        figures_of(results[run.run_id], trace_to_use(results[run.run_id], trace)) | _telemetry(snapshot, run)
        for run in runs
    ]
    alike = [
        own for own in figures if all((name in own) == (name in figures[-1]) for name in (STEADY_STEPS, TRACE_STEPS))
    ]
    rows = snapshot.inventory.records(KERNELS, runs[-1].unit) if TRACE_STEPS in figures[-1] else []
    return Side(alike, kernels_of(rows, trace, figures[-1].get(TRACE_STEPS, 1)), trace)


def trace_to_use(results: Sequence[Result], preferred: str | None) -> str:
    """Of many ranks, the one that the others wait for has the cause. The others only show longer collectives."""
    traces = [own.case_name for own in results if own.metric == TRACE_STEPS and not own.flag]
    slowest = [own.case_name for own in results if own.metric == SLOWEST_RANK]
    return next((name for name in (preferred, *slowest, *traces) if name in traces and name is not None), "")


def figures_of(results: Sequence[Result], trace: str) -> dict[str, float]:
    usable = [
        own for own in results if own.value is not None and own.flag != "incomplete" and own.stat in ("value", "mean")
    ]
    figures = {
        own.metric: own.value or 0 for own in usable if not own.case_name and not own.metric.startswith("trace_")
    }
    figures |= {f"{STEP_SECONDS} {own.stat}": own.value for own in results if own.metric == STEP_SECONDS and own.value}
    of_trace = {
        own.metric: own.value or 0 for own in usable if own.case_name == trace and own.metric.startswith("trace_")
    }
    if TRACE_STEPS in of_trace:
        steps = of_trace[TRACE_STEPS] or 1
        figures |= {name: value / steps for name, value in of_trace.items()} | {TRACE_STEPS: steps}
    return figures


def kernels_of(rows: Sequence[KernelRow], trace: str, steps: float) -> dict[tuple[KernelKind, str], float]:
    return {(row.kind, row.name): row.seconds / steps for row in rows if row.trace == trace}


def _telemetry(snapshot: Snapshot, run: RunRow) -> dict[str, float]:
    if run.window_end <= run.window_start:
        return {}
    own_gpus = {None, *(own.gpu_uuid for own in snapshot.inventory.records(DEVICES, run.unit) if own.assigned)}
    summaries = [own for own in snapshot.inventory.records(SUMMARIES, run.unit) if own.gpu_uuid in own_gpus]
    values = defaultdict(list)
    for summary in summaries:
        if (value := _value_of(summary)) is not None:
            values[summary.signal].append(value)
    figures = {f"signal:{signal}": fmean(own) for signal, own in values.items()}
    used, lost = max(values.get("cpu_used_cores", [0])), max(values.get("cpu_throttled_cores", [0]))
    contention = contention_of(summaries, (run.window_end - run.window_start) / 1000)
    if contention and contention.is_starved and contention.waiting:
        used, lost = contention.used, max(lost, min(contention.waiting, contention.others))
    return figures | {CPU_LOST_SHARE: lost / (used + lost) if lost else 0}


def _value_of(summary: SummaryRow) -> float | None:
    """A clock's median leaves out the idle time at either end."""
    if summary.signal == _CLOCK:
        return summary.p50
    if summary.signal in _INCREASES:
        return summary.increase
    return summary.mean_value if summary.signal in _MEANS else None
