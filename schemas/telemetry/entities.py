"""Whose series it is: from an exporter's labels to the entity columns."""

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace

from gpulake.schemas.gpu.devices import device_in_labels
from gpulake.schemas.telemetry.catalogue import LABELS, Catalogue
from gpulake.schemas.telemetry.series import Entity, Series

JOB_PREFIX, NO_JOB = "slurm:", "0"

_EXPORTER = re.compile("|".join(LABELS.exporter_names))


def identify(metric: str, labels: Mapping[str, str], catalogue: Catalogue) -> Series:
    entry = catalogue.known.get(metric)
    scope = entry.scope if entry else None
    uuid = first_label(labels, LABELS.gpu_uuid)
    if entry is None and uuid and not uuid.startswith("GPU-"):
        uuid = None  # Anything can have a `uuid`.
    instance = first_label(labels, LABELS.gpu_instance) if uuid else None
    if scope in ("gpu", "gpu_instance") and not (uuid or "").startswith("GPU-"):
        uuid, instance = device_in_labels(labels) or (uuid, instance)
    on_behalf = uuid is not None or metric.startswith(LABELS.reported_on_behalf)
    node = _node(labels, scope == "node" or metric.startswith(LABELS.named_by_address))
    workload: tuple[str | None, str | None, str | None] = (None, None, None)
    if scope == "cluster":  # An object such as a ReplicaSet has a namespace; a scheduler's own is beside the point.
        if on_behalf:
            workload = (labels.get("exported_namespace") or labels.get("namespace"), None, None)
    elif scope != "node":
        workload = _workload(labels, on_behalf)
    return Series.of(sys.intern(metric), labels, Entity(node, uuid, instance, *workload))


def first_label(labels: Mapping[str, str], spellings: Sequence[str]) -> str | None:
    for name in spellings:
        if value := labels.get(name):
            return sys.intern(value)
    return None


def job_in(labels: Mapping[str, str]) -> str | None:
    """Slurm's."""
    unmeant = {name for name, beside in LABELS.only_beside if beside not in labels}
    job = first_label(labels, [name for name in LABELS.job if name not in unmeant])
    return None if job == NO_JOB else job


def holder_of(series: Series) -> str | None:
    """As `shared_with` names it. Where Slurm itself runs in pods, a GPU's holder is the job."""
    if job := job_in(series.label_map()):
        return JOB_PREFIX + job
    entity = series.entity
    return f"{entity.namespace}/{entity.pod}/{entity.container or ''}" if entity.pod else None


def disown_exporters(series: Sequence[Series]) -> Sequence[Series]:
    """Clear a pod that other series show to be an exporter, whatever it is called.

    A series with an `exported_pod` has its exporter in `pod`. An idle GPU has only that `pod`.
    """
    on_behalf = [
        member.label_map() for member in series if member.entity.gpu_uuid and '"exported_pod":' in member.labels
    ]
    exporters = {
        (labels.get("namespace"), labels.get("pod"))
        for labels in on_behalf
        if labels.get("exported_pod") != labels.get("pod")
    }
    if not exporters:
        return series
    return [
        replace(member, entity=member.entity.without_workload())
        if member.entity.gpu_uuid and (member.entity.namespace, member.entity.pod) in exporters
        else member
        for member in series
    ]


def _node(labels: Mapping[str, str], is_scraped_there: bool) -> str | None:
    if node := first_label(labels, LABELS.node):
        return node
    host = first_label(labels, LABELS.hostname)
    # An exporter in a pod gives the pod's name as its host's.
    if host and host not in ("localhost", labels.get("pod")) and not _EXPORTER.search(host):
        return host
    if is_scraped_there and "instance" in labels:
        return re.sub(r":\d+$", "", labels["instance"])
    return None


def _workload(labels: Mapping[str, str], on_behalf: bool) -> tuple[str | None, str | None, str | None]:
    for namespace_label, pod_label, container_label in LABELS.workload:
        pod = labels.get(pod_label)
        if not pod or (on_behalf and pod_label == "pod" and _is_exporter(pod, labels)):
            continue
        if namespace_label in labels or namespace_label != "exported_namespace":
            return first_label(labels, [namespace_label]), sys.intern(pod), first_label(labels, [container_label])
    # Objects such as ReplicaSets have a namespace and no pod.
    namespace = labels.get("exported_namespace") or (None if labels.get("pod") else labels.get("namespace"))
    return namespace or None, None, None


def _is_exporter(pod: str, labels: Mapping[str, str]) -> bool:
    """Whether `pod` was attached by the scrape, and so names the pod that was scraped."""
    if "uid" in labels:
        return False  # kube-state-metrics describing a pod, which may be an exporter
    return bool(
        _EXPORTER.search(pod)
        or labels.get("container") in LABELS.exporter_containers
        or ("service" in labels and pod.startswith(labels["service"] + "-"))
        or "exported_namespace" in labels
    )
