"""Looking for the highest value of a parameter that meets a target, in few runs that are each a little noisy.

Each run gives its overshoot: how far it is past the target, as a logarithm. That is taken to rise with the value, so
the runs are fitted with a rising curve, which lets later runs overrule an unlucky one. The range is halved until the
curve crosses zero between two close values, and those two are then run again until they are sure.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np

from gpulake.schemas.config.benchmark import SearchRange
from gpulake.schemas.fields import canonical
from gpulake.schemas.records.commits import RunDetails
from gpulake.schemas.slo import Objective
from gpulake.tasks.advise.sweeps.points import worst_value

_FAR = 0.25  # No run counts for more than this, so that two good runs outweigh one that failed by chance.
_CLOSE = 1.03
_SURE_DEVIATIONS = 2.5
_LEAST_RUNS = 6


class Probe(NamedTuple):
    value: float
    overshoot: float


class Edge(NamedTuple):
    """Either is None where the edge is at an end of the range."""

    meets: float | None
    misses: float | None


def overshoot_of(run: RunDetails, objectives: Sequence[Objective]) -> float:
    """Above zero for a miss. A run that failed, or that lacks a figure, has missed by far."""
    if run.row.status != "succeeded":
        return _FAR
    return max(_overshoot(worst_value(run, objective), objective) for objective in objectives)


def _overshoot(value: float | None, objective: Objective) -> float:
    if value is None:
        return _FAR
    distance = abs(math.log(value / objective.bound)) if min(value, objective.bound) > 0 else _FAR
    distance = min(max(distance, 1e-9), _FAR)
    return -distance if objective.is_met_by(value) else distance


@dataclass(frozen=True)
class Search:
    values: SearchRange
    probes: Sequence[Probe]

    @property
    def most_runs(self) -> int:
        """20 for 512 values."""
        return max(2 * math.ceil(math.log2(self._last_step + 1)) + 2, _LEAST_RUNS)

    @property
    def edge(self) -> Edge:
        by_value = self._by_value()
        tried = sorted(by_value)
        if not tried:
            return Edge(None, None)
        means, counts = zip(*((fmean(by_value[value]), len(by_value[value])) for value in tried), strict=True)
        from scipy.optimize import isotonic_regression  # It is slow to import.

        fitted = isotonic_regression(means, weights=counts).x
        meeting = int(np.count_nonzero(fitted < 0))
        return Edge(max(tried[:meeting], default=None), min(tried[meeting:], default=None))

    def next_value(self) -> float | None:
        """None once it is over."""
        if len(self.probes) >= self.most_runs:
            return None
        edge = self.edge
        between = self._between(edge)
        if between is not None:
            return between
        by_value = self._by_value()
        unsure = [value for value in edge if value is not None and not self._is_sure(value, value == edge.meets)]
        return min(unsure, key=lambda value: len(by_value[value]), default=None)

    @property
    def _last_step(self) -> int:
        return math.floor((self.values.highest - self.values.lowest) / self.values.step + 1e-9)

    def _step_of(self, value: float) -> int:
        return round((value - self.values.lowest) / self.values.step)

    def _at_step(self, step: int) -> float:
        value: float = canonical(round(self.values.lowest + step * self.values.step, 9))
        return value

    def _between(self, edge: Edge) -> float | None:
        """Halfway on a scale of ratios, since a limit is wanted to within a few percent. An end of the range is tried
        once the edge is near it."""
        first = self._step_of(edge.meets) + 1 if edge.meets else 0
        last = self._step_of(edge.misses) - 1 if edge.misses else self._last_step
        low, high = edge.meets or self._at_step(0), edge.misses or self._at_step(self._last_step)
        if first > last or (edge.meets and edge.misses and high / low <= _CLOSE):
            return None
        if self.probes and high / low <= 2 and not (edge.meets and edge.misses):
            return low if edge.misses else high
        return self._at_step(min(max(self._step_of(math.sqrt(low * high)), first), last))

    def _is_sure(self, value: float, is_taken_to_meet: bool) -> bool:
        overshoots = self._by_value()[value]
        if len(overshoots) < 2:
            return False
        distance = -fmean(overshoots) if is_taken_to_meet else fmean(overshoots)
        return distance > _SURE_DEVIATIONS * self._noise() / math.sqrt(len(overshoots))

    def _noise(self) -> float:
        """From the values that were run more than once."""
        groups = self._by_value().values()
        squares = sum(float(np.var(overshoots)) * len(overshoots) for overshoots in groups)
        return math.sqrt(squares / (len(self.probes) - len(groups)))

    def _by_value(self) -> dict[float, list[float]]:
        by_value = defaultdict(list)
        for probe in self.probes:
            by_value[probe.value].append(probe.overshoot)
        return by_value
