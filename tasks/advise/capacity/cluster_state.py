"""A cluster at one moment, from `usage`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from gpulake.base.times import DAY, Window
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.tasks.advise.lookback import Lookback

Key = tuple[str, ...]

_ENTITY = ("node", "namespace", "pod", "container", "gpu_uuid", "gpu_instance")


@dataclass(frozen=True)
class ClusterState:
    """The edge between two five-minute intervals. What has a row on both sides of it existed then, so pods that
    followed each other are not counted together."""

    lookback: Lookback
    at: int

    @classmethod
    def newest(cls, lookback: Lookback, signals: Sequence[str]) -> Self | None:
        usage = lookback.usage(signals, Window(lookback.window.end - DAY, lookback.window.end))
        at = lookback.rows(f"SELECT epoch_ms(max(ts)) AS ts FROM {usage}")[0]["ts"]
        return cls(lookback, at) if at else None

    def read(self, signal: str, *names: str, column: str = "mean_value") -> dict[Key, float]:
        """By some entity columns and labels, a missing one as empty text. Series that differ in nothing else are
        copies, as from two replicas of an exporter, and the highest stands for them."""
        usage = self.lookback.usage([signal], Window(self.at - USAGE_INTERVAL, self.at + USAGE_INTERVAL))
        before, after = set[Key](), dict[Key, float]()
        for row in self.lookback.rows(f"SELECT *, epoch_ms(ts) AS start FROM {usage}"):
            labels = json.loads(row["labels"]) | {name: row[name] for name in _ENTITY}
            key = tuple(labels.get(name) or "" for name in names)
            if row["start"] < self.at:
                before.add(key)
            else:
                after[key] = max(after.get(key, row[column]), row[column])
        return {key: value for key, value in after.items() if key in before}

    def total(self, signal: str, *names: str) -> float | None:
        found = self.read(signal, *names)
        return sum(found.values()) if found else None
