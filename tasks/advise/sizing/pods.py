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
from gpulake.schemas.telemetry.workloads import MANAGER_LABELS, owner_labels_in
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


class _Holder(NamedTuple):
    """A row of the model `kubernetes`."""

    namespace: str
    holder: str
    workload: str
    workload_kind: str | None
    pod_group: str | None
    replica: str
    job: str | None
    may_be_shard: bool
    labels: str
    until: int | None


class _Increase(NamedTuple):
    """An interval in which a container's count of OOM kills, or of restarts, went up."""

    is_oom_count: bool
    namespace: str
    pod: str
    container: str
    start: int
    times: int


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
        everything = [fact for facts in self._facts.values() for fact in facts]
        self._reported = (
            min((own.first for own in everything), default=0),
            max((own.last for own in everything), default=0),
        )
        self._described = {key.pod_key for signal, key in self._facts if signal == "container_info"}
        self.oom_kills = list(self._find_oom_kills())
        self.containers = {key for _, key in self._facts if all(key)} | {key for key, _ in self.oom_kills}
        """A container that waits, crashes or is killed at once is one of them, though cAdvisor never sees it."""
        pods = table_of(seen | {key.pod_key for key in self.containers}, namespace="string", pod="string")
        holders = models.table("kubernetes", ", ".join(_Holder._fields), more_pods=pods).to_pylist()
        self._holders = {(row["namespace"], row["holder"]): _Holder(**row) for row in holders if row["until"] is None}

    def subject(self, key: ContainerKey) -> Subject:
        own, cluster = self._holders[key.pod_key], self._models.cluster
        return Subject(cluster, key.namespace, own.workload, own.workload_kind, key.container, pod_group=own.pod_group)

    def replica(self, key: ContainerKey) -> str:
        return self._holders[key.pod_key].replica

    def may_be_shard(self, key: ContainerKey) -> bool:
        return self._holders[key.pod_key].may_be_shard

    def gang(self, key: ContainerKey) -> tuple[str, str] | None:
        """The same for the pods that work on one model, or that may."""
        own = self._holders[key.pod_key]
        name = own.job or (own.workload if own.may_be_shard else None)
        return (key.namespace, name) if name else None

    def owner_labels(self, key: ContainerKey, names: Sequence[str]) -> dict[str, str]:
        """Those that its pod last had, or else its namespace."""
        return owner_labels_in(self._holders[key.pod_key].labels, names)

    def manager(self, key: ContainerKey) -> str | None:
        labels = self.owner_labels(key, list(MANAGER_LABELS))
        return next((f"{MANAGER_LABELS[label]} {name}" for label, name in labels.items()), None)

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

    def is_unchanged(self, key: ContainerKey) -> bool:
        """Whether it was there from the first report to the last, with the same sizes."""
        facts = (fact for signal in _DESCRIBING for fact in self._facts.get((signal, key), ()))
        return all((fact.first, fact.last) == self._reported for fact in facts)

    def is_init(self, key: ContainerKey) -> bool:
        """Sidecars of the newer kind run beside the others, and are listed apart, if those metrics are kept."""
        return key in self._init or (key.pod_key in self._described and not self.is_described(key))

    def _find_oom_kills(self) -> Iterator[tuple[ContainerKey, Observation]]:
        """A pod goes on saying why it last ended. That counts when it is new, or when the container restarts."""
        first_reported, _ = self._reported
        killed = {
            key: fact
            for (signal, key), facts in self._facts.items()
            for fact in facts
            if signal == "container_terminated_info" and fact.label("reason") == "OOMKilled"
        }
        counted: dict[ContainerKey, dict[bool, list[int]]] = defaultdict(lambda: defaultdict(list))
        for increase in self._models.rows(_Increase, "restarts"):
            key = ContainerKey(increase.namespace, increase.pod, increase.container)
            said = killed.get(key)
            if increase.is_oom_count or (said and said.first - USAGE_INTERVAL <= increase.start <= said.last):
                counted[key][increase.is_oom_count] += [increase.start] * increase.times
        for key in sorted(filter(all, killed.keys() | counted.keys())):
            kills, said = max(counted[key].values(), key=len, default=[]), killed.get(key)  # Both may count one kill.
            if said and said.first > first_reported and all(abs(ts - said.first) > QUARTER for ts in kills):
                kills.append(said.first)
            for end in sorted((ts // QUARTER + 1) * QUARTER for ts in kills):
                yield key, Observation(self._memory_limit(key, end), end)

    def _memory_limit(self, key: ContainerKey, at: int) -> float:
        limits = [
            fact.value
            for fact in self._facts.get(("resource_limit", key), ())
            if fact.label("resource") == "memory" and fact.first < at and fact.last >= at - 2 * QUARTER
        ]
        return float(min(limits, default=np.nan))
