"""The GPU figures of a run: for its own GPUs, each counted once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gpulake.schemas.records.measurements import ENOUGH_COVERAGE, Result
from gpulake.schemas.records.run import Run
from gpulake.schemas.telemetry.catalogue import Scope
from gpulake.tasks.summarize.devices import is_targets
from gpulake.tasks.summarize.figures import figure, merge_copies, peak_of_sum, total_figure, weakness
from gpulake.tasks.summarize.readings import Reading
from gpulake.tasks.summarize.summaries import Summary, summarize

_SERVER_TOKENS = "output_tokens"
_USED, _USED_AND_RESERVED = "gpu_memory_used_bytes", "gpu_memory_used_and_reserved_bytes"


@dataclass(frozen=True)
class _Power:
    """One board's mean power."""

    watts: float
    coverage: float
    source: str
    is_from_counter: bool
    few_refreshes: bool

    @property
    def method(self) -> str:
        return f"{self.source} energy counter" if self.is_from_counter else f"{self.source} integrated power"

    @property
    def rank(self) -> tuple[bool, bool, bool, float]:
        """Of those that cover enough of the run, NVML is best, and then a counter. Otherwise coverage decides."""
        if self.coverage < ENOUGH_COVERAGE:
            return False, False, False, self.coverage
        return True, self.source == "nvml", self.is_from_counter, self.coverage


class _Tokens(NamedTuple):
    total: float
    method: str


def gpu_memory_figures(run: Run, readings: Sequence[Reading]) -> Iterator[Result]:
    own = {(device.gpu_uuid, device.gpu_instance) for device in run.devices if device.assigned}
    options: dict[tuple[str | None, str | None], list[Reading]] = defaultdict(list)
    for one in merge_copies(one for one in readings if one.metric.signal in (_USED, _USED_AND_RESERVED)):
        key = one.series.entity.gpu_uuid, one.series.entity.gpu_instance
        if key in own:
            options[key].append(one)

    def rank(reading: Reading) -> tuple[bool, bool, bool, float]:
        coverage = reading.coverage(run.window)
        is_enough = coverage >= ENOUGH_COVERAGE
        return is_enough, reading.metric.signal == _USED, is_enough and reading.source == "nvml", coverage

    chosen = [max(same, key=rank) for same in options.values()]
    if (peak := peak_of_sum(chosen, run.window)) is None:
        return
    coverage = min(one.coverage(run.window) for one in chosen) if len(chosen) == len(own) else 0
    scope: Scope = "gpu_instance" if any(instance for _, instance in own) else "gpu"
    method = f"{_listed(one.source for one in chosen)}: highest sampled sum over {len(chosen)} of {len(own)} devices"
    if any(one.metric.signal == _USED_AND_RESERVED for one in chosen):
        method += ", including what an old driver reserves"
    flag = weakness(coverage, any(one.has_few_refreshes(run.window) for one in chosen))
    yield figure("gpu_memory_peak_bytes", peak, "bytes", scope, method, flag)


def gpu_energy_figures(run: Run, readings: Sequence[Reading], summaries: Sequence[Summary]) -> Iterator[Result]:
    boards = {device.gpu_uuid for device in run.devices if device.assigned}
    options: dict[str | None, list[_Power]] = defaultdict(list)
    for one in merge_copies(one for one in readings if one.metric.signal in ("gpu_energy_joules", "gpu_power_watts")):
        power = _mean_power(one, run) if one.series.entity.gpu_uuid in boards else None
        if power:
            options[one.series.entity.gpu_uuid].append(power)
    if not (chosen := [max(same, key=lambda power: power.rank) for same in options.values()]):
        return
    watts = sum(power.watts for power in chosen)
    coverage = min(power.coverage for power in chosen) if len(chosen) == len(boards) else 0
    few = any(power.few_refreshes for power in chosen)
    method = f"{_listed(power.method for power in chosen)}, over {len(chosen)} of {len(boards)} whole boards"
    yield figure("gpu_power_mean_watts", watts, "watts", "gpu", method, weakness(coverage, few))
    energy = total_figure("gpu_energy_joules", watts * run.window.seconds, "joules", "gpu", method, coverage, few)
    yield energy
    tokens = _output_tokens(run, readings, summaries)
    if energy.value and tokens:
        method = f"{tokens.method}, over gpu_energy_joules"
        per_joule = tokens.total / energy.value
        yield figure("tokens_per_joule", per_joule, "tokens_per_joule", "gpu", method, energy.flag, "higher")


def _mean_power(reading: Reading, run: Run) -> _Power | None:
    summary, few = summarize(reading, run), reading.has_few_refreshes(run.window)
    if summary.growth:
        # With no sample of its own, the run has only a share of what the board used around it.
        few |= not summary.sample_count and reading.source == "prometheus"
        coverage = summary.growth.seconds / run.window.seconds
        return _Power(summary.growth.rate, coverage, reading.source, is_from_counter=True, few_refreshes=few)
    if reading.metric.kind == "gauge" and summary.mean is not None:
        return _Power(summary.mean, summary.coverage, reading.source, is_from_counter=False, few_refreshes=few)
    return None


def _output_tokens(run: Run, readings: Sequence[Reading], summaries: Sequence[Summary]) -> _Tokens | None:
    """The tool's own count where there is one, since it knows exactly which requests it measured."""
    told = [one.value for one in run.results if (one.metric, one.stat) == ("output_tokens", "value") and one.value]
    if told:
        return _Tokens(sum(told), "the tool's output tokens")
    ours = {
        (one.source, one.series) for one in readings if one.metric.signal == _SERVER_TOKENS and is_targets(one, run)
    }
    counters = [one for one in summaries if (one.source, one.series) in ours]
    source = min((one.source for one in counters), default=None)
    counters = [one for one in counters if one.source == source]
    if not counters or any(one.flag for one in counters):
        return None
    total = sum(counter.growth.increase for counter in counters if counter.growth)
    return _Tokens(total, f"the server's output tokens from {source}")


def _listed(words: Iterable[str]) -> str:
    return " and ".join(sorted(set(words)))
