"""A cluster at one moment, from `usage`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from gpulake.base.times import DAY, Window
from gpulake.schemas.records.capacity import Room
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.schemas.telemetry.series import Entity
from gpulake.tasks.advise.lookback import Lookback

Key = tuple[str, ...]


class _Level(NamedTuple):
    start: int
    value: float
    labels: str
    entity: list[str | None]


@dataclass(frozen=True)
class ClusterState:
    """A cluster at the edge between two five-minute intervals. A series counts only if it has a row on both sides of
    that edge, so that a pod and the one that replaced it are not added together."""

    lookback: Lookback
    at: int

    @classmethod
    def newest(cls, lookback: Lookback, signals: Sequence[str]) -> Self | None:
        usage = lookback.usage(signals, Window(lookback.window.end - DAY, lookback.window.end))
        at = lookback.snapshot.value(f"SELECT epoch_ms(max(ts)) FROM {usage}")
        return cls(lookback, at) if at else None

    def room(
        self, scheduler: str, pool: str, resource: str, allocatable: float | None = None, requested: float | None = None
    ) -> Room:
        """A row for this cluster and moment."""
        headroom = None if allocatable is None or requested is None else max(allocatable - requested, 0)
        return Room(
            self.at, self.lookback.cluster, scheduler, pool, resource, allocatable, requested, headroom=headroom
        )

    def read(self, signal: str, *names: str, column: str = "mean_value") -> dict[Key, float]:
        """By some entity columns and labels, a missing one as empty text. Series that differ in nothing else are
        copies, as from two replicas of an exporter, and the highest stands for them."""
        usage = self.lookback.usage([signal], Window(self.at - USAGE_INTERVAL, self.at + USAGE_INTERVAL))
        query = f"SELECT epoch_ms(ts) AS start, {column} AS value, labels, [{', '.join(Entity._fields)}] AS entity"
        before: set[Key] = set()
        after: dict[Key, float] = {}
        for row in self.lookback.snapshot.rows(_Level, f"{query} FROM {usage}"):
            labels = json.loads(row.labels) | dict(zip(Entity._fields, row.entity, strict=True))
            key = tuple(labels.get(name) or "" for name in names)
            if row.start < self.at:
                before.add(key)
            else:
                after[key] = max(after.get(key, row.value), row.value)
        return {key: value for key, value in after.items() if key in before}

    def total(self, signal: str, *names: str) -> float | None:
        found = self.read(signal, *names)
        return sum(found.values()) if found else None
