"""What kube-state-metrics says about a fleet's pods: their containers, nodes, owners, labels, sizes and OOM kills."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.schemas.records.recommendation import Subject
from gpulake.schemas.resources import resource_name
from gpulake.schemas.telemetry.workloads import owner_labels_in
from gpulake.tasks.advise.sizing.history import Observation
from gpulake.tasks.models import Models, table_of
from gpulake.tasks.models.values import QUARTER

CONTAINER_COLUMNS = {"namespace": "string", "pod": "string", "container": "string"}

_DESCRIBING = ("container_info", "resource_request", "resource_limit")


class ContainerKey(NamedTuple):
    namespace: str
    pod: str
    container: str

    @property
    def pod_key(self) -> tuple[str, str]:
        return self.namespace, self.pod


def numbered(members: Sequence[Sequence[ContainerKey]]) -> pa.Table:
    """Each workload's containers, with its place in the list, for a model to join."""
    rows = ((*key, number) for number, keys in enumerate(members) for key in keys)
    return table_of(rows, **CONTAINER_COLUMNS, number="int32")


class _Fact(NamedTuple):
    """Something that kube-state-metrics said of a container, and the starts of the first and last intervals in
    which it did."""

    signal: str
    namespace: str
    pod: str
    container: str
    node: str | None
    labels: str
    value: float
    first: int
    last: int

    def label(self, name: str) -> str:
        return str(json.loads(self.labels).get(name, ""))


class _Increase(NamedTuple):
    """An interval in which a container's count of OOM kills, or of restarts, went up."""

    is_oom_count: bool
    namespace: str
    pod: str
    container: str
    start: int


class Pods:
    def __init__(self, models: Models, seen: set[tuple[str, str]]) -> None:
        """`seen` has the namespace and name of each pod that other sources tell of."""
        self._models = models
        self._init: set[ContainerKey] = set()
        self._facts: dict[tuple[str, ContainerKey], list[_Fact]] = defaultdict(list)
        self._nodes: dict[tuple[str, str], str] = {}
        for fact in models.rows(_Fact, "container_facts"):
            key = ContainerKey(fact.namespace, fact.pod, fact.container)
            if fact.node:
                self._nodes[key.pod_key] = fact.node
            self._facts[fact.signal.removeprefix("init_"), key].append(fact)
            if fact.signal.startswith("init_"):
                self._init.add(key)
        self._described = {key.pod_key for signal, key in self._facts if signal == "container_info"}
        self.oom_kills = list(self._find_oom_kills())
        self.containers = {key for _, key in self._facts if all(key)} | {key for key, _ in self.oom_kills}
        """A container that waits, crashes or is killed at once is one of them, though cAdvisor never sees it."""
        pods = table_of(seen | {key.pod_key for key in self.containers}, namespace="string", pod="string")
        holders = models.table(
            "kubernetes", "DISTINCT namespace, holder, workload, workload_kind, labels, until", more_pods=pods
        )
        self._holders = {(row["namespace"], row["holder"]): row for row in holders.to_pylist() if row["until"] is None}

    def subject(self, key: ContainerKey) -> Subject:
        holder = self._holders[key.pod_key]
        return Subject(self._models.cluster, key.namespace, holder["workload"], holder["workload_kind"], key.container)

    def owner_labels(self, key: ContainerKey, names: Sequence[str]) -> dict[str, str]:
        """Those that its pod last had, or else its namespace."""
        return owner_labels_in(self._holders[key.pod_key]["labels"], names)

    def sizes(self, signal: str, key: ContainerKey) -> dict[str, float]:
        """Its latest requests or limits."""
        return {fact.label("resource"): fact.value for fact in self._facts.get((signal, key), ())}

    def gpu_requests(self, key: ContainerKey) -> dict[str, float]:
        """By resource, such as `gpu` or `mig-1g.10gb`. A GPU's limit is its request too."""
        sizes = self.sizes("resource_limit", key) | self.sizes("resource_request", key)
        by_resource = {resource_name(name): count for name, count in sizes.items()}
        return {name: count for name, count in by_resource.items() if name and name not in ("cpu", "memory")}

    def node(self, key: ContainerKey) -> str | None:
        """None until it is scheduled."""
        return self._nodes.get(key.pod_key)

    def image(self, key: ContainerKey) -> str:
        return " ".join(fact.label("image") for fact in self._facts.get(("container_info", key), ()))

    def is_described(self, key: ContainerKey) -> bool:
        return any((signal, key) in self._facts for signal in _DESCRIBING)

    def is_init(self, key: ContainerKey) -> bool:
        """Sidecars of the newer kind run beside the others, and are listed apart, if those metrics are kept."""
        return key in self._init or (key.pod_key in self._described and not self.is_described(key))

    def _find_oom_kills(self) -> Iterator[tuple[ContainerKey, Observation]]:
        """A pod goes on saying why it last ended. That counts when it is new, or when the container restarts."""
        first_reported = min((fact.first for facts in self._facts.values() for fact in facts), default=0)
        killed = {
            key: fact
            for (signal, key), facts in self._facts.items()
            for fact in facts
            if signal == "container_terminated_info" and fact.label("reason") == "OOMKilled"
        }
        kills = {(key, fact.first) for key, fact in killed.items() if fact.first > first_reported}
        for increase in self._models.rows(_Increase, "restarts"):
            key = ContainerKey(increase.namespace, increase.pod, increase.container)
            said = killed.get(key)
            if increase.is_oom_count or (said and said.first - USAGE_INTERVAL <= increase.start < said.last):
                kills.add((key, increase.start))
        for key, end in sorted({(key, (ts // QUARTER + 1) * QUARTER) for key, ts in kills if all(key)}):
            yield key, Observation(self._memory_limit(key, end), end)

    def _memory_limit(self, key: ContainerKey, at: int) -> float:
        limits = [
            fact.value
            for fact in self._facts.get(("resource_limit", key), ())
            if fact.label("resource") == "memory" and fact.first < at and fact.last >= at - 2 * QUARTER
        ]
        return float(min(limits, default=np.nan))
