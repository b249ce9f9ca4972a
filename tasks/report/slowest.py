"""A run's slowest requests, beside what its server and its hardware were doing meanwhile."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gpulake.base.errors import UsageError
from gpulake.base.times import SECOND, Window
from gpulake.schemas.records.measurements import ENOUGH_COVERAGE
from gpulake.schemas.records.run import Run
from gpulake.schemas.tables import DEVICES, REQUESTS, SAMPLES, RequestRow
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.lake.samples_file import read_record
from gpulake.tasks.report.tables import Column, Row, tabulate
from gpulake.tasks.summarize.devices import is_targets
from gpulake.tasks.summarize.readings import Reading, merge_copies, read_run
from gpulake.tasks.summarize.statistics import growth, increments, time_shares


class _Signal(NamedTuple):
    heading: str
    unit: str | None
    combine: Callable[[Sequence[float]], float]
    """Its series into one number."""


_SIGNALS = {
    "waiting_requests": _Signal("waiting", None, sum),
    "running_requests": _Signal("running", None, sum),
    "kv_cache_used_ratio": _Signal("KV cache", "ratio", fmean),
    "gpu_busy_ratio": _Signal("GPU busy", "ratio", fmean),
    "gpu_sm_clock_hertz": _Signal("SM clock", "hertz", fmean),
    "gpu_power_watts": _Signal("power", "watts", sum),
    "cpu_used_cores": _Signal("CPU", "cores", sum),
}
_POINTS = 1000


class _Moment(NamedTuple):
    request: RequestRow | None
    means: Mapping[str, float | None]


@dataclass(frozen=True)
class Slowest:
    requests: Sequence[RequestRow]
    meanwhile: Sequence[Mapping[str, float | None]]
    """For each request, the mean of each signal that the run has."""
    usual: Mapping[str, float | None]
    """The same over the whole measured phase."""

    def table(self, run_id: str) -> pa.Table:
        rows = REQUESTS.from_records(self.requests, run_id=run_id)
        for signal in self.usual:
            rows = rows.append_column(signal, pa.array([means[signal] for means in self.meanwhile], pa.float64()))
        return rows

    def rows(self) -> list[Row]:
        """With a last one for the whole run."""

        def of_request(heading: str, name: str, unit: str | None = None) -> Column[_Moment]:
            return Column(heading, lambda moment: getattr(moment.request, name, None), unit)

        def of_signal(signal: str) -> Column[_Moment]:
            return Column(_SIGNALS[signal].heading, lambda moment: moment.means[signal], _SIGNALS[signal].unit)

        columns = [
            Column[_Moment](
                "request", lambda moment: moment.request.request_index if moment.request else "whole run", "whole"
            ),
            of_request("started", "started_at", "second"),
            of_request("first token", "time_to_first_token_seconds", "seconds"),
            of_request("latency", "latency_seconds", "seconds"),
            of_request("in", "input_tokens", "whole"),
            of_request("out", "output_tokens", "whole"),
            of_request("error", "error"),
            *map(of_signal, self.usual),
        ]
        moments = list(map(_Moment, self.requests, self.meanwhile))
        return tabulate(columns, [*moments, _Moment(None, self.usual)] if self.usual else moments)


def read_slowest(snapshot: Snapshot, unit: str, count: int) -> Slowest:
    measured = [request for request in snapshot.inventory.records(REQUESTS, unit) if not request.is_warmup]
    requests = sorted(measured, key=lambda request: -(request.latency_seconds or 0))[:count]
    if not requests:
        raise UsageError(
            f"Run {unit.rpartition('/')[2]} has no requests. AIPerf and GuideLLM record them, vLLM does with "
            "--save-detailed, and SGLang with --output-details."
        )
    if not snapshot.inventory.has(SAMPLES, unit):  # Retention has deleted them.
        return Slowest(requests, [{}] * len(requests), {})
    with snapshot.inventory.open(SAMPLES, unit) as samples:
        run = read_record(samples, Run)
        run = replace(run, devices=snapshot.inventory.records(DEVICES, unit))
        with read_run(samples, run, _SIGNALS) as readings:
            by_signal = _own_readings(readings, run)
            meanwhile = [_means(by_signal, _life_of(request)) for request in requests]
            return Slowest(requests, meanwhile, _means(by_signal, run.window))


def _own_readings(readings: Sequence[Reading], run: Run) -> dict[str, list[Reading]]:
    """For each signal, those of one source."""
    boards = {device.gpu_uuid for device in run.devices if device.assigned}
    by_signal: dict[str, list[Reading]] = {}
    for reading in sorted(merge_copies(readings), key=lambda reading: reading.source == "prometheus"):
        if reading.series.entity.gpu_uuid:
            is_own = reading.series.entity.gpu_uuid in boards
        elif reading.source == "host":
            is_own = reading.query == run.subject
        else:
            is_own = is_targets(reading, run) and (
                reading.metric.scope != "container" or bool(reading.series.entity.container)
            )
        same = by_signal.get(reading.metric.signal, [])
        if is_own and (not same or same[0].source == reading.source):
            by_signal[reading.metric.signal] = [*same, reading]
    return {signal: by_signal[signal] for signal in _SIGNALS if signal in by_signal}


def _life_of(request: RequestRow) -> Window | None:
    if request.started_at is None or request.latency_seconds is None:
        return None
    return Window(request.started_at, request.started_at + max(round(request.latency_seconds * SECOND), 1))


def _means(by_signal: Mapping[str, Sequence[Reading]], window: Window | None) -> dict[str, float | None]:
    means: dict[str, float | None] = dict.fromkeys(by_signal)
    if window is None:
        return means
    for signal, readings in by_signal.items():
        known = [mean for mean in (_mean(reading, window) for reading in readings) if mean is not None]
        means[signal] = _SIGNALS[signal].combine(known) if known else None
    return means


def _mean(reading: Reading, window: Window) -> float | None:
    """A request can fall between two samples, so a gauge is taken to move evenly from one to the next."""
    if reading.coverage(window) < ENOUGH_COVERAGE:
        return None
    if reading.metric.kind == "counter":
        grown = growth(reading.ts, increments(reading.values), time_shares(reading.ts, window), window)
        return grown.rate if grown else None
    return float(np.interp(np.linspace(window.start, window.end, _POINTS), reading.ts, reading.values).mean())
