"""A benchmark's landed runs, as sizing reads them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from gpulake.base.groups import grouped
from gpulake.base.times import DAY, to_datetime
from gpulake.schemas.records.commits import RunRow
from gpulake.schemas.records.measurements import Device, Result, SummaryRow
from gpulake.schemas.records.purpose import IS_NOT_EXCLUDED_SQL, is_merged_or_own_sql
from gpulake.schemas.records.recommendation import TERMS
from gpulake.schemas.tables import DEVICES, RESULTS, RUNS, SUMMARIES
from gpulake.schemas.telemetry.catalogue import Scope
from gpulake.schemas.telemetry.contention import CONTENTION_SIGNALS, Contention, contention_of
from gpulake.schemas.telemetry.workloads import OUTPUT_SIDECAR
from gpulake.tasks.advise.sizing.history import GPU_SIGNALS, POLLED_MEMORY
from gpulake.tasks.lake.query import Snapshot

_SIGNALS = [
    *CONTENTION_SIGNALS,
    "cpu_throttled_cores",
    "cpu_period_count",
    "cpu_throttled_period_count",
    "memory_used_bytes",
    "memory_peak_bytes",
    "kv_cache_config_info",
    "gpu_memory_peak_bytes",
    "gpu_process_memory_bytes",
    POLLED_MEMORY,
    *GPU_SIGNALS.values(),
]
_TRUSTED_FLAGS = (None, "few_refreshes", "extrapolated")  # A short run is all that a benchmark has.


@dataclass(frozen=True)
class PastRun:
    row: RunRow
    results: Sequence[Result]
    summaries: Sequence[SummaryRow]
    devices: Sequence[Device]
    """Its own alone."""

    @property
    def node_count(self) -> int:
        return len(self.row.nodes or ()) or 1

    def figure(self, metric: str) -> Result | None:
        """From its telemetry, if that can be trusted."""
        for result in self.results:
            if (result.origin, result.metric) == ("telemetry", metric) and result.flag in _TRUSTED_FLAGS:
                return result
        return None

    def value(self, metric: str) -> float:
        """NaN for what was not measured."""
        result = self.figure(metric)
        return math.nan if result is None or result.value is None else result.value

    def scope(self, metric: str) -> Scope | None:
        result = self.figure(metric)
        return result.scope if result else None

    def peak(self, memory: Literal["memory", "gpu_memory", "gpu_process_memory"]) -> float:
        """Start-up included. NaN unless the measured phase has a peak."""
        measured = self.value(f"{memory}_peak_bytes")
        at_startup = self.value(f"{memory}_startup_peak_bytes")
        return at_startup if at_startup > measured else measured

    def series(self, signal: str) -> list[SummaryRow]:
        return [summary for summary in self.summaries if summary.signal == signal and summary.flag in _TRUSTED_FLAGS]

    def starvation(self) -> Contention | None:
        """None unless other work on its machine kept it from the CPU."""
        if self.scope("cpu_seconds") != "process":
            return None
        contention = contention_of(self.summaries, self.value("duration_seconds"))
        return contention if contention and contention.is_starved else None

    def containers(self) -> set[str | None]:
        """The target's containers, or None for a process tree."""
        if self.scope("memory_peak_bytes") != "container":
            return {None}
        seen = {summary.container for summary in self.series("memory_used_bytes") if summary.source == "prometheus"}
        return seen - {None, "POD", OUTPUT_SIDECAR}


def read_configurations(snapshot: Snapshot, as_of: int, pull_request: str | None) -> list[list[PastRun]]:
    """For each benchmark and set of parameters, the runs of the longest term, oldest first."""
    start = as_of - max(TERMS.values())
    days = f"dt BETWEEN '{to_datetime(start - DAY).date()}' AND '{to_datetime(as_of).date()}'"
    query = f"""
        SELECT * FROM runs WHERE {days} AND epoch_ms(ended_at) BETWEEN $1 + 1 AND $2 AND {IS_NOT_EXCLUDED_SQL}
            AND {is_merged_or_own_sql("$3")}
        ORDER BY ended_at"""
    rows = snapshot.rows(RUNS, query, [start, as_of, pull_request])
    results = RESULTS.by_run(snapshot.sql(f"FROM results WHERE {days}"))
    summaries = SUMMARIES.by_run(snapshot.sql(f"FROM summaries WHERE {days} AND signal IN {tuple(_SIGNALS)}"))
    devices = DEVICES.by_run(snapshot.sql(f"FROM devices WHERE {days} AND assigned"))
    runs = (PastRun(row, results[row.run_id], summaries[row.run_id], devices[row.run_id]) for row in rows)
    return list(grouped(runs, lambda run: (run.row.benchmark, run.row.params)).values())


def usual_runs(runs: Sequence[PastRun]) -> list[PastRun]:
    """Those that succeeded at their ordinary size, on the hardware that the benchmark has now."""
    good = [run for run in runs if run.row.status == "succeeded" and run.row.is_ordinary]
    return [run for run in good if run.row.hardware == good[-1].row.hardware]


def unstarved(runs: Sequence[PastRun]) -> list[PastRun]:
    """All of them, if every one was starved."""
    return [run for run in runs if not run.starvation()] or list(runs)
