"""From a benchmark's matrix and repeats to the runs of a batch."""

import itertools
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gpulake.base.errors import UsageError, is_from_form
from gpulake.base.text import listed
from gpulake.schemas.config.benchmark import MOST_RUNS, Benchmark
from gpulake.schemas.fields import canonical, typed
from gpulake.schemas.records.commits import RunDetails
from gpulake.schemas.records.steps import Resources
from gpulake.schemas.templates import Parameters, as_text

Scalar = bool | int | float | str
Overriding = Mapping[str, Scalar | Sequence[Scalar]]
"""For each parameter, one value in place of its own, or several."""

_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf)", re.IGNORECASE)


@dataclass(frozen=True)
class PlannedRun:
    params: Parameters
    repeat_index: int
    size: Resources | None = None
    """What a proof is held to."""

    def is_search_of(self, benchmark: Benchmark) -> bool:
        """Whether it stands for all the probes of a point."""
        return bool(benchmark.search.keys() - self.params.keys())

    def first_params(self, benchmark: Benchmark) -> Parameters:
        """Such as its templates can be checked with."""
        return {name: canonical(values.lowest) for name, values in benchmark.search.items()} | dict(self.params)


class RunPlan(ABC):
    """A batch asks it for one run after another, so it can choose each from the results so far."""

    @abstractmethod
    def next_run(self, made: Sequence[RunDetails]) -> PlannedRun | None:
        """`made` has the runs that it has asked for, in order. None ends the batch."""


@dataclass(frozen=True)
class FixedPlan(RunPlan):
    runs: Sequence[PlannedRun]

    def next_run(self, made: Sequence[RunDetails]) -> PlannedRun | None:
        return self.runs[len(made)] if len(made) < len(self.runs) else None


def plan_runs(name: str, benchmark: Benchmark, overrides: Overriding, repeats: int | None) -> list[PlannedRun]:
    """The whole matrix, then the whole matrix again, so that slow drift touches every configuration alike."""
    own = {
        key: _values_of(benchmark, key, given) for key, given in overrides.items() if key in benchmark.parameter_names
    }
    for key, values in own.items():
        _check_kind(name, benchmark, key, values)
    axes = benchmark.matrix | own
    repeats = repeats or benchmark.repeats
    if benchmark.search.keys() - own.keys():  # A search repeats where it needs to, and starts from these points.
        repeats = 1
    count = math.prod(map(len, axes.values())) * repeats
    if count > MOST_RUNS:
        raise UsageError(f'Benchmark "{name}" would make {count:,} runs, and the limit is {MOST_RUNS:,}. Split it.')
    return [
        PlannedRun({**benchmark.params, **dict(zip(axes, values, strict=True))}, repeat_index)
        for repeat_index in range(repeats)
        for values in itertools.product(*axes.values())
    ]


def describe_values(given: Scalar | Sequence[Scalar]) -> str:
    return ", ".join(map(as_text, _as_list(given)))


def _values_of(benchmark: Benchmark, key: str, given: Scalar | Sequence[Scalar]) -> list[Scalar]:
    """A form has one field for a parameter, in which `1, 3` means two values. A comma can also be part of one, as in a
    prompt, so text is split only into numbers for a parameter that takes numbers, or into values that it has."""
    if not (is_from_form() and isinstance(given, str) and "," in given):
        return _as_list(given)
    configured = benchmark.matrix.get(key) or [benchmark.params.get(key, 0)]
    parts = [typed(part.strip()) for part in given.split(",") if part.strip()]
    are_numbers = not any(isinstance(value, str) for value in (*configured, *parts))
    are_known = all(part in configured for part in parts)
    return parts if parts and (are_numbers or are_known) else [given]


def _check_kind(name: str, benchmark: Benchmark, key: str, values: Sequence[Scalar]) -> None:
    """A slip of the hand would otherwise start the command, and land as its failure."""
    configured = benchmark.matrix.get(key) or [benchmark.params.get(key, 0)]
    kinds = set(map(_kind_of, configured))
    if any(isinstance(value, str) for value in configured):
        return
    for value in values:
        if _kind_of(value) not in kinds:
            raise UsageError(
                f'The parameter "{key}" of {name} takes {listed(kinds)}, and "{as_text(value)}" is not one. '
                "If it takes other values too, put its configured one in quotes."
            )


def _kind_of(value: Scalar) -> str:
    if as_text(value) in ("true", "false"):
        return "true or false"
    return "a number" if _NUMBER.fullmatch(as_text(value)) else "text"


def _as_list(given: Scalar | Sequence[Scalar]) -> list[Scalar]:
    return [given] if isinstance(given, str | int | float) else list(given)
