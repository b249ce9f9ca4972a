"""The verdict on one figure."""

import math

import numpy as np
import pytest

from benchmarks import regressions
from gpulake.tasks.advise.regressions.judge import Batch, Rules, against_chosen, against_history
from tests.support.history import noisy

LOWER_IS_BETTER = Rules(worse=1, least_effect=0.02, chance=0.01, most_batches=20)
STEADY = list(noisy(100, 20))


def nights(values):
    return [Batch(at, ("run",) * np.size(value), tuple(np.atleast_1d(value))) for at, value in enumerate(values)]


def judged(history, *candidate, rules=LOWER_IS_BETTER, **more):
    return against_history(nights(history), nights(candidate), rules, **more)


def test_the_interval_is_the_t_prediction_interval_of_the_logarithms():
    history = [100 * math.exp(0.01 * sign) for sign in (1, -1) * 10]
    found, margin = judged(history, 110), 2.5395 * 0.01 * math.sqrt(20 / 19) * math.sqrt(1 + 1 / 20)
    assert (found.verdict, found.baseline_value) == ("regression", pytest.approx(100))
    assert found.change == pytest.approx((0.1, 1.1 / math.exp(margin) - 1, 1.1 * math.exp(margin) - 1), abs=1e-5)


@pytest.mark.parametrize(
    ("history", "value", "verdict", "words"),
    [
        (STEADY, 101, "no_change", "within the noise"),
        (STEADY, 90, "improvement", "beyond the noise"),
        ([100] * 20, 101, "no_change", "threshold of 2%"),
        ([100] * 20, 103, "regression", ""),
        (STEADY[:4], 200, "inconclusive", "It has 4 earlier batches; 5 are needed."),
        ([[100, 101, 99] * 5], 200, "inconclusive", "1 earlier batch"),  # Repeats are not nights.
        (noisy(100, 20, noise=0.2), 110, "inconclusive", "would hide most changes"),
        ([0] * 20, 0, "no_change", ""),
        ([0] * 20, 1, "inconclusive", "no ratio"),
        ([*STEADY[:10], 300, *STEADY[10:18], 20], 106, "regression", ""),
        ([*STEADY, *noisy(110, 200, 1)], 110, "regression", ""),
        ([*STEADY, *noisy(110, 30, 1), *noisy(100, 10, 2)], 100, "no_change", ""),
        ([*STEADY, *noisy(80, 10, 1)], 100, "regression", ""),  # An improvement is the new level.
        ([*STEADY, *noisy(80, 10, 1)], 80, "no_change", ""),
        (noisy(100, 300) * np.linspace(1, 1.2, 300), 120, "regression", ""),  # Creeping does not hide it.
    ],
)
def test_verdicts(history, value, verdict, words):
    found = judged(history, value)
    assert found.verdict == verdict and words in found.reason


def test_a_fall_is_the_regression_where_higher_is_better():
    rules = Rules(-1, 0.02, 0.01, 20)
    assert [judged(STEADY, value, rules=rules).verdict for value in (90, 110)] == ["regression", "improvement"]


def test_an_accepted_level_is_the_baseline_at_once_with_the_noise_of_the_nights_before():
    history = [*STEADY, 110]
    assert [judged(history, value, start=20).verdict for value in (110, 120)] == ["no_change", "regression"]


def test_reruns_confirm_a_regression_or_make_it_inconclusive():
    outcomes = [judged(STEADY, 110, reruns=nights([values])) for values in ([109, 111], [100, 101])]
    assert [(one.verdict, one.confirmation) for one in outcomes] == [
        ("regression", "confirmed"),
        ("inconclusive", "not_confirmed"),
    ]


def test_one_run_is_given_more_room_than_a_night_of_many():
    history = noisy(100, 500, noise=0.05).reshape(20, 25)
    assert [judged(history, values).verdict for values in ([107] * 25, [107])] == ["regression", "no_change"]


def test_two_sides_take_their_noise_from_the_history_or_else_from_their_repeats():
    before, after = nights([[100, 100.2, 99.8]]), nights([[104, 104.2, 103.8]])
    alone = against_chosen(before, after, [], LOWER_IS_BETTER)
    assert alone.verdict == "regression" and "leaves out drift" in alone.reason
    assert against_chosen(before, after, nights(noisy(100, 20, noise=0.04)), LOWER_IS_BETTER).verdict == "no_change"
    assert against_chosen(nights([100]), nights([200]), [], LOWER_IS_BETTER).verdict == "inconclusive"


def test_a_short_seeded_simulation_keeps_false_alarms_rare_and_finds_five_percent():
    assert regressions.rate(regressions.gpulake, 100, 1, metrics=20) <= 3
    assert regressions.rate(regressions.gpulake, 500, 5, drift=0.5) <= 6
    assert regressions.rate(regressions.gpulake, 500, 5, change=0.05) >= 95


@pytest.mark.parametrize("before", [[], STEADY])
@pytest.mark.parametrize(("good", "bad"), [(1, 4), (1, 6), (1, 40), (2, 5), (4, 3), (4, 30), (5, 2), (6, 1)])
def test_a_regression_never_becomes_the_baseline_however_short_the_level_before_it(before, good, bad):
    history = [*before, *noisy(120, good, 1), *noisy(360, bad, 2)]
    found = judged(history, 360, start=len(before))
    assert (found.baseline_value, len(found.baseline)) == (pytest.approx(120, rel=0.02), good)
    assert found.verdict == ("regression" if before or good + bad > 5 else "inconclusive")


def test_one_zero_in_the_history_does_not_end_the_judging():
    assert judged([*STEADY[:10], 0, *STEADY[10:]], 150).verdict == "regression"
