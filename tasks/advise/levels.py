"""The levels at which a number stood, such as a request or a count of replicas."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpulake.base.times import DAY
from gpulake.schemas.telemetry.series import Floats

_REVERSALS_OF_AN_AUTOSCALER = 3
_WEEK = 7 * DAY


class Level(NamedTuple):
    since: int
    value: float


def lasting_levels(times: Floats, values: Floats, least_count: int) -> list[Level]:
    """Those that stood for so many values in a row, and so were more than a rollout's surge. NaN is passed over."""
    times, values = times[~np.isnan(values)], values[~np.isnan(values)]
    firsts = np.flatnonzero(np.diff(values, prepend=np.nan) != 0)
    levels: list[Level] = []
    for first in firsts[np.diff(firsts, append=len(values)) >= least_count]:
        if not levels or levels[-1].value != values[first]:
            levels.append(Level(int(times[first]), float(values[first])))
    return levels


def is_autoscaled(replicas: Sequence[Level]) -> bool:
    """A person changes the count, and may change it back. An autoscaler turns round again and again."""
    moves = [(after.since, after.value > before.value) for before, after in pairwise(replicas)]
    turns = [at for (_, was_rise), (at, is_rise) in pairwise(moves) if is_rise != was_rise]
    return any(
        last - first < _WEEK for first, last in zip(turns, turns[_REVERSALS_OF_AN_AUTOSCALER - 1 :], strict=False)
    )


def at_the_same_hours(earlier: Floats, later: Floats) -> Floats:
    """Weights for earlier times, by which they compare with the later ones however load varies through a day."""
    hour_of_day = (np.concatenate([earlier, later]) % DAY // (DAY // 24)).astype(int)
    before, after = hour_of_day[: len(earlier)], hour_of_day[len(earlier) :]
    weights: Floats = np.bincount(after, minlength=24)[before] / np.bincount(before, minlength=24)[before]
    return weights if weights.any() else np.ones(len(earlier))
