"""Telling a workload's series from the rest of a cluster's."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from gpulake.schemas.telemetry.series import Series

# Generated names use no vowels, and no digits that look like letters.
_GENERATED = "[bcdfghjklmnpqrstvwxz2456789]"

NAME_PATTERNS = (
    f"-[0-9]{{8}}-{_GENERATED}{{5}}",  # CronJob
    f"-{_GENERATED}{{6,10}}-{_GENERATED}{{5}}",  # Deployment
    f"-{_GENERATED}{{5}}",  # DaemonSet, Job
    "-[0-9]+",  # StatefulSet
)
"""What follows the workload's name in a pod's, most specific first."""

OUTPUT_SIDECAR = "gpulake-output"
"""gpulake's own container in a benchmark's pod, which is no part of the workload."""


def any_of(texts: Iterable[str]) -> str:
    """A pattern for exactly these texts, which Python and PromQL read alike."""
    return "|".join(re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text) for text in sorted(set(texts)))


def kubernetes_label(name: str) -> str:
    """As kube-state-metrics spells it."""
    return "label_" + re.sub(r"\W", "_", re.sub(r"([a-z0-9])([A-Z])", r"\1_\2", name), flags=re.ASCII).lower()


@dataclass(frozen=True)
class Selection:
    """A target, as far as it has been resolved."""

    pods: Mapping[str, str] = field(default_factory=dict)
    """A pattern for its pods' names, by namespace."""
    labels: Mapping[str, str] = field(default_factory=dict)
    nodes: Mapping[str, str] = field(default_factory=dict)
    """The address of each node that its pods are known to be on."""

    def matches(self, series: Series) -> bool:
        entity = series.entity
        pattern = self.pods.get(entity.namespace or "")
        if entity.pod and pattern and re.fullmatch(pattern, entity.pod):
            return True
        # The entity overrules the labels, in which `pod` may be an exporter.
        workload = {"namespace": entity.namespace, "pod": entity.pod, "container": entity.container}
        found = {"node": entity.node} | series.label_map() | workload
        return bool(self.labels) and all((found.get(name) or "") == value for name, value in self.labels.items())
