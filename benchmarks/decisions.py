"""How often `search` and `ab` are right, in seeded simulations of noisy runs."""

import itertools
import math
import sys
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from benchmarks.report import verdict
from gpulake.schemas.config.benchmark import SearchRange
from gpulake.schemas.config.compare import Compare
from gpulake.schemas.records.commits import RunDetails, RunRow
from gpulake.schemas.records.measurements import Result
from gpulake.schemas.slo import Objective
from gpulake.tasks.advise.regressions.turns import Contest, Round, judge_rounds, looks
from gpulake.tasks.advise.sweeps.search import Probe, Search, overshoot_of

RANGE = SearchRange(lowest=1, highest=512)
TARGET = Objective.parse("latency_0 < 1s")
MOST_ROUNDS = 16

Shape = Callable[[float], float]
"""Latency over its target, from the load over its limit."""
SHAPES: dict[str, Shape] = {
    "in proportion to the load": lambda load: load,
    "half of it fixed": lambda load: (1 + load) / 2,
    "as in a queue": lambda load: 0.25 / max(1 - 0.75 * load, 0.01),
    "a cliff": lambda load: 0.5 if load <= 1 else 5,
}

_IDS = itertools.count()
_ROW = RunRow(
    **dict.fromkeys(("exit_code", "reason", "image", "git_commit", "hardware", "flow_run_id", "resources")),
    **dict.fromkeys(("started_at", "ended_at", "window_start", "window_end", "repeat_index"), 0),
    **dict.fromkeys(("benchmark", "run_id", "batch_id", "cluster"), "synthetic"),
    status="succeeded",
    quality="complete",
    window_from="process",
    params="{}",
    tags={},
    purpose="ab",
    notes=[],
)


def a_run(*latencies: float) -> RunDetails:
    results = [Result(metric=f"latency_{index}", value=value, better="lower") for index, value in enumerate(latencies)]
    return RunDetails(replace(_ROW, run_id=str(next(_IDS))), results, sources=())


def search_trials(shape: Shape, trials: int, noise: float = 0.03) -> tuple[float, list[int]]:
    """The share that land within 5% or one step of the limit, and the runs that each took."""
    random = np.random.default_rng(0)
    hits, counts = 0, []
    for limit in np.exp(random.uniform(math.log(1.5), math.log(500), trials)):
        probes: list[Probe] = []
        while (value := Search(RANGE, probes).next_value()) is not None:
            latency = shape(value / limit) * (1 + random.normal(0, noise))
            probes.append(Probe(value, overshoot_of(a_run(latency), [TARGET])))
        found, truth = Search(RANGE, probes).edge.meets or 0, math.floor(limit)
        hits += abs(found - truth) <= max(0.05 * truth, 1)
        counts.append(len(probes))
    return hits / trials, counts


def ab_trials(slowdown: float, trials: int, figures: int = 1, drift: float = 0) -> tuple[float, list[int]]:
    """The share that end in a regression, at 2% noise. Only the first figure is slower. `drift` is that of a run."""
    random = np.random.default_rng(0)
    alarms, counts = 0, []
    for _ in range(trials):
        rounds: list[Round] = []
        for look in looks(MOST_ROUNDS):
            while len(rounds) < look:
                base, head = 1 + random.normal(0, 0.02, (2, figures))
                head[0] *= 1 + slowdown
                later = head if len(rounds) % 2 == 0 else base
                later *= 1 + drift
                level = (1 + drift) ** (2 * len(rounds))
                rounds.append(Round([a_run(*level * base)], [a_run(*level * head)]))
            judged = judge_rounds(rounds, Contest("base", MOST_ROUNDS, Compare()))
            if judged.is_settled:
                break
        alarms += any(row.verdict == "regression" for row in judged.rows)
        counts.append(len(rounds))
    return alarms / trials, counts


def main() -> None:
    met = []
    for name, shape in SHAPES.items():
        share, counts = search_trials(shape, 2000)
        print(f"Latency {name}: a median of {np.median(counts):g} runs, and at most {max(counts)}")
        met.append(verdict("% of searches near the limit", 100 * share, at_least=95))
        met.append(max(counts) <= 20)
    for words, settings in {
        "one figure": {},
        "twenty figures": {"figures": 20},
        "1% drift a run": {"drift": 0.01},
    }.items():
        found, counts = ab_trials(0.05, 1000, **settings)
        print(f"ab, {words}: a median of {np.median(counts):g} rounds to find +5%")
        met.append(verdict("% found", 100 * found, at_least=90))
        met.append(verdict("% false alarms", 100 * ab_trials(0, 3000, **settings)[0], at_most=1.5))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
