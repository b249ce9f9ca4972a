"""Changes to a workload as Kubernetes's YAML."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import yaml

from gpulake.base.text import printable
from gpulake.schemas.records.recommendation import Subject

Json = dict[str, Any]
Amounts = Mapping[str, str | None]
"""By resource. A null takes one away."""

_API_VERSIONS = {"Deployment": "apps/v1", "StatefulSet": "apps/v1", "DaemonSet": "apps/v1", "CronJob": "batch/v1"}

# Kubernetes reads YAML 1.1 with Go's rules for numbers. To it `y` is true, and `089`, `1e3` and `0o17` are numbers,
# though PyYAML would write them bare.
_BEGINS_WITH_A_LETTER = re.compile(r"[A-Za-z]")
_KEYWORDS = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}


class Sizes(NamedTuple):
    """What to set in one container."""

    subject: Subject
    is_init: bool
    requests: Amounts
    limits: Amounts
    node_selector: Mapping[str, str | None]


@dataclass(frozen=True)
class Patch:
    """A strategic merge patch for one workload."""

    cluster: str
    namespace: str
    name: str
    kind: str
    text: str


def can_be_patched(workload: Subject, manager: str | None) -> bool:
    """A patch of a custom resource would replace its whole list of containers."""
    return workload.workload_kind in _API_VERSIONS and not manager


def patch_of(workload: Subject, sizes: Sequence[Sizes], notes: Sequence[str], replicas: int | None = None) -> Patch:
    namespace, name, kind = workload.namespace or "", workload.workload or "", workload.workload_kind or ""
    spec: Json = {} if replicas is None else {"replicas": replicas}
    if sizes:
        spec["template"] = {"spec": _pod_spec(sizes)}
    patch = {
        "apiVersion": _API_VERSIONS[kind],
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"jobTemplate": {"spec": spec}} if kind == "CronJob" else spec,
    }
    text = "".join(map(yaml_comment, [f"Cluster {workload.cluster}.", *notes])) + yaml_document(patch)
    return Patch(workload.cluster, namespace, name, kind, text)


def describe_by_hand(
    workload: Subject, manager: str | None, sizes: Sequence[Sizes], replicas: int | None = None
) -> str:
    """For a workload that cannot be patched."""
    name = f"{workload.namespace}/{workload.workload}"
    if not workload.workload_kind:
        return f"No patch for {name}: the kube-state profile names no owner for it."
    settings = [] if replicas is None else [f"replicas {replicas}"]
    for own in sizes:
        sides = {"requests": own.requests, "limits": own.limits, "nodeSelector": own.node_selector}
        values = (
            f"{side} {key} {value or 'none'}" for side, amounts in sides.items() for key, value in amounts.items()
        )
        settings.append(
            f"in {'/'.join(filter(None, [own.subject.pod_group, own.subject.container]))}, {', '.join(values)}"
        )
    applied = manager or f"{workload.workload_kind} {workload.workload}"
    return f"No patch for {name}. Set this in the {applied} by hand: {'; '.join(settings)}."


def as_stream(patches: Sequence[Patch], remarks: Sequence[str]) -> str:
    return "".join(map(yaml_comment, remarks)) + "---\n".join(patch.text for patch in patches)


def _pod_spec(sizes: Sequence[Sizes]) -> Json:
    pod: Json = {}
    containers: dict[tuple[str, str | None], Json] = defaultdict(lambda: defaultdict(dict))
    for own in sizes:
        if own.node_selector:
            pod["nodeSelector"] = dict(own.node_selector)
        section = "initContainers" if own.is_init else "containers"
        for side, amounts in (("requests", own.requests), ("limits", own.limits)):
            if amounts:
                containers[section, own.subject.container][side] |= amounts
    for (section, name), resources in containers.items():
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
