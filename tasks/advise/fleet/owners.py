"""Whose a pod is: its workload, and the labels on it and on its namespace."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from gpulake.schemas.telemetry.workloads import kubernetes_label
from gpulake.tasks.advise.lookback import Lookback
from gpulake.tasks.lake.workload_sql import OWNER_SIGNALS, pod_workloads

PodKey = tuple[str, str]
"""Its namespace and name."""


class Owner(NamedTuple):
    namespace: str
    pod: str
    workload: str
    workload_kind: str | None


class _Labels(NamedTuple):
    namespace: str
    pod: str | None
    """None for the namespace's own."""
    labels: str


def read_owners(lookback: Lookback, pods: Collection[PodKey]) -> dict[PodKey, Owner]:
    names = [(lookback.cluster, namespace, pod) for namespace, pod in pods]
    lookback.lend("owned_pods", names, cluster="string", namespace="string", pod="string")
    with_owners = pod_workloads("owned_pods", lookback.usage(OWNER_SIGNALS))
    owners = lookback.snapshot.rows(Owner, f"SELECT * EXCLUDE (cluster) FROM ({with_owners})")
    # A pod that was gone before kube-state-metrics saw it still belongs with its namesakes.
    kinds = {(owner.namespace, owner.workload): owner.workload_kind for owner in owners if owner.workload_kind}
    found = {}
    for owner in owners:
        kind = owner.workload_kind or kinds.get((owner.namespace, owner.workload))
        found[owner.namespace, owner.pod] = owner._replace(workload_kind=kind)
    return found


def read_labels(lookback: Lookback, pods: Collection[PodKey], names: Sequence[str]) -> dict[PodKey, Mapping[str, str]]:
    """Those of the names that a pod last had, or else its namespace."""
    if not names:
        return {pod: {} for pod in pods}
    query = f"""
        SELECT namespace, pod, arg_max(labels, ts) AS labels
        FROM {lookback.usage(["pod_labels_info", "namespace_labels_info"])} GROUP BY namespace, pod"""
    spellings = {name: kubernetes_label(name) for name in names}
    said: dict[tuple[str, str | None], dict[str, str]] = {}
    for row in lookback.snapshot.rows(_Labels, query):
        labels = json.loads(row.labels)
        said[row.namespace, row.pod] = {name: labels[label] for name, label in spellings.items() if labels.get(label)}
    return {pod: said.get((pod[0], None), {}) | said.get(pod, {}) for pod in pods}
