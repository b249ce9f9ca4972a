"""When a fleet's containers ran, and so how many replicas a workload had.

kube-state-metrics knows best, since a pod that crashes holds its resources and shows little use. Without it, or for a
pod that it does not know, a container ran while cAdvisor or a GPU told of it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gpulake.base.groups import grouped
from gpulake.base.times import Window
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.schemas.records.recommendation import TERMS
from gpulake.tasks.advise.sizing.pods import ContainerKey, Pods
from gpulake.tasks.models import Models
from gpulake.tasks.models.values import QUARTER

_EXPORTERS = ("cadvisor", "gpus", "kube-state")
_FINISHED = {"Succeeded", "Failed"}


class _Presence(NamedTuple):
    """A row of the model `presence`."""

    namespace: str | None
    pod: str | None
    name: str | None
    """A container's, or a phase's."""
    first: int
    last: int
    """The start of its last interval."""
    last_seconds: float
    seconds: dict[str, float]
    """By term."""


class _Source:
    """What one exporter told of. An hour that was not collected says nothing about how many replicas ran."""

    def __init__(self, rows: Sequence[_Presence]) -> None:
        self.reported = next((row for row in rows if row.pod is None), None)
        self.rows = {
            ContainerKey(row.namespace, row.pod, row.name or ""): row for row in rows if row.namespace and row.pod
        }

    def share(self, row: _Presence, span: str) -> float:
        """Of a term, or of the last interval that was reported."""
        assert self.reported
        if span != "now":
            return row.seconds[span] / self.reported.seconds[span] if self.reported.seconds[span] else 0
        if row.last < self.reported.last:
            return 0
        return row.last_seconds / self.reported.last_seconds if self.reported.last_seconds else 1


class Lives:
    def __init__(self, models: Models) -> None:
        cadvisor, gpus, phases = (models.rows(_Presence, "presence", exporter=name) for name in _EXPORTERS)
        self._cadvisor, self._gpus, self._state = _Source(cadvisor), _Source(gpus), _Source(phases)
        self._phases: dict[tuple[str, str], dict[str, list[_Presence]]] = defaultdict(lambda: defaultdict(list))
        for row in phases:
            if row.namespace and row.pod:
                self._phases[row.namespace, row.pod][row.name or ""].append(row)
        self._namespaces = {namespace for namespace, _ in self._phases}
        self.containers = self._cadvisor.rows.keys() | self._gpus.rows.keys()
        """Those whose use was measured."""

    @property
    def has_phases(self) -> bool:
        return bool(self._phases)

    def recency(self, key: ContainerKey) -> tuple[int, int]:
        """To sort by: the last and the first time at which it ran."""
        running = self._phases.get(key.pod_key, {}).get("Running", [])
        rows = [*running, *(source.rows[key] for source in (self._cadvisor, self._gpus) if key in source.rows)]
        return max((row.last for row in rows), default=0), min((row.first for row in rows), default=0)

    def span(self, key: ContainerKey) -> Window:
        """To the end of the last five minutes in which it ran. It is empty for one that never did."""
        rows = self._phases.get(key.pod_key, {}).get("Running") or [
            source.rows[key] for source in (self._cadvisor, self._gpus) if key in source.rows
        ]
        end = max((row.last + USAGE_INTERVAL for row in rows), default=0)
        return Window(min((row.first for row in rows), default=0), end)

    def had_finished(self, key: ContainerKey) -> bool:
        """Before the first term began. Such a pod goes on reporting its requests."""
        return key.pod_key in self._phases and self._phases[key.pod_key].keys() <= _FINISHED

    def is_unscheduled(self, key: ContainerKey, pods: Pods) -> bool:
        return self._phases.get(key.pod_key, {}).keys() == {"Pending"} and not pods.node(key)

    def replicas(self, keys: Iterable[ContainerKey], pods: Pods) -> dict[str, float]:
        """The mean number by term, and the number `now`. A term whose samples cover no time has none."""
        by_replica = [[self._shares(key, pods) for key in own] for own in grouped(keys, pods.replica).values()]
        reported = [source.reported for source in (self._cadvisor, self._gpus, self._state) if source.reported]
        terms = [term for term in TERMS if any(presence.seconds[term] for presence in reported)]
        replicas = {span: sum(max(pod[span] for pod in own) for own in by_replica) for span in ("now", *terms)}
        return replicas | {"now": round(replicas["now"])}

    def pods_per_replica(self, keys: Sequence[ContainerKey], pods: Pods) -> int:
        """Of those that ran last. `keys` have the newest last."""
        latest = self.span(keys[-1]).end - QUARTER
        return max(Counter(pods.replica(key) for key in keys if self.span(key).end > latest).values())

    def _shares(self, key: ContainerKey, pods: Pods) -> dict[str, float]:
        source = self._cadvisor if key in self._cadvisor.rows else self._gpus
        seen = source.rows.get(key)
        shares = {span: source.share(seen, span) if seen else 0 for span in ("now", *TERMS)}
        if key.pod_key in self._phases and not pods.is_init(key):
            holding = self._while_holding_its_node(key, pods)
            stated = {span: sum(self._state.share(row, span) for row in holding) for span in shares}
            shares |= {term: max(shares[term], stated[term]) for term in TERMS}
            if self._is_state_current(source):
                shares["now"] = stated["now"]
        elif key.pod_key not in self._phases and key.namespace in self._namespaces and source is self._gpus:
            shares["now"] = 0  # A GPU can go on wearing the name of a pod that has been deleted.
        return shares

    def _while_holding_its_node(self, key: ContainerKey, pods: Pods) -> list[_Presence]:
        """A pod whose init container crashes, or whose image cannot be pulled, stays Pending on its node."""
        phases = self._phases[key.pod_key]
        if phases.keys() == {"Pending"} and pods.node(key):
            return phases["Pending"]
        return phases.get("Running", [])

    def _is_state_current(self, other: _Source) -> bool:
        assert self._state.reported
        return not other.reported or self._state.reported.last >= other.reported.last - QUARTER
