"""The power, energy and PCIe figures of a run: for its own boards, each counted once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpulake.base.text import listed
from gpulake.schemas.gpu.nvidia import NVML, NVML_WHOLE_PCIE_RATE
from gpulake.schemas.records.measurements import ENOUGH_COVERAGE, Result
from gpulake.schemas.records.run import Run
from gpulake.tasks.summarize.devices import is_targets
from gpulake.tasks.summarize.readings import Reading, figure, merge_copies, total_figure, weakness
from gpulake.tasks.summarize.statistics import contradicts_power
from gpulake.tasks.summarize.summaries import Summary, summarize

_SERVER_TOKENS = "output_tokens"
_ENERGY, _POWER = "gpu_energy_joules", "gpu_power_watts"


@dataclass(frozen=True)
class BoardPower:
    """One board's mean power."""

    watts: float
    coverage: float
    source: str
    is_from_counter: bool
    few_refreshes: bool
    doubted_counter_watts: float | None = None
    """What the same source's energy counter makes it, where that cannot be squared with this."""

    @property
    def method(self) -> str:
        return f"{self.source} energy counter" if self.is_from_counter else f"{self.source} integrated power"

    @property
    def rank(self) -> tuple[bool, bool, bool, float]:
        """Of those that cover enough of the run, NVML is best, and then a counter. Otherwise coverage decides."""
        if self.coverage < ENOUGH_COVERAGE:
            return False, False, False, self.coverage
        return True, self.source == NVML, self.is_from_counter, self.coverage


class _Tokens(NamedTuple):
    total: float
    method: str


def board_powers(run: Run, readings: Sequence[Reading]) -> dict[str, BoardPower]:
    """By UUID, from the best source that each has."""
    boards = {device.gpu_uuid for device in run.devices if device.assigned}
    by_source: dict[tuple[str, str], dict[str, Reading]] = defaultdict(dict)
    for reading in merge_copies(reading for reading in readings if reading.metric.signal in (_ENERGY, _POWER)):
        uuid = reading.series.entity.gpu_uuid
        if uuid in boards:
            by_source[uuid, reading.source][reading.metric.signal] = reading
    options: dict[str, list[BoardPower]] = defaultdict(list)
    for (uuid, _), by_signal in by_source.items():
        options[uuid] += _powers_of_source(by_signal.get(_ENERGY), by_signal.get(_POWER), run)
    return {uuid: max(powers, key=lambda power: power.rank) for uuid, powers in options.items() if powers}


def gpu_energy_figures(run: Run, readings: Sequence[Reading], summaries: Sequence[Summary]) -> Iterator[Result]:
    boards = {device.gpu_uuid for device in run.devices if device.assigned}
    chosen = list(board_powers(run, readings).values())
    if not chosen:
        return
    watts = sum(power.watts for power in chosen)
    coverage = min(power.coverage for power in chosen) if len(chosen) == len(boards) else 0
    few = any(power.few_refreshes for power in chosen)
    method = f"{listed(power.method for power in chosen)}, over {len(chosen)} of {len(boards)} whole boards"
    yield figure("gpu_power_mean_watts", watts, "watts", "gpu", method, weakness(coverage, few))
    energy = total_figure("gpu_energy_joules", watts * run.window.seconds, "joules", "gpu", method, coverage, few)
    yield energy
    tokens = _output_tokens(run, readings, summaries)
    if energy.value and tokens:
        method = f"{tokens.method}, over gpu_energy_joules"
        per_joule = tokens.total / energy.value
        yield figure("tokens_per_joule", per_joule, "tokens_per_joule", "gpu", method, energy.flag, "higher")


def _powers_of_source(counter: Reading | None, gauge: Reading | None, run: Run) -> list[BoardPower]:
    """A counter that contradicts the power is left out. Power is the one that has a range to be checked against."""
    counted = _mean_power(counter, run) if counter else None
    sampled = _mean_power(gauge, run) if gauge else None
    if counter and gauge and sampled and sampled.coverage >= ENOUGH_COVERAGE and not sampled.few_refreshes:
        is_stuck = counter.coverage(run.window) >= ENOUGH_COVERAGE and counter.values.min() == counter.values.max()
        counter_watts = counted.watts if counted and counted.coverage >= ENOUGH_COVERAGE else None
        if is_stuck:
            counter_watts = 0
        watts = gauge.inside(run.window)
        if counter_watts is not None and contradicts_power(counter_watts, sampled.watts, np.ptp(watts), len(watts)):
            return [replace(sampled, doubted_counter_watts=counter_watts)]
    return [power for power in (counted, sampled) if power]


def _mean_power(reading: Reading, run: Run) -> BoardPower | None:
    summary, few = summarize(reading, run), reading.has_few_refreshes(run.window)
    if summary.growth:
        # With no sample of its own, the run has only a share of what the board used around it.
        few |= not summary.sample_count and reading.source == "prometheus"
        coverage = summary.growth.seconds / run.window.seconds
        return BoardPower(summary.growth.rate, coverage, reading.source, is_from_counter=True, few_refreshes=few)
    if reading.metric.kind == "gauge" and summary.mean is not None:
        return BoardPower(summary.mean, summary.coverage, reading.source, is_from_counter=False, few_refreshes=few)
    return None


def _output_tokens(run: Run, readings: Sequence[Reading], summaries: Sequence[Summary]) -> _Tokens | None:
    """The tool's own count where there is one, since it knows exactly which requests it measured."""
    told = [
        result.value
        for result in run.results
        if (result.metric, result.stat) == ("output_tokens", "value") and result.value
    ]
    if told:
        return _Tokens(sum(told), "the tool's output tokens")
    ours = {
        (reading.source, reading.series)
        for reading in readings
        if reading.metric.signal == _SERVER_TOKENS and is_targets(reading, run)
    }
    counters = [summary for summary in summaries if (summary.source, summary.series) in ours]
    source = min((counter.source for counter in counters), default=None)
    counters = [counter for counter in counters if counter.source == source]
    if not counters or any(counter.flag for counter in counters):
        return None
    total = sum(counter.growth.increase for counter in counters if counter.growth)
    return _Tokens(total, f"the server's output tokens from {source}")


def pcie_figures(run: Run, summaries: Sequence[Summary]) -> Iterator[Result]:
    """Only where the driver's rates cover all of the time."""
    boards = {device.gpu_uuid for device in run.devices if device.assigned}
    ours = [summary for summary in summaries if summary.source == NVML and summary.entity.gpu_uuid in boards]
    if not any(summary.series.metric == NVML_WHOLE_PCIE_RATE for summary in ours):
        return
    for signal in ("gpu_pcie_rx_bytes", "gpu_pcie_tx_bytes"):
        growths = [summary.growth for summary in ours if summary.metric.signal == signal and summary.growth]
        if not growths:
            continue
        coverage = min(growth.seconds for growth in growths) / run.window.seconds if len(growths) == len(boards) else 0
        total = sum(growth.increase for growth in growths)
        method = f"{NVML}: GPM's rates added up, over {len(growths)} of {len(boards)} whole boards"
        yield total_figure(signal, total, "bytes", "gpu", method, coverage, better=None)
