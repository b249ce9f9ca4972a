"""Finding a target's pods and nodes, narrowing selectors to them, and counting what a server has of them now."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from gpulake.base.times import Window
from gpulake.schemas.config.benchmark import Target
from gpulake.schemas.gpu.nvidia import JOB_LABEL
from gpulake.schemas.telemetry.catalogue import LABELS, Catalogue
from gpulake.schemas.telemetry.series import Series
from gpulake.schemas.telemetry.workloads import Allocation, Selection, any_of, kubernetes_label
from gpulake.tasks.prometheus.client import Client
from gpulake.tasks.prometheus.fetch import Fetcher
from gpulake.tasks.prometheus.promql import Matcher, Request, Selector

Spellings = list[tuple[Matcher, ...]]
"""Alternative matchers for one thing. A selector is asked once with each."""


class Narrower:
    def __init__(self, fetcher: Fetcher, window: Window) -> None:
        self._fetcher, self._window = fetcher, window

    def resolve(self, target: Target) -> Selection:
        """Find the target's pods through kube-state-metrics. Without it, their names must do."""
        names: dict[str, list[str]] = defaultdict(list)
        for namespace, pod in self.pods(target):
            names[namespace].append(pod)
        selection = target.by_name()
        if not names:
            return selection
        return replace(selection, pods={namespace: any_of(pods) for namespace, pods in names.items()})

    def pods(self, target: Target) -> Iterator[tuple[str, str]]:
        matching = self._owned(target) if target.workload else self._labelled(target)
        for series in matching:
            if series.entity.namespace and series.entity.pod and target.namespace in (None, series.entity.namespace):
                yield series.entity.namespace, series.entity.pod

    def nodes(self, selection: Selection, seen: Iterable[Series]) -> Spellings:
        """The nodes on which the target's pods ran, or on which its series were `seen`."""
        if selection.allocation:
            return _host_spellings(selection.allocation)
        placed = [
            series for series in self._find("kube_pod_info", pod_spellings(selection)) if selection.matches(series)
        ]
        names = {series.entity.node for series in (*placed, *seen) if series.entity.node} | set(selection.nodes)
        names |= {value for label, value in selection.labels.items() if label in (*LABELS.node, *LABELS.hostname)}
        own_labels = _equal(selection.labels)
        spellings = [own_labels] if own_labels else []
        if not names:
            return spellings
        addresses = names | _label_values(placed, "host_ip")
        addresses |= set(filter(None, selection.nodes.values()))
        # A node exporter's `instance` may be any address; its own `nodename` says whose it is.
        exporters = self._find("node_uname_info", [(Matcher("nodename", "=~", any_of(names)),)])
        instances = _label_values(exporters, "instance")
        pattern = "|".join(filter(None, [f"({any_of(addresses)})(:[0-9]+)?", any_of(instances)]))
        by_name = [(Matcher(label, "=~", any_of(names)),) for label in ("node", "kubernetes_node")]
        return [*spellings, *by_name, (Matcher("instance", "=~", pattern),)]

    def _owned(self, target: Target) -> Iterator[Series]:
        within: Spellings = [
            (Matcher(label, "=", target.namespace or ""),) for label in ("namespace", "exported_namespace")
        ]
        owners = {target.workload}
        for metric, label in (("kube_replicaset_owner", "replicaset"), ("kube_job_owner", "job_name")):
            for labels in (series.label_map() for series in self._find(metric, within)):
                if labels.get("owner_name") == target.workload:
                    owners.add(labels.get(label))
        for series in self._find("kube_pod_owner", within):
            if series.label_map().get("owner_name", "") in owners or series.entity.pod == target.workload:
                yield series

    def _labelled(self, target: Target) -> list[Series]:
        labels = {kubernetes_label(name): value for name, value in target.labels.items()}
        return self._find("kube_pod_labels", [_equal(labels)])

    def _find(self, metric: str, spellings: Spellings) -> list[Series]:
        requests = (Request(metric, Selector(metric, matchers)) for matchers in spellings)
        margin = self._fetcher.client.settings.margin
        pieces = (piece for request in requests for piece in self._fetcher.fetch(request, self._window, margin))
        return [series for piece in pieces for series in piece.block.series]


def pod_spellings(selection: Selection) -> Spellings:
    """A Slurm job has no pods. A GPU's exporter may name the job, and otherwise its GPUs and nodes stand for it."""
    if allocation := selection.allocation:
        by_uuid = [(Matcher("UUID", "=~", any_of(allocation.gpu_uuids)),)] if allocation.gpu_uuids else []
        return [(Matcher(JOB_LABEL, "=", allocation.job_id),), *by_uuid, *_host_spellings(allocation)]
    spellings: Spellings = []
    for namespace_label, pod_label, container_label in LABELS.workload:
        spellings += [
            (Matcher(namespace_label, "=", namespace), Matcher(pod_label, "=~", pods))
            for namespace, pods in selection.pods.items()
        ]
        renamed = {"namespace": namespace_label, "pod": pod_label, "container": container_label}
        for node_label in ("node", *LABELS.hostname):
            names = renamed | {"node": node_label}
            spellings.append(_equal({names.get(name, name): value for name, value in selection.labels.items()}))
    return [matchers for matchers in dict.fromkeys(spellings) if matchers]


def _host_spellings(allocation: Allocation) -> Spellings:
    """A host's name may go on with its domain, and with a port."""
    hosts = f"({any_of(allocation.gpu_numbers)})([.:].*)?"
    return [(Matcher(label, "=~", hosts),) for label in ("instance", "node", *LABELS.hostname)]


def _label_values(every: Iterable[Series], label: str) -> set[str]:
    return {series.label_map().get(label, "") for series in every} - {""}


def _equal(labels: Mapping[str, str]) -> tuple[Matcher, ...]:
    """A Kubernetes label such as `app.kubernetes.io/name` is no label of a series."""
    usable = all(name.isidentifier() for name in labels)
    return tuple(Matcher(name, "=", value) for name, value in labels.items()) if usable else ()


def count_series(client: Client, request: Request) -> int:
    if not isinstance(request.expr, Selector):
        answer = client.instant(request.expr)
        return len(answer) if not answer or isinstance(answer[0], dict) else 1  # A scalar is a bare pair.
    counts = client.by_metric_name(request.expr, lambda selector: client.instant(f"count({selector})"))
    return sum(round(float(sample["value"][1])) for sample in counts)


def count_target_pods(client: Client, target: Target) -> int:
    moment = client.now()
    return len(set(Narrower(Fetcher(client, Catalogue()), Window(moment - 1, moment)).pods(target)))
