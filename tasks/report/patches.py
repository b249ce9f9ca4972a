"""Advice as files to apply: Kubernetes patches, and a layout for mig-parted."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import yaml

from gpulake.base.quantities import counted
from gpulake.base.text import printable
from gpulake.schemas.resources import as_quantities
from gpulake.schemas.telemetry.mig import IDLE, WHOLE, Card, card_of
from gpulake.tasks.advise.packing import Layout, pack
from gpulake.tasks.advise.savings import slices_wanted
from gpulake.tasks.report.advice import subject_of

Row = Mapping[str, Any]

_API_VERSIONS = {"Deployment": "apps/v1", "StatefulSet": "apps/v1", "DaemonSet": "apps/v1", "CronJob": "batch/v1"}
_USUAL_GPUS_A_NODE = 8


def patches(rows: Sequence[Row]) -> str:
    """A strategic merge patch for each workload. What a patch cannot do is said in comments."""
    by_workload = defaultdict(list)
    for row in (row for row in rows if row["status"] == "ok" and not row["benchmark"]):
        by_workload[row["cluster"], row["namespace"], row["workload"], row["workload_kind"]].append(row)
    documents, skipped = [], []
    for (cluster, namespace, name, kind), own in by_workload.items():
        if kind not in _API_VERSIONS:
            why = f"a {kind} cannot be patched" if kind else "the kube-state profile names no owner for it"
            skipped.append(_comment(f"No patch for {namespace}/{name}: {why}."))
            continue
        spec: dict[str, Any] = {"template": {"spec": _pod(own)}}
        patch = {
            "apiVersion": _API_VERSIONS[kind],
            "kind": kind,
            "metadata": {"name": name, "namespace": namespace},
            "spec": {"jobTemplate": {"spec": spec}} if kind == "CronJob" else spec,
        }
        notes = [
            f"Cluster {cluster}.",
            *(f"{subject_of(row)}: also set {row['setting']}." for row in own if row["setting"]),
        ]
        notes += [
            f"{subject_of(row)} leaves its GPU idle. Stop it, or remove the GPU."
            for row in own
            if row["mig_profile"] == IDLE
        ]
        documents.append("".join(map(_comment, notes)) + yaml.safe_dump(patch, sort_keys=False))
    return "".join(skipped) + "---\n".join(documents)


def _pod(rows: Sequence[Row]) -> dict[str, Any]:
    sizes: dict[tuple[str, str], dict[str, dict[str, Any]]] = defaultdict(lambda: defaultdict(dict))
    for row in (row for row in rows if row["container"]):
        key = "initContainers" if json.loads(row["evidence"])["role"] == "init" else "containers", row["container"]
        for side, column in (("requests", "request_value"), ("limits", "limit_value")):
            if row["resource"] != "gpu" and row[column] is not None:
                sizes[key][side] |= as_quantities({row["resource"]: row[column]})
            elif row["resource"] == "gpu" and row["mig_profile"] not in (IDLE, row["current_profile"]):
                sizes[key][side] |= {_device(row["current_profile"]): None, _device(row["mig_profile"]): "1"}
    pod = defaultdict(list)
    for (section, name), resources in sizes.items():
        pod[section].append({"name": name, "resources": dict(resources)})
    return dict(pod)


def _device(profile: str) -> str:
    return "nvidia.com/gpu" if profile == WHOLE else f"nvidia.com/mig-{profile}"


def layouts(rows: Sequence[Row]) -> Iterator[tuple[str, Card, list[Layout], int]]:
    """For each cluster and card: the GPUs' layouts for the replicas that run now, and the GPUs in a node."""
    gpus = [row for row in rows if row["resource"] == "gpu" and not row["benchmark"]]
    for cluster in sorted({row["cluster"] for row in gpus}):
        own = [row for row in gpus if row["cluster"] == cluster]
        for card, wanted in slices_wanted(own).items():
            seen = [
                json.loads(row["evidence"])["gpus_per_node"] or 0 for row in own if card_of(row["gpu_model"]) is card
            ]
            if packed := pack(card, wanted):
                yield cluster, card, packed, max(seen) or _USUAL_GPUS_A_NODE


def describe_packing(card: Card, packed: Sequence[Layout]) -> str:
    return f"{counted(sum(map(len, packed)), 'slice')} on {counted(len(packed), f'{card.name} GPU')}"


def mig_parted(rows: Sequence[Row]) -> str:
    """A configuration for each node that is needed. Its other GPUs stay whole."""
    notes, configs = [], {}
    for cluster, card, packed, per_node in layouts(rows):
        notes.append(_comment(f"{cluster}: {describe_packing(card, packed)}, {per_node} to a node."))
        for first in range(0, len(packed), per_node):
            node = packed[first : first + per_node]
            devices: list[dict[str, Any]] = [
                {"devices": [index], "mig-enabled": True, "mig-devices": dict(Counter(one.name for _, one in layout))}
                for index, layout in enumerate(node)
            ]
            devices += [{"devices": list(range(len(node), per_node)), "mig-enabled": False}] * (len(node) < per_node)
            configs[f"gpulake-{cluster}-{card.name}-{first // per_node + 1}".lower()] = devices
    body = yaml.safe_dump({"version": "v1", "mig-configs": configs}, sort_keys=False, default_flow_style=None)
    return "".join(notes or [_comment("No running workload is advised a slice.")]) + body


def _comment(text: str) -> str:
    return f"# {' '.join(printable(text).split())}\n"
