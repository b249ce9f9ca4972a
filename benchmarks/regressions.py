"""False alarms and power of the verdicts, on seeded synthetic nights: a run a night, 2% noise, 20 earlier nights.

Apache Otava is measured on the same series if it is installed. Either raises an alarm when, given the 20 nights and
the K that follow, it reports a change for the worse within those K.
"""

import sys
from collections.abc import Callable

import numpy as np

from benchmarks.report import verdict
from gpulake.schemas.config.compare import Compare
from gpulake.tasks.advise.regressions.judge import Batch, Rules, against_history
from gpulake.tasks.advise.regressions.statistics import FALSE_ALARMS

Detector = Callable[[np.ndarray, int], bool]
"""Takes a row for each metric, and K."""

EARLIER, NIGHTS = 20, (1, 2, 5)


def series(chance: np.random.Generator, metrics: int, later: int, change: float = 0, drift: float = 0) -> np.ndarray:
    noise = chance.normal(0, 0.02, (metrics, EARLIER + later))
    for night in range(1, EARLIER + later):
        noise[:, night] = drift * noise[:, night - 1] + np.sqrt(1 - drift**2) * noise[:, night]
    return 100 * (1 + noise) * np.where(np.arange(EARLIER + later) < EARLIER, 1, 1 + change)


def gpulake(values: np.ndarray, last: int) -> bool:
    rules = Rules(1, Compare().least_effect, FALSE_ALARMS / len(values), Compare().history)
    figures = ([Batch(at, ("",), (value,)) for at, value in enumerate(row)] for row in values.tolist())
    return any(against_history(nights[:-last], nights[-last:], rules).verdict == "regression" for nights in figures)


def gpulake_nightly(values: np.ndarray, last: int) -> bool:
    """As the nightly flow asks: each night alone, and an alarm on any of them counts."""
    return any(gpulake(values[:, : EARLIER + night + 1], 1) for night in range(last))


def otava(values: np.ndarray, last: int) -> bool:
    from otava.series import Metric, Series

    data = {str(index): row for index, row in enumerate(values.tolist())}
    found = Series("s", None, list(range(values.shape[1])), dict.fromkeys(data, Metric(-1, 1.0)), data, {}).analyze()
    points = (point for own in found.change_points.values() for point in own)
    return any(point.index >= EARLIER and point.forward_change_percent() > 0 for point in points)


def rate(detector: Detector, trials: int, last: int, metrics: int = 1, **truth: float) -> float:
    chance = np.random.default_rng(last)
    return 100 * float(np.mean([detector(series(chance, metrics, last, **truth), last) for _ in range(trials)]))


CASES = {
    "false alarms, 1 metric": ({}, [{"at_most": 1.5}] * 3),
    "false alarms, 20 metrics": ({"metrics": 20}, [{"at_most": 1.5}] * 3),
    "false alarms, autocorrelation 0.5": ({"drift": 0.5}, [{"at_most": 5}] * 3),
    "+5% found": ({"change": 0.05}, [{"at_least": share} for share in (40, 70, 95)]),
}


def main() -> None:
    met = []
    for title, (truth, targets) in CASES.items():
        for last, target in zip(NIGHTS, targets, strict=True):
            trials = 4000 if "metrics" in truth else 10_000
            met.append(verdict(f"% {title}, after {last}", rate(gpulake, trials, last, **truth), **target))
    print(
        "A night at a time, +5% found by night 1, 2, 5:",
        [round(rate(gpulake_nightly, 2000, last, change=0.05)) for last in NIGHTS],
    )
    chance = np.random.default_rng(0)
    lasting = np.mean([gpulake(series(chance, 1, 100, change=0.1), 1) for _ in range(1000)])
    print(f"+10% that has lasted 100 nights is still found on {lasting:.0%} of them.")
    quiet = np.mean([gpulake(series(chance, 1, 300), 1) for _ in range(3000)])
    print(f"False alarms after 320 unchanged nights: {quiet:.1%}.")
    try:
        for title, (truth, _) in CASES.items():
            trials = 200 if "metrics" in truth else 1000
            print(
                f"Otava, % {title}, after 1, 2, 5:", [round(rate(otava, trials, last, **truth), 1) for last in NIGHTS]
            )
    except ImportError:
        print("Otava is not installed: pip install apache-otava")
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
