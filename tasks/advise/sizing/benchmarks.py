"""Each benchmark configuration as a workload: a row for each of its runs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from gpulake.base.groups import grouped
from gpulake.base.times import SECOND
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.schemas.records.measurements import SummaryRow
from gpulake.schemas.records.recommendation import Subject
from gpulake.schemas.records.steps import Resources
from gpulake.tasks.advise.sizing.benchmark_gpus import gpu_use
from gpulake.tasks.advise.sizing.history import COMPUTE_COLUMNS, Observation, Rows, Workload, most
from gpulake.tasks.advise.sizing.past_runs import PastRun, unstarved, usual_runs


def benchmark_workloads(runs: Sequence[PastRun], as_of: int, bytes_per_token: Mapping[str, int]) -> Iterator[Workload]:
    """One for a command or a server, and one for each container of a Job or a target."""
    good = unstarved(usual_runs(runs))
    if not good:
        return
    newest = good[-1].row
    ordinary = [run.row for run in runs if run.row.is_ordinary]
    containers = sorted(good[-1].containers(), key=str) or [None]
    launched = newest.resources.container if newest.resources else None
    main = launched if launched in containers else containers[0]
    size = next((run.resources for run in reversed(ordinary) if run.resources), Resources())
    kills = [
        Observation(run.resources.limits.get("memory", np.nan), run.ended_at)
        for run in ordinary
        if run.is_oom_killed and run.resources
    ]
    for container in containers:
        workload = Workload(
            Subject(newest.cluster, container=container, benchmark=newest.benchmark, params=newest.params),
            as_of,
            Rows(COMPUTE_COLUMNS, np.array([_compute_row(run, container) for run in good]).T),
            role="other",
            names={run.ended_at: run.run_id for run in ordinary},
            doubt=_describe_starvation(good[-1]),
        )
        if container == main:
            gpu = gpu_use(good, bytes_per_token)
            workload = replace(
                workload, role="main", gpu=gpu, oom_kills=kills, requests=size.requests, limits=size.limits
            )
        yield workload


def _describe_starvation(run: PastRun) -> str | None:
    contention = run.starvation()
    if contention is None:
        return None
    return f"Each of its runs was starved of CPU. In {run.row.run_id}, {contention}. Run it on a quiet machine."


def _compute_row(run: PastRun, container: str | None) -> list[float]:
    values = {"end": run.row.ended_at, "memory_max": _memory_peak(run, container)}
    values["memory_spread"] = values["memory_max"]  # A run starts from nothing.

    # The kernel's total covers a command that ended between two samples.
    seconds = run.value("duration_seconds")
    mean_cores = np.nan if container else (run.value("cpu_seconds") or np.nan) / seconds / run.node_count
    for name, signal, floor in (("cpu", "cpu_used_cores", mean_cores), ("throttle", "cpu_throttled_cores", np.nan)):
        series = _own_series(run, container, signal)
        values[f"{name}_busiest"] = np.fmax(most(_sustained(summary, seconds) for summary in series), floor)
        values[f"{name}_max"] = np.fmax(most(summary.max_value for summary in series), floor)
        values[f"{name}_mean"] = np.fmax(most(summary.mean_value for summary in series), floor)
    if np.isnan(values["throttle_busiest"]):
        values["throttle_busiest"] = values["cpu_busiest"] * _throttled_share(run, container)
    return [values.get(name, np.nan) for name in COMPUTE_COLUMNS]


def _sustained(cores: SummaryRow, seconds: float) -> float | None:
    """A fleet is sized from five-minute means, so a run's busy first seconds must not count for more. Its 95th
    percentile stands only as far as the run's whole CPU time could have kept it up for five minutes."""
    if cores.mean_value is None or cores.p50 is None or cores.p95 is None:
        return None
    in_five_minutes = cores.mean_value * seconds / (USAGE_INTERVAL / SECOND)
    return max(min(cores.p95, in_five_minutes), cores.mean_value, cores.p50)


def _throttled_share(run: PastRun, container: str | None) -> float:
    """Of its CFS periods. NaN if they were not counted."""
    periods, throttled = (
        most(summary.increase for summary in _own_series(run, container, signal))
        for signal in ("cpu_period_count", "cpu_throttled_period_count")
    )
    return throttled / periods if periods else np.nan


def _own_series(run: PastRun, container: str | None, signal: str) -> list[SummaryRow]:
    """Those of the container, or else of the process tree that the run's figures describe."""
    series = run.series(signal)
    if container:
        return [summary for summary in series if (summary.source, summary.container) == ("prometheus", container)]
    of_host = (summary for summary in series if summary.source == "host" and run.scope("cpu_seconds") == "process")
    trees = grouped(of_host, lambda summary: summary.label_map().get("tree"))
    return trees["server"] or trees["job"]


def _memory_peak(run: PastRun, container: str | None) -> float:
    if not container and run.node_count > 1:  # A job asks for memory by the node.
        return most(summary.max_value for summary in _own_series(run, None, "memory_peak_bytes"))
    if not container:
        return run.peak("memory")
    series = _own_series(run, container, "memory_used_bytes")
    sampled = most(summary.max_value for summary in series)
    is_alone = len({summary.pod for summary in series}) == len(run.containers()) == 1
    return float(np.fmax(sampled, run.peak("memory"))) if is_alone else sampled
