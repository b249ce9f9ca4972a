"""Sizing rules on held-out days: how often each is breached, and how much it leaves unused.

KRR's and VPA's rules are written here from their descriptions, and applied to 15-minute aggregates.
"""

import sys
from collections.abc import Callable, Iterator

import numpy as np

from benchmarks.report import verdict
from gpulake.base.text import GIB, MIB
from gpulake.base.times import DAY
from gpulake.schemas.records.recommendation import Subject
from gpulake.tasks.advise.sizing.history import COMPUTE_COLUMNS, Rows, Workload, cpu_need
from gpulake.tasks.advise.sizing.policies import POLICIES
from gpulake.tasks.advise.sizing.policy import Question
from gpulake.tasks.models.values import QUARTER
from tests.support.traces import TRACES, read_trace

Rule = Callable[[Rows], tuple[float, float]]
"""A CPU request and a memory limit."""

HISTORIES, HELD_OUT = (1, 3, 7), 3


def policy(name: str) -> Rule:
    def rule(rows: Rows) -> tuple[float, float]:
        end = int(rows["end"][-1])
        question = Question(Workload(Subject("backtest"), end, rows), "7d", {}, end)
        return POLICIES[name].cpu(question).request_value or 0.001, POLICIES[name].memory(question).limit_value

    return rule


def krr(rows: Rows) -> tuple[float, float]:
    return np.nanpercentile(rows["cpu_busiest"], 95), np.nanmax(rows["memory_max"]) * 1.15


def vpa(rows: Rows) -> tuple[float, float]:
    def p90(values: np.ndarray, days_ago: np.ndarray) -> float:
        return np.percentile(np.nan_to_num(values), 90, weights=0.5**days_ago, method="inverted_cdf") * 1.15

    age = (rows["end"][-1] - rows["end"]) / DAY
    days = np.unique(age.astype(int))
    peaks = np.array([np.nanmax(rows["memory_max"][age.astype(int) == day]) for day in days])
    return p90(rows["cpu_busiest"], age), p90(peaks, days)


def at_least(rule: Rule, cores: float, mib: int) -> Rule:
    return lambda rows: tuple(np.maximum(rule(rows), (cores, mib * MIB)))


RULES = {name: policy(name) for name in ("balanced", "cost", "performance", "kruize")} | {
    "KRR": at_least(krr, 0.01, 100),  # the defaults of --cpu-min and --mem-min
    "KRR, no min": krr,
    "VPA": at_least(vpa, 0.025, 250),  # the defaults of its recommender
}


def synthetic(count: int = 200) -> Iterator[Rows]:
    """Seeded services with a daily cycle. Some leak until a restart, burst, spike at start-up, or change for good."""
    chance = np.random.default_rng(1)
    days = np.arange(15 * DAY // QUARTER) * QUARTER / DAY
    for index in range(count):
        load = 1 + chance.uniform(0, 0.6) * np.sin(2 * np.pi * (days + chance.random()))
        cpu = chance.lognormal(0, 1) * load * chance.lognormal(0, 0.15, len(days))
        memory = chance.lognormal(0, 1) * GIB * (1 + 0.1 * load) * chance.lognormal(0, 0.02, len(days))
        rare = chance.random(len(days)) < 1 / 400
        memory *= [
            1,
            1 + chance.uniform(0.01, 0.08) * (days % chance.uniform(2, 10)),
            np.where(rare, chance.lognormal(0.15, 0.15, len(days)), 1),
            np.where(rare, chance.uniform(1.1, 1.8), 1),
            np.where(days > chance.uniform(0, 30), chance.lognormal(0.1, 0.2), 1),
        ][index % 5]
        spread = np.maximum(np.abs(np.diff(memory, prepend=memory[0])), 0.02 * memory)
        columns = {"cpu_busiest": cpu, "cpu_mean": cpu, "cpu_max": 1.3 * cpu, "memory_max": memory}
        yield Rows.of(COMPUTE_COLUMNS, end=days * DAY + QUARTER, memory_spread=spread, **columns)


def score(rule: Rule, traces: list[Rows]) -> np.ndarray:
    """A row a trial: whether the limit was breached, its slack, the share of time that CPU fell short, its slack."""
    trials = []
    for rows in traces:
        for history in HISTORIES:
            for cut in np.arange(rows["end"][0] + history * DAY, rows["end"][-1] - HELD_OUT * DAY, DAY):
                cores, limit = rule(rows.between(cut - history * DAY, cut))
                later = rows.between(cut, cut + HELD_OUT * DAY)
                peak, need = np.nanmax(later["memory_max"]), np.nan_to_num(cpu_need(later))
                unused = 1 - np.minimum(need, cores).mean() / cores
                trials.append((peak > limit, max(1 - peak / limit, 0), np.mean(need > cores), unused))
    return np.array(trials, float)


def main() -> None:
    sets = {"Kruize's traces": [read_trace(path)[1].compute for path in TRACES], "Synthetic": list(synthetic())}
    met = []
    for title, traces in sets.items():
        if not traces:
            print(f"{title} are not here.")
            continue
        scores = {name: score(rule, traces) for name, rule in RULES.items()}
        print(f"\n{title}: {len(traces)} workloads, {len(scores['KRR'])} trials")
        print(f"{'':12}{'memory breached':>17}{'memory slack':>14}{'CPU short':>11}{'CPU slack':>11}")
        for name, trials in scores.items():
            print(
                f"{name:12}"
                + "".join(f"{value:{width}.1%}" for value, width in zip(trials.mean(0), (17, 14, 11, 11), strict=True))
            )
        more = 100 * (scores["balanced"].mean(0) - scores["KRR"].mean(0))
        met += [
            verdict("points more breaches than KRR", more[0], at_most=0),
            verdict("points more slack", more[1], at_most=5),
        ]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
