"""The changes in a workload's timelines, and whether each is one that was advised."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpulake.base.times import DAY
from gpulake.schemas.gpu.nvidia.mig import IDLE
from gpulake.schemas.records.change import Changed, Setting
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.schemas.telemetry.series import Floats
from gpulake.tasks.advise.levels import Level, is_autoscaled, lasting_levels
from gpulake.tasks.advise.savings.timelines import RESOURCES, Timeline

OLDEST_ADVICE = 15 * DAY

_LEAST_INTERVALS = 6
_NEAR = 0.1
_KINDS_WITHOUT_A_COUNT = ("Job", "JobSet", "DaemonSet")
"""How their names end."""


class Advised(NamedTuple):
    """A row of the model `landed_advice`."""

    advice_id: str
    as_of: int
    namespace: str
    workload: str
    pod_group: str | None
    container: str | None
    resource: str
    request_value: float | None
    limit_value: float | None
    mig_profile: str | None
    replicas_needed: int | None


class Move(NamedTuple):
    at: int
    resource: Changed
    timeline: Timeline | None
    """None for the workload's replicas."""
    before: Setting
    after: Setting
    advice_id: str | None = None

    @property
    def is_cut(self) -> bool:
        """To add a limit is one too. So is a move to another card, which may be slower."""
        before, after = self.before, self.after
        is_lower = (after.value or 0) < (before.value or 0) or (after.limit or math.inf) < (before.limit or math.inf)
        return is_lower or after.gpu_model != before.gpu_model

    @property
    def is_raise(self) -> bool:
        return self._replace(before=self.after, after=self.before).is_cut

    def is_of_the_same(self, other: "Move") -> bool:
        return self.resource == other.resource and self.timeline is other.timeline


class History(NamedTuple):
    """One workload's."""

    timelines: Sequence[Timeline]
    moves: Sequence[Move]
    """In order of time."""
    first_replicas: float | None
    """None where no person sets their number."""


def history_of(timelines: Sequence[Timeline], times: Floats, advice: Sequence[Advised]) -> History:
    """`advice` has the newest first."""
    moves = [
        Move(after.since, resource, timeline, before.setting, after.setting)
        for timeline in timelines
        for resource in RESOURCES
        for before, after in pairwise(timeline.steps[resource])
    ]
    counts = lasting_levels(times, np.max([timeline.replicas for timeline in timelines], axis=0), _LEAST_INTERVALS)
    has_count = not (
        (timelines[0].subject.workload_kind or "").endswith(_KINDS_WITHOUT_A_COUNT) or is_autoscaled(counts)
    )
    if has_count:
        moves += _moves_of_replicas(counts, advice)
    moves = [move._replace(advice_id=_advice_followed(move, advice)) for move in moves]
    first = next((level.value for level in counts if level.value), None) if has_count else None
    return History(timelines, sorted(moves, key=lambda move: move.at), first)


def _moves_of_replicas(counts: Sequence[Level], advice: Sequence[Advised]) -> Iterator[Move]:
    """Workloads begin and end all the time. That is a change only where one is stopped on advice."""
    before = None
    for since, count in counts:
        move = Move(since, "replicas", None, Setting(before), Setting(count))
        if not count and not (before and _advice_followed(move, advice)):
            continue
        if before not in (None, count):
            yield move
        before = count


def _advice_followed(move: Move, advice: Sequence[Advised]) -> str | None:
    timely = (row for row in advice if move.at - OLDEST_ADVICE <= row.as_of <= move.at + USAGE_INTERVAL)
    return next((row.advice_id for row in timely if _follows(move, row)), None)


def _follows(move: Move, row: Advised) -> bool:
    after = move.after
    if move.timeline is None:
        return move.is_cut and (row.replicas_needed == after.value if after.value else row.mig_profile == IDLE)
    subject = move.timeline.subject
    if (row.container, row.resource) != (subject.container, move.resource) or row.pod_group not in (
        None,
        subject.pod_group,
    ):
        return False
    if move.resource == "gpu":
        return move.before.profile != after.profile and row.mig_profile == (after.profile or IDLE)
    sides = ((move.before.value, after.value, row.request_value), (move.before.limit, after.limit, row.limit_value))
    moved = [(now, advised) for was, now, advised in sides if now != was and advised]
    return bool(moved) and all(abs((now or 0) - advised) <= _NEAR * advised for now, advised in moved)
