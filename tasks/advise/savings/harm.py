"""Whether a workload fared worse after a change than in the week before it."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpulake.base.text import counted, quantity
from gpulake.base.times import DAY, HOUR, Window, format_duration, format_minute
from gpulake.schemas.records.change import Changed
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.schemas.telemetry.series import Floats
from gpulake.tasks.advise.levels import at_the_same_hours
from gpulake.tasks.advise.savings.changes import Move
from gpulake.tasks.advise.sizing.history import Rows
from gpulake.tasks.models.values import QUARTER, SATURATED_FROM

BASELINE = 7 * DAY
STRAIN_COLUMNS = ("end", "throttled_share", "restarts", "gpu_busy", "sm_active", "request_seconds", "requests")

_THROTTLED_FROM = 0.1
_LEAST_TIME = 2 * QUARTER
_LEAST_RESTARTS = 3
_LEAST_REQUESTS = 30
_LEAST_SLOWDOWN = 1.25


class Signs(NamedTuple):
    """Of one container."""

    strain: Rows
    oom_kills: Floats
    waiting: Floats
    """The ends of the five minutes in which one of its pods was pending."""


class _Question(NamedTuple):
    signs: Signs
    after: Window
    tolerated_slowdown: float

    @property
    def before(self) -> Window:
        """The quarter of an hour in which it changed is not in it."""
        return Window(self.after.start - BASELINE, self.after.start)

    def worse(self, ends: Floats, least: float) -> Floats:
        """The events after the change, if their worst day had `least` of them, and over twice the worst before."""
        before, after = (ends[(ends > own.start) & (ends <= own.end)] for own in (self.before, self.after))
        is_worse = _most_in_a_day(after) >= least and _most_in_a_day(after) > 2 * _most_in_a_day(before)
        return after if is_worse else np.empty(0)

    def quarters_from(self, column: str, level: float) -> Floats:
        strain = self.signs.strain
        return self.worse(strain["end"][strain[column] >= level], _LEAST_TIME / QUARTER)


def _most_in_a_day(times: Floats) -> int:
    return int((times.searchsorted(times + DAY) - np.arange(len(times))).max(initial=0))


def _oom_kills(question: _Question) -> str | None:
    kills = question.worse(question.signs.oom_kills, 1)
    if not len(kills):
        return None
    return f"It was OOM-killed {counted(len(kills), 'time')}, first by {format_minute(int(kills[0]))} UTC."


def _restarts(question: _Question) -> str | None:
    strain = question.signs.strain
    counts = np.nan_to_num(strain["restarts"]).round().astype(int)
    restarts = question.worse(np.repeat(strain["end"], counts), _LEAST_RESTARTS)
    return f"It restarted {counted(len(restarts), 'time')}." if len(restarts) else None


def _throttling(question: _Question) -> str | None:
    quarters = len(question.quarters_from("throttled_share", _THROTTLED_FROM))
    return f"Its CPU was throttled for {format_duration(quarters * QUARTER)}." if quarters else None


def _saturation(question: _Question) -> str | None:
    quarters = max(len(question.quarters_from(column, SATURATED_FROM)) for column in ("gpu_busy", "sm_active"))
    return f"Its GPUs were saturated for {format_duration(quarters * QUARTER)}." if quarters else None


def _waiting(question: _Question) -> str | None:
    intervals = len(question.worse(question.signs.waiting, _LEAST_TIME / USAGE_INTERVAL))
    return f"A pod of it was pending for {format_duration(intervals * USAGE_INTERVAL)}." if intervals else None


def _latency(question: _Question) -> str | None:
    """In the first week, since traffic drifts."""
    strain, (start, end) = question.signs.strain, (question.after.start, question.after.end)
    before, after = strain.between(start - BASELINE, start), strain.between(start, min(end, start + BASELINE))
    if not len(before) or len(after) * QUARTER < HOUR:
        return None
    latencies = []
    for rows, weights in ((before, at_the_same_hours(before["end"], after["end"])), (after, np.ones(len(after)))):
        if np.nansum(rows["requests"][weights > 0]) < _LEAST_REQUESTS:
            return None
        latencies.append(float(np.nansum(rows["request_seconds"] * weights) / np.nansum(rows["requests"] * weights)))
    was, now = latencies
    if now <= was * question.tolerated_slowdown:
        return None
    return f"Its mean latency went from {quantity(was, 'seconds')} to {quantity(now, 'seconds')}."


_CUTS_THAT_CAUSE: dict[Callable[[_Question], str | None], tuple[Changed, ...]] = {
    _oom_kills: ("memory", "replicas"),
    _restarts: ("gpu",),
    _throttling: ("cpu", "replicas"),
    _saturation: ("gpu", "replicas"),
    _latency: ("cpu", "gpu", "replicas"),
}


def harm_of(
    move: Move, moves: Sequence[Move], signs: Sequence[Signs], end: int, max_slowdown: float | None
) -> str | None:
    """`signs` are those of the containers that it touched, and `moves` all of its workload's."""
    tolerated = max(max_slowdown or 1, _LEAST_SLOWDOWN)
    sentences = [
        next(filter(None, (symptom(_Question(own, after, tolerated)) for own in signs)), None)
        for symptom, after in _suspicions(move, moves, end)
    ]
    return " ".join(filter(None, sentences)) or None


def _suspicions(
    move: Move, moves: Sequence[Move], end: int
) -> Iterator[tuple[Callable[[_Question], str | None], Window]]:
    """A change answers for a symptom until it is changed again, or a later cut could be the cause."""
    until = min((other.at for other in moves if other.at > move.at and other.is_of_the_same(move)), default=end)
    if move.resource == "gpu" or (move.timeline and move.is_raise):
        yield _waiting, Window(move.at, min(until, move.at + DAY))
    for symptom, causes in _CUTS_THAT_CAUSE.items():
        if move.is_cut and move.resource in causes:
            rivals = (
                other.at for other in moves if other.at > move.at + HOUR and other.is_cut and other.resource in causes
            )
            yield symptom, Window(move.at, min([until, *rivals]))
