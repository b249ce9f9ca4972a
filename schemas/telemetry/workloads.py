"""Telling a workload's series from the rest of a cluster's."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from gpulake.schemas.telemetry.catalogue import LABELS
from gpulake.schemas.telemetry.entities import first_label, job_in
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

JOB_LABELS = (
    "jobset.sigs.k8s.io/jobset-name",
    "training.kubeflow.org/job-name",
    "volcano.sh/job-name",
    "ray.io/cluster",
    "kueue.x-k8s.io/pod-group-name",
)
"""Each names the job that a pod is part of."""
LEADER_WORKER_SET_LABELS = ("leaderworkerset.sigs.k8s.io/name", "leaderworkerset.sigs.k8s.io/group-index")
"""Together they name the group of pods that serve one model."""
POD_GROUP_LABELS = ("ray.io/group", "training.kubeflow.org/replica-type", "volcano.sh/task-spec")
"""Each names the template that a job's pod was made from."""
MANAGER_LABELS = {
    "serving.kserve.io/inferenceservice": "InferenceService",
    "serving.knative.dev/service": "Knative Service",
}
"""Each names an object whose controller makes the pod's Deployment, and the object's kind."""
LEADER_WORKER_SET_KIND = "LeaderWorkerSet"
SLURM_KIND = "SlurmJob"

OUTPUT_SIDECAR = "gpulake-output"
"""gpulake's own container in a benchmark's pod, which is no part of the workload."""


def any_of(texts: Iterable[str]) -> str:
    """A pattern for exactly these texts, which Python and PromQL read alike."""
    return "|".join(re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text) for text in sorted(set(texts)))


def kubernetes_label(name: str) -> str:
    """As kube-state-metrics spells it."""
    return "label_" + re.sub(r"\W", "_", re.sub(r"([a-z0-9])([A-Z])", r"\1_\2", name), flags=re.ASCII).lower()


def owner_labels_in(labels: str | None, names: Sequence[str]) -> dict[str, str]:
    """From a holder's labels, which are JSON in kube-state-metrics's spelling."""
    said = json.loads(labels or "{}") if names else {}
    return {name: said[kubernetes_label(name)] for name in names if said.get(kubernetes_label(name))}


@dataclass(frozen=True)
class Allocation:
    """What a Slurm job was given."""

    job_id: str
    gpu_numbers: Mapping[str, Sequence[str]]
    """By each name of its nodes, without the domain."""
    gpu_uuids: Sequence[str]
    """Empty where NVML could not be asked."""

    def has_gpu_of(self, series: Series) -> bool:
        labels = series.label_map()
        job = job_in(labels)
        if job not in (None, self.job_id):
            return False
        if self.gpu_uuids:
            return series.entity.gpu_uuid in self.gpu_uuids
        node = (series.entity.node or "").partition(".")[0]
        return job is not None or first_label(labels, LABELS.gpu_index) in self.gpu_numbers.get(node, ())


@dataclass(frozen=True)
class Selection:
    """A target, as far as it has been resolved."""

    pods: Mapping[str, str] = field(default_factory=dict)
    """A pattern for its pods' names, by namespace."""
    labels: Mapping[str, str] = field(default_factory=dict)
    nodes: Mapping[str, str] = field(default_factory=dict)
    """The address of each node that its pods are known to be on."""
    allocation: Allocation | None = None

    def matches(self, series: Series) -> bool:
        entity = series.entity
        if self.allocation:  # Its other series were asked for by node, or scraped there.
            return entity.gpu_uuid is None or self.allocation.has_gpu_of(series)
        pattern = self.pods.get(entity.namespace or "")
        if entity.pod and pattern and re.fullmatch(pattern, entity.pod):
            return True
        # The entity overrules the labels, in which `pod` may be an exporter.
        workload = {"namespace": entity.namespace, "pod": entity.pod, "container": entity.container}
        own = {"node": entity.node} | series.label_map() | workload
        return bool(self.labels) and all((own.get(name) or "") == value for name, value in self.labels.items())
