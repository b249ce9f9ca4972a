"""A run's telemetry figures: for its target, and for its own GPUs, each counted once."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpulake.schemas.catalogue import Scope
from gpulake.schemas.run import ENOUGH_COVERAGE, Better, Result, Run
from gpulake.schemas.series import GAP_SPACINGS
from gpulake.schemas.times import SECOND, Window
from gpulake.tasks.summarize.copies import quantity_of
from gpulake.tasks.summarize.devices import is_targets
from gpulake.tasks.summarize.readings import Reading
from gpulake.tasks.summarize.summaries import Summary, summarize

_SERVER_TOKENS = "output_tokens"


@dataclass(frozen=True)
class _Power:
    """One board's mean power."""

    watts: float
    coverage: float
    method: str
    few_refreshes: bool

    @property
    def rank(self) -> tuple[bool, bool, bool, float]:
        enough = self.coverage >= ENOUGH_COVERAGE
        return (
            enough,
            enough and self.method.startswith("nvml"),
            enough and "counter" in self.method,
            self.coverage,
        )


def run_figures(run: Run, readings: Sequence[Reading], summaries: Sequence[Summary]) -> list[Result]:
    """`run.devices` must be settled. A figure that was not measured is absent."""
    seconds = run.window.seconds
    figures = (
        [_figure("duration_seconds", seconds, "seconds", None, f"window from {run.window_from}")] if seconds else []
    )
    if run.subject == "target":
        figures += _container_figures(run, readings, summaries)
    elif run.subject != "unknown":
        figures += _process_figures(run, readings)
    figures += _gpu_memory(run, readings)
    figures += _gpu_energy(run, readings, summaries)
    return figures


def _process_figures(run: Run, readings: Sequence[Reading]) -> Iterator[Result]:
    tree = {one.metric.signal: one for one in readings if (one.source, one.query) == ("host", run.subject)}
    kernel = run.accounting if run.subject == "job" and run.window == run.lifetime else None
    whose = f"the {run.subject}'s process tree"
    if kernel:
        yield _figure("cpu_seconds", kernel.cpu_seconds, "seconds", "process", f"kernel accounting of {whose}")
    elif (cpu := tree.get("cpu_used_cores")) and (growth := summarize(cpu, run).growth):
        method = f"sampled counter of {whose}"
        yield _total("cpu_seconds", growth.increase, "seconds", "process", method, growth.seconds / run.window.seconds)

    peaks = [float(kernel.largest_process_bytes)] if kernel and kernel.largest_process_bytes else []
    is_weak = False
    if memory := tree.get("memory_peak_bytes"):
        # Each sample is the peak since the one before, so the first one past the end still counts.
        first, last = np.searchsorted(memory.ts, [run.window.start + 1, run.window.end])
        peaks += memory.values[first : last + 1].tolist()
        is_weak = "memory_used_bytes" not in tree or tree["memory_used_bytes"].coverage(run.window) < ENOUGH_COVERAGE
    if peaks and max(peaks) > 0:
        flag = "low_coverage" if is_weak or not memory else None
        yield _figure("memory_peak_bytes", max(peaks), "bytes", "process", f"resident peak of {whose}", flag)


def _container_figures(run: Run, readings: Sequence[Reading], summaries: Sequence[Summary]) -> Iterator[Result]:
    containers = [
        one
        for one in readings
        if one.metric.scope == "container" and one.series.entity.container not in (None, "POD") and is_targets(one, run)
    ]
    source = min((one.source for one in containers), default=None)  # One is enough; two would count twice.
    containers = [one for one in containers if one.source == source]
    ours = {one.series.series_id for one in containers if one.metric.signal == "cpu_used_cores"}
    cpu = [one for one in summaries if one.source == source and one.series.series_id in ours and one.growth]
    if cpu:
        total = sum(one.growth.increase for one in cpu if one.growth)
        coverage = _spanned([one.span for one in cpu], run.window)
        yield _total(
            "cpu_seconds",
            total,
            "seconds",
            "container",
            f"{source}: sum of the target's containers",
            coverage,
        )
    memory = _merged([one for one in containers if one.metric.signal == "memory_used_bytes"])
    if (peak := _peak_of_sum(memory, run.window)) is not None:
        coverage = max(_spanned([(one.ts[0], one.ts[-1]) for one in memory], run.window), 0)
        method = f"{source}: sampled working set of the target's containers"
        yield _figure("memory_peak_bytes", peak, "bytes", "container", method, _flag(coverage, False))


def _gpu_memory(run: Run, readings: Sequence[Reading]) -> Iterator[Result]:
    own = {(device.gpu_uuid, device.gpu_instance) for device in run.devices if device.assigned}
    options: dict[tuple[str | None, str | None], list[Reading]] = defaultdict(list)
    for one in _merged(one for one in readings if one.metric.signal == "gpu_memory_used_bytes"):
        if (key := (one.series.entity.gpu_uuid, one.series.entity.gpu_instance)) in own:
            options[key].append(one)

    def rank(one: Reading) -> tuple[bool, bool, float]:
        enough = one.coverage(run.window) >= ENOUGH_COVERAGE
        return enough, enough and one.source == "nvml", one.coverage(run.window)

    chosen = [max(same, key=rank) for same in options.values()]
    if (peak := _peak_of_sum(chosen, run.window)) is None:
        return
    coverage = min(one.coverage(run.window) for one in chosen) if len(chosen) == len(own) else 0
    scope: Scope = "gpu_instance" if any(instance for _, instance in own) else "gpu"
    method = f"{_listed(one.source for one in chosen)}: highest sampled sum over {len(chosen)} of {len(own)} devices"
    flag = _flag(coverage, any(one.has_few_refreshes(run.window) for one in chosen))
    yield _figure("gpu_memory_peak_bytes", peak, "bytes", scope, method, flag)


def _gpu_energy(run: Run, readings: Sequence[Reading], summaries: Sequence[Summary]) -> Iterator[Result]:
    boards = {device.gpu_uuid for device in run.devices if device.assigned}
    options: dict[str | None, list[_Power]] = defaultdict(list)
    for one in _merged(one for one in readings if one.metric.signal in ("gpu_energy_joules", "gpu_power_watts")):
        if one.series.entity.gpu_uuid in boards and (power := _mean_power(one, run)):
            options[one.series.entity.gpu_uuid].append(power)
    if not (chosen := [max(same, key=lambda power: power.rank) for same in options.values()]):
        return
    watts = sum(power.watts for power in chosen)
    coverage = min(power.coverage for power in chosen) if len(chosen) == len(boards) else 0
    few = any(power.few_refreshes for power in chosen)
    method = f"{_listed(power.method for power in chosen)}, over {len(chosen)} of {len(boards)} whole boards"
    yield _figure("gpu_power_mean_watts", watts, "watts", "gpu", method, _flag(coverage, few))
    energy = _total("gpu_energy_joules", watts * run.window.seconds, "joules", "gpu", method, coverage, few)
    yield energy
    if energy.value and (counted := _output_tokens(run, readings, summaries)):
        method = f"{counted[1]}, over gpu_energy_joules"
        yield _figure(
            "tokens_per_joule",
            counted[0] / energy.value,
            "tokens_per_joule",
            "gpu",
            method,
            energy.flag,
            "higher",
        )


def _mean_power(reading: Reading, run: Run) -> _Power | None:
    summary, few = summarize(reading, run), reading.has_few_refreshes(run.window)
    if summary.growth:
        # With no sample of its own, the run has only a share of what the board used around it.
        few |= not summary.sample_count and reading.source == "prometheus"
        return _Power(
            summary.growth.rate,
            summary.growth.seconds / run.window.seconds,
            f"{reading.source} energy counter",
            few,
        )
    if reading.metric.kind == "gauge" and summary.mean is not None:
        return _Power(summary.mean, summary.coverage, f"{reading.source} integrated power", few)
    return None


def _output_tokens(run: Run, readings: Sequence[Reading], summaries: Sequence[Summary]) -> tuple[float, str] | None:
    """The tool's own count where there is one, since it knows exactly which requests it measured."""
    told = [one.value for one in run.results if (one.metric, one.stat) == ("output_tokens", "value") and one.value]
    if told:
        return sum(told), "the tool's output tokens"
    ours = {
        (one.source, one.series) for one in readings if one.metric.signal == _SERVER_TOKENS and is_targets(one, run)
    }
    counters = [one for one in summaries if (one.source, one.series) in ours]
    source = min((one.source for one in counters), default=None)
    counters = [one for one in counters if one.source == source]
    if not counters or any(one.flag for one in counters):
        return None
    return sum(one.growth.increase for one in counters if one.growth), f"the server's output tokens from {source}"


def _merged(readings: Iterable[Reading]) -> list[Reading]:
    """One reading for each source and quantity: its copies end to end, and the highest where they coincide."""
    groups: dict[Hashable, list[Reading]] = defaultdict(list)
    for one in readings:
        if len(one.ts):
            groups[one.source, quantity_of(one.series, one.metric)].append(one)
    merged = []
    for same in groups.values():
        ts, where = np.unique(np.concatenate([one.ts for one in same]), return_inverse=True)
        values = np.full(len(ts), -np.inf)
        np.maximum.at(values, where, np.concatenate([one.values for one in same]))
        merged.append(replace(same[0], ts=ts, values=values, spacing=min(one.spacing for one in same)))
    return merged


def _peak_of_sum(readings: Sequence[Reading], window: Window) -> float | None:
    """The highest total at one time. Each series keeps its latest value, until it has gone quiet."""
    times = np.unique(np.concatenate([np.empty(0, np.int64), *(one.ts for one in readings)]))
    times = times[(times >= window.start) & (times < window.end)]
    total = np.zeros(len(times))
    for one in readings:
        latest = np.searchsorted(one.ts, times, side="right") - 1
        patience = np.where(latest == len(one.ts) - 1, 1, GAP_SPACINGS) * min(one.spacing, 60 * SECOND)
        total += np.where((latest >= 0) & (times - one.ts[latest] < patience), one.values[latest], 0)
    return float(total.max()) if len(times) else None


def _spanned(spans: Iterable[tuple[int, int]], window: Window) -> float:
    """The share of the window within any of the spans. Pods come and go, so none need span it all."""
    reached, total = window.start, 0
    for start, end in sorted(spans):
        end = min(end, window.end)
        total += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return total / (window.end - window.start)


def _flag(coverage: float, few_refreshes: bool) -> str | None:
    return "low_coverage" if coverage < ENOUGH_COVERAGE else "few_refreshes" if few_refreshes else None


def _total(
    metric: str, value: float, unit: str, scope: Scope, method: str, coverage: float, few: bool = False
) -> Result:
    """A mean or a peak over part of a run is weak, but a total over part of it is wrong."""
    method += f"; samples span {coverage:.0%} of the window" if coverage < 0.995 else ""
    figure = _figure(metric, value, unit, scope, method, _flag(coverage, few))
    if figure.flag == "low_coverage":
        figure.value, figure.raw_value = None, repr(value)
    return figure


def _figure(
    metric: str,
    value: float,
    unit: str,
    scope: Scope | None,
    method: str,
    flag: str | None = None,
    better: Better = "lower",
) -> Result:
    return Result(
        origin="telemetry",
        metric=metric,
        value=value,
        unit=unit,
        better=better,
        scope=scope,
        method=method,
        flag=flag,
    )


def _listed(words: Iterable[str]) -> str:
    return " and ".join(sorted(set(words)))
