"""Advice as Kubernetes patches to apply."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from gpulake.base.text import printable
from gpulake.schemas.records.recommendation import Recommendation
from gpulake.schemas.resources import as_quantities
from gpulake.schemas.telemetry.mig import IDLE, WHOLE

Json = dict[str, Any]

_API_VERSIONS = {"Deployment": "apps/v1", "StatefulSet": "apps/v1", "DaemonSet": "apps/v1", "CronJob": "batch/v1"}


def patches(rows: Sequence[Recommendation]) -> str:
    """A strategic merge patch for each workload. What a patch cannot do is said in comments."""
    by_workload = defaultdict(list)
    for row in rows:
        if row.status == "ok" and not row.benchmark:
            by_workload[row.cluster, row.namespace, row.workload, row.workload_kind].append(row)
    documents, skipped = [], []
    for (cluster, namespace, name, kind), own in by_workload.items():
        if kind is None or kind not in _API_VERSIONS:
            why = f"a {kind} cannot be patched" if kind else "the kube-state profile names no owner for it"
            skipped.append(yaml_comment(f"No patch for {namespace}/{name}: {why}."))
            continue
        spec = {"template": {"spec": _pod_spec(own)}}
        patch = {
            "apiVersion": _API_VERSIONS[kind],
            "kind": kind,
            "metadata": {"name": name, "namespace": namespace},
            "spec": {"jobTemplate": {"spec": spec}} if kind == "CronJob" else spec,
        }
        notes = [f"Cluster {cluster}."]
        notes += [f"{row.title}: also set {row.setting}." for row in own if row.setting]
        idle = [row for row in own if row.mig_profile == IDLE]
        notes += [f"{row.title} leaves its GPU idle. Stop it, or remove the GPU." for row in idle]
        documents.append("".join(map(yaml_comment, notes)) + yaml.safe_dump(patch, sort_keys=False))
    return "".join(skipped) + "---\n".join(documents)


def yaml_comment(text: str) -> str:
    return f"# {' '.join(printable(text).split())}\n"


def _pod_spec(rows: Sequence[Recommendation]) -> Json:
    sizes: dict[tuple[str, str], Json] = defaultdict(lambda: defaultdict(dict))
    for row in rows:
        if not row.container:
            continue
        section = "initContainers" if row.evidence.role == "init" else "containers"
        for side, value in (("requests", row.request_value), ("limits", row.limit_value)):
            if change := _change(row, value):
                sizes[section, row.container][side] |= change
    pod = defaultdict(list)
    for (section, name), resources in sizes.items():
        pod[section].append({"name": name, "resources": dict(resources)})
    return dict(pod)


def _change(row: Recommendation, value: float | None) -> Mapping[str, str | None]:
    """To its requests or its limits. A null takes a resource away."""
    if row.resource != "gpu":
        return {} if value is None else as_quantities({row.resource: value})
    if row.mig_profile in (IDLE, row.current_profile):
        return {}
    return {_device(row.current_profile): None, _device(row.mig_profile): "1"}


def _device(profile: str | None) -> str:
    return "nvidia.com/gpu" if profile == WHOLE else f"nvidia.com/mig-{profile}"
