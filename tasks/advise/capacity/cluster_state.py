"""A cluster at one moment, from `usage`."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from gpulake.base.groups import grouped
from gpulake.base.times import DAY, Window
from gpulake.schemas.records.capacity import Room
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.schemas.telemetry.series import Entity
from gpulake.tasks.models import Models

Key = tuple[str, ...]


class _Level(NamedTuple):
    start: int
    value: float
    labels: dict[str, str | None]
    """With its entity columns."""


@dataclass(frozen=True)
class ClusterState:
    """A cluster at the edge between two five-minute intervals. A series counts only if it has a row on both sides of
    that edge, so that a pod and the one that replaced it are not added together."""

    models: Models
    at: int

    @classmethod
    def newest(cls, models: Models, signals: Sequence[str]) -> Self | None:
        last_day = models.within(Window(models.period.end - DAY, models.period.end))
        at = max(last_day.table("signals_present", signals=signals)["newest"].to_pylist(), default=None)
        return cls(models, at) if at else None

    def room(
        self, scheduler: str, pool: str, resource: str, allocatable: float | None = None, requested: float | None = None
    ) -> Room:
        """A row for this cluster and moment."""
        headroom = None if allocatable is None or requested is None else max(allocatable - requested, 0)
        return Room(self.at, self.models.cluster, scheduler, pool, resource, allocatable, requested, headroom=headroom)

    def read(self, signal: str, *names: str, column: str = "mean_value") -> dict[Key, float]:
        """By some entity columns and labels, a missing one as empty text. Series that differ in nothing else are
        copies, as from two replicas of an exporter, and the highest stands for them."""
        before: set[Key] = set()
        after: dict[Key, float] = {}
        for row in self._levels(signal, column):
            key = tuple(row.labels.get(name) or "" for name in names)
            if row.start < self.at:
                before.add(key)
            else:
                after[key] = max(after.get(key, row.value), row.value)
        return {key: value for key, value in after.items() if key in before}

    def total(self, signal: str, *names: str) -> float | None:
        levels = self.read(signal, *names)
        return sum(levels.values()) if levels else None

    def active_pods(self) -> set[Key] | None:
        """Those that have not finished. None where no phases are collected."""
        pods = self._at_the_edge.table("pods_at_edge", at=self.at).to_pylist()
        return {(pod["namespace"], pod["pod"]) for pod in pods if pod["is_active"]} if pods else None

    @property
    def _at_the_edge(self) -> Models:
        return self.models.within(Window(self.at - USAGE_INTERVAL, self.at + USAGE_INTERVAL))

    def _levels(self, signal: str, column: str) -> list[_Level]:
        return _read_levels(self._at_the_edge, signal, column)


@dataclass(frozen=True)
class ReplayedState(ClusterState):
    """One of many moments of a period. Each signal is read once for them all, so it suits those of few series."""

    remembered: dict[tuple[str, str], dict[int, list[_Level]]]

    def _levels(self, signal: str, column: str) -> list[_Level]:
        if (signal, column) not in self.remembered:
            levels = _read_levels(self.models, signal, column)
            self.remembered[signal, column] = grouped(levels, lambda level: level.start)
        by_start = self.remembered[signal, column]
        return by_start[self.at - USAGE_INTERVAL] + by_start[self.at]


def replay(models: Models, moments: Iterable[int]) -> Iterator[ClusterState]:
    remembered: dict[tuple[str, str], dict[int, list[_Level]]] = {}
    return (ReplayedState(models, at, remembered) for at in moments)


def _read_levels(models: Models, signal: str, column: str) -> list[_Level]:
    return [
        _Level(row["start"], row[column], json.loads(row["labels"]) | {name: row[name] for name in Entity._fields})
        for row in models.table("levels", signal=signal).to_pylist()
    ]
