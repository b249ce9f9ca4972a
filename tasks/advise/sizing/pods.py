"""What kube-state-metrics says about a fleet's pods: their owners, sizes and OOM kills."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.schemas.records.recommendation import Subject
from gpulake.tasks.advise.lookback import INTERVAL, Lookback
from gpulake.tasks.advise.sizing.history import Observation
from gpulake.tasks.lake.views import OWNER_SIGNALS, pod_workloads

ContainerKey = tuple[str, str, str]
"""Namespace, pod and container."""

_DESCRIBING = ("container_info", "resource_request", "resource_limit")


class Pods:
    def __init__(self, lookback: Lookback, seen: set[tuple[str, str]]) -> None:
        """`seen` has the namespace and name of each pod that is to be sized."""
        self._lookback = lookback
        signals = [*_DESCRIBING, *(f"init_{signal}" for signal in _DESCRIBING), "container_terminated_info"]
        self._init: set[ContainerKey] = set()
        self._facts: dict[tuple[str, ContainerKey], list[dict[str, Any]]] = defaultdict(list)
        for row in lookback.rows(f"""
            SELECT signal, namespace, pod, container, labels, mean_value, epoch_ms(min(ts)) AS first,
                epoch_ms(max(ts)) AS last
            FROM {lookback.usage(signals)} WHERE min_value = max_value AND max_value > 0 GROUP BY ALL"""):
            key = row["namespace"], row["pod"], row["container"]
            self._facts[row["signal"].removeprefix("init_"), key].append(row)
            if row["signal"].startswith("init_"):
                self._init.add(key)
        self._described = {key[:2] for signal, key in self._facts if signal == "container_info"}
        self._first_heard = min((row["first"] for rows in self._facts.values() for row in rows), default=0)

        self.oom_kills = list(self._find_oom_kills())
        seen = seen | {key[:2] for key, _ in self.oom_kills}  # One may have died before cAdvisor saw it.
        names = [{"cluster": lookback.cluster, "namespace": namespace, "pod": pod} for namespace, pod in seen]
        lookback.lend("sized_pods", names, cluster="string", namespace="string", pod="string")
        owners = lookback.rows(pod_workloads("sized_pods", lookback.usage(OWNER_SIGNALS)))
        self._owners = {(row["namespace"], row["pod"]): (row["workload"], row["workload_kind"]) for row in owners}
        # A pod that was gone before kube-state-metrics saw it still belongs with its namesakes.
        kinds = {(namespace, name): kind for (namespace, _), (name, kind) in self._owners.items() if kind}
        self._owners = {key: (name, kind or kinds.get((key[0], name))) for key, (name, kind) in self._owners.items()}

    def subject(self, key: ContainerKey) -> Subject:
        return Subject(self._lookback.cluster, key[0], *self._owners[key[:2]], key[2])

    def sizes(self, signal: str, key: ContainerKey) -> dict[str, float]:
        """Its latest requests or limits."""
        rows = sorted(self._facts.get((signal, key), ()), key=lambda row: row["last"])
        return {json.loads(row["labels"]).get("resource"): row["mean_value"] for row in rows}

    def image(self, key: ContainerKey) -> str:
        return " ".join(
            json.loads(row["labels"]).get("image", "") for row in self._facts.get(("container_info", key), ())
        )

    def is_described(self, key: ContainerKey) -> bool:
        return any((signal, key) in self._facts for signal in _DESCRIBING)

    def is_init(self, key: ContainerKey) -> bool:
        """Sidecars of the newer kind run beside the others, and are listed apart, if those metrics are kept."""
        return key in self._init or (key[:2] in self._described and not self.is_described(key))

    def _find_oom_kills(self) -> Iterator[tuple[ContainerKey, Observation]]:
        """A pod goes on saying why it last ended. That counts when it is new, or when the container restarts."""
        killed = {
            key: row
            for (signal, key), rows in self._facts.items()
            for row in rows
            if signal == "container_terminated_info" and json.loads(row["labels"]).get("reason") == "OOMKilled"
        }
        found = {(key, row["first"]) for key, row in killed.items() if row["first"] > self._first_heard}
        counters = self._lookback.usage(["memory_oom_count_per_second", "container_restart_count_per_second"])
        for row in self._lookback.rows(
            f"SELECT DISTINCT signal, namespace, pod, container, epoch_ms(ts) AS ts FROM {counters} WHERE max_value > 0"
        ):
            said = killed.get(key := (row["namespace"], row["pod"], row["container"]))
            if row["signal"].startswith("memory") or (
                said and said["first"] - USAGE_INTERVAL <= row["ts"] < said["last"]
            ):
                found.add((key, row["ts"]))
        for key, end in sorted({(key, (ts // INTERVAL + 1) * INTERVAL) for key, ts in found if all(key)}):
            yield key, Observation(self._memory_limit(key, end), end)

    def _memory_limit(self, key: ContainerKey, at: int) -> float:
        rows = [row for row in self._facts.get(("resource_limit", key), ()) if '"resource":"memory"' in row["labels"]]
        then = [row["mean_value"] for row in rows if row["first"] < at and row["last"] >= at - 2 * INTERVAL]
        return float(min(then, default=np.nan))
