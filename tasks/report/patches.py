"""Advice as Kubernetes patches to apply."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import yaml

from gpulake.base.groups import grouped
from gpulake.base.text import printable
from gpulake.schemas.gpu.nvidia import DOMAIN, GPU, PRODUCT_LABEL, product_label, slice_resource
from gpulake.schemas.gpu.nvidia.mig import IDLE, WHOLE, card_of
from gpulake.schemas.records.recommendation import Recommendation
from gpulake.schemas.resources import GpuNode, NodesByCluster, as_quantities
from gpulake.tasks.advise.node_layouts import describe_strategy, shown_strategies, strategy_to_use
from gpulake.tasks.report.sizing import PROVISIONAL, describe_options, describe_replicas, describe_slowdown

Json = dict[str, Any]
Amounts = dict[str, str | None]
"""By resource. A null takes one away."""

_API_VERSIONS = {"Deployment": "apps/v1", "StatefulSet": "apps/v1", "DaemonSet": "apps/v1", "CronJob": "batch/v1"}

# Kubernetes reads YAML 1.1 with Go's rules for numbers. To it `y` is true, and `089`, `1e3` and `0o17` are numbers,
# though PyYAML would write them bare.
_BEGINS_WITH_A_LETTER = re.compile(r"[A-Za-z]")
_KEYWORDS = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}


@dataclass(frozen=True)
class _Change:
    """To one container."""

    row: Recommendation
    requests: Amounts
    limits: Amounts
    node_selector: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Patch:
    """A strategic merge patch for one workload."""

    cluster: str
    namespace: str
    name: str
    kind: str
    text: str


def patches(rows: Sequence[Recommendation], nodes: NodesByCluster) -> str:
    """As one stream of documents. What a patch cannot do is said in comments."""
    documents, remarks = plan_patches(rows, nodes)
    return "".join(map(yaml_comment, remarks)) + "---\n".join(patch.text for patch in documents)


def plan_patches(rows: Sequence[Recommendation], nodes: NodesByCluster) -> tuple[list[Patch], list[str]]:
    """One for each workload that changes, and the remarks that belong to none."""
    of_fleet = (row for row in rows if not row.benchmark)
    by_workload = grouped(of_fleet, lambda row: (row.cluster, row.namespace, row.workload, row.workload_kind))
    documents, remarks = [], []
    strategies: dict[str, None] = {}
    for (cluster, namespace, name, kind), own in by_workload.items():
        if not any(row.status == "ok" for row in own):
            continue
        if kind is None or kind not in _API_VERSIONS:
            why = f"a {kind} cannot be patched" if kind else "the kube-state profile names no owner for it"
            remarks.append(f"No patch for {namespace}/{name}: {why}.")
            continue
        own_nodes = nodes.get(cluster, ())
        changes, notes = _plan(own, own_nodes)
        if not changes:
            remarks += notes
            continue
        for row in (change.row for change in changes if change.row.resource == "gpu"):
            strategies[describe_strategy(cluster, own_nodes, card_of(row.gpu_model))] = None
        spec = {"template": {"spec": _pod_spec(changes)}}
        patch = {
            "apiVersion": _API_VERSIONS[kind],
            "kind": kind,
            "metadata": {"name": name, "namespace": namespace},
            "spec": {"jobTemplate": {"spec": spec}} if kind == "CronJob" else spec,
        }
        text = "".join(map(yaml_comment, [f"Cluster {cluster}.", *notes])) + yaml_document(patch)
        documents.append(Patch(cluster, namespace or "", name or "", kind, text))
    return documents, [*strategies, *remarks]


def _plan(rows: Sequence[Recommendation], nodes: Sequence[GpuNode]) -> tuple[list[_Change], list[str]]:
    """The changes to one workload, and what to say beside them."""
    changes, notes = [], []
    devices = {(card_of(row.gpu_model), _final_profile(row)) for row in rows if row.resource == "gpu"}
    for row in rows:
        if fewer := describe_replicas(row):
            notes.append(f"{fewer} Do that or apply this, not both: these sizes are for all of them.")
        if row.status != "ok":
            continue
        if row.mig_profile == IDLE:
            notes.append(_describe_idle(row))
        if not _differs(row):
            continue
        if not row.container:
            notes.append(f"No change to the {row.resource} of {row.title}: its metrics name no container.")
        elif row.resource != "gpu":
            changes.append(_Change(row, _amounts(row, row.request_value), _amounts(row, row.limit_value)))
        elif strategy_to_use(nodes, card_of(row.gpu_model)) == "mixed":
            changes.append(_ask_for_profile(row, nodes))
        elif len(devices) == 1:
            changes.append(_select_node(row))
        else:
            notes.append(
                f"No change to the GPU of {row.title}: its pod's containers need different profiles, and under the "
                "MIG strategy `single` a node has only one."
            )
    if any(change.row.is_provisional for change in changes):
        notes.insert(0, f"This advice is provisional. {PROVISIONAL}")
    for change in changes:
        setting = f"also set {change.row.setting}." if change.row.setting else None
        sentences = (setting, describe_slowdown(change.row), describe_options(change.row))
        notes += [f"{change.row.title}: {sentence}" for sentence in sentences if sentence]
    return changes, notes


def _describe_idle(row: Recommendation) -> str:
    if row.is_provisional:
        return f"{row.title} leaves its GPU idle so far. That is provisional, so look again after a whole day."
    return f"{row.title} leaves its GPU idle. Stop it, or remove the GPU."


def _differs(row: Recommendation) -> bool:
    """Whether the advice is other than what the container has."""
    if row.resource == "gpu":
        return _final_profile(row) != _current_profile(row)
    sides = ((row.request_value, row.current_request), (row.limit_value, row.current_limit))
    return any(advised is not None and _amounts(row, advised) != _amounts(row, now) for advised, now in sides)


def _amounts(row: Recommendation, value: float | None) -> Amounts:
    return {} if value is None else {**as_quantities({row.resource: value})}


def _current_profile(row: Recommendation) -> str | None:
    """By the name that advice uses. DCGM may round a name's gigabytes otherwise, or add `+me`."""
    card = card_of(row.gpu_model)
    if not card or row.current_profile == WHOLE:
        return row.current_profile
    profile = card.profile(row.current_profile)
    return profile.name if profile else row.current_profile


def _final_profile(row: Recommendation) -> str | None:
    return _current_profile(row) if row.mig_profile in (None, IDLE) else row.mig_profile


def _ask_for_profile(row: Recommendation, nodes: Sequence[GpuNode]) -> _Change:
    """Under `mixed`, each profile is a resource of its own."""
    amounts: Amounts = dict.fromkeys(_resources_held(row, nodes))
    amounts[_resource(row.mig_profile)] = "1"
    return _Change(row, amounts, amounts)


def _resources_held(row: Recommendation, nodes: Sequence[GpuNode]) -> Iterator[str]:
    """Every name under which it may have asked for its present device."""
    yield _resource(row.current_profile)
    yield _resource(_current_profile(row))
    if "single" in shown_strategies(nodes, card_of(row.gpu_model)):
        yield GPU


def _resource(profile: str | None) -> str:
    return GPU if profile in (None, WHOLE) else f"{DOMAIN}{slice_resource(str(profile))}"


def _select_node(row: Recommendation) -> _Change:
    """Under `single`, the node decides what counts as a GPU, and says so in a label."""
    model = row.gpu_model or ""
    product = product_label(model) if row.mig_profile == WHOLE else product_label(model, str(row.mig_profile))
    return _Change(row, {GPU: "1"}, {GPU: "1"}, {PRODUCT_LABEL: product})


def _pod_spec(changes: Sequence[_Change]) -> Json:
    pod: Json = {}
    sizes: dict[tuple[str, str | None], Json] = defaultdict(lambda: defaultdict(dict))
    for change in changes:
        if change.node_selector:
            pod["nodeSelector"] = change.node_selector
        section = "initContainers" if change.row.evidence.role == "init" else "containers"
        for side, amounts in (("requests", change.requests), ("limits", change.limits)):
            if amounts:
                sizes[section, change.row.container][side] |= amounts
    for (section, name), resources in sizes.items():
        pod.setdefault(section, []).append({"name": name, "resources": dict(resources)})
    return pod


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    is_plain = _BEGINS_WITH_A_LETTER.match(text) and text.lower() not in _KEYWORDS
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style=None if is_plain else '"')


_Dumper.add_representer(str, _represent_text)


def yaml_document(value: object, is_compact: bool = False) -> str:
    """A compact one has its innermost lists and mappings on one line each."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, default_flow_style=None if is_compact else False)


def yaml_comment(text: str) -> str:
    return f"# {' '.join(printable(text).split())}\n"
