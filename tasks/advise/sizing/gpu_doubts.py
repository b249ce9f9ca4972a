"""Checking what GPUs' labels say of a workload against what it requests, and against what its nodes offer."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from gpulake.base.text import counted, quantity
from gpulake.base.times import HOUR, MINUTE, SECOND, format_duration, format_minute
from gpulake.schemas.resources import GpuNode
from gpulake.tasks.advise.sizing.activity import highest_activity
from gpulake.tasks.advise.sizing.history import Rows
from gpulake.tasks.advise.sizing.holdings import Holding, Holdings, UnnamedTime
from gpulake.tasks.advise.sizing.pods import ContainerKey, Pods
from gpulake.tasks.models import Models
from gpulake.tasks.models.open_faults import Fault
from gpulake.tasks.models.values import QUARTER

_GRACE_SECONDS = 10 * MINUTE / SECOND  # for a pod's label to arrive
_MOST_UNNAMED_SHARE = 0.1
_LONGEST_SILENCE = HOUR + QUARTER  # One profile may be collected an hour ahead of another.
_MARGIN = 0.05
_CHECK_LABELS = "Check dcgm-exporter's pod labels."
_USE_UNKNOWN = f"So its use is not known. {_CHECK_LABELS}"


class GpuDoubts:
    def __init__(
        self,
        models: Models,
        holdings: Holdings,
        unnamed: Mapping[ContainerKey, UnnamedTime],
        pods: Pods,
        nodes: Sequence[GpuNode],
    ) -> None:
        self._end, self._holdings, self._unnamed, self._pods = models.period.end, holdings, unnamed, pods
        self._nodes = {node.name: node for node in nodes}
        faults = models.rows(Fault, "broken_boards") if models.table("gpu_faults").num_rows else []
        self._broken = {own.gpu_uuid: own for own in sorted(faults, key=lambda own: -own.first) if own.until is None}
        self._left_out: dict[str | None, list[UnnamedTime]] = defaultdict(list)
        """By node, the containers that its GPUs' labels leave out."""
        for key, time in unnamed.items():
            if time.seconds > _GRACE_SECONDS:
                self._left_out[pods.node(key)].append(time)

    def has_hidden_sharers(self, holding: Holding) -> bool:
        """Under time-slicing, dcgm-exporter by default gives all of a device's use to one of its pods."""
        name = self._pods.node(holding.key) or holding.node
        node = self._nodes.get(name) if name else None
        if not node:
            return False
        if node.is_time_sliced:
            return not node.names_replicas  # There, a pod's own request says whether it shares.
        return node.may_hide_sharers and any(
            (time.namespace, time.pod) != holding.key.pod_key and _overlap(time, holding)
            for time in self._left_out[name]
        )

    def about(self, keys: Sequence[ContainerKey], recent: Sequence[Holding], rows: Rows, count: int) -> str | None:
        """For one workload: its containers, the holdings that it had last, and the most devices named at once."""
        doubts = self._of_boards(recent), self._of_labels(keys, rows), self._of_requests(recent[-1].key, count)
        return next((doubt for kind in doubts for doubt in kind), None)

    def _of_boards(self, recent: Sequence[Holding]) -> Iterator[str]:
        for holding in recent:
            if fault := self._broken.get(holding.gpu_uuid):
                since = f"raised XID {fault.code}, and has done no work since {format_minute(fault.first)} UTC"
                what = since if fault.code else "shows a fault"
                yield f"Its GPU {holding.gpu_uuid} {what}. It may be broken: check its node."
        last_reported = self._holdings.last_reported or 0
        if recent[-1].last == last_reported < self._end - _LONGEST_SILENCE:
            yield f"No GPU has reported since {format_minute(last_reported)} UTC. Check the exporter, and `collect`."

    def _of_labels(self, keys: Sequence[ContainerKey], rows: Rows) -> Iterator[str]:
        times = [self._unnamed[key] for key in keys if key in self._unnamed]
        for time in times:
            if time.latest_seconds > _GRACE_SECONDS:
                yield f"Its pod {time.pod} is running, but no GPU's metrics have its label. {_USE_UNKNOWN}"

        unnamed_seconds = sum(time.seconds for time in times if time.seconds > _GRACE_SECONDS)
        if unnamed_seconds > _MOST_UNNAMED_SHARE * sum(time.running_seconds for time in times):
            length = format_duration(round(unnamed_seconds * SECOND / MINUTE) * MINUTE)
            yield f"Its pods ran for {length} while no GPU's metrics had their labels. {_USE_UNKNOWN}"

        peak = rows.peak("memory_max")
        too_much = f"more than it ever was with the label. {_CHECK_LABELS}"
        for time in times:
            unseen = f"While the label of its pod {time.pod} was missing, its GPU"
            if peak and time.memory and time.memory > (1 + _MARGIN) * peak.value:
                yield f"{unseen}'s memory in use was {quantity(time.memory, 'bytes')}, {too_much}"
            if time.activity and time.activity > highest_activity(rows) + _MARGIN:
                yield f"{unseen} was {time.activity:.0%} busy, {too_much}"

    def _of_requests(self, newest: ContainerKey, count: int) -> Iterator[str]:
        requested = round(sum(self._pods.gpu_requests(newest).values()))
        if requested > count:
            yield f"It requests {requested} devices, but its label is on {counted(count, 'device')}. {_CHECK_LABELS}"


def _overlap(time: UnnamedTime, holding: Holding) -> bool:
    return (time.first or 0) < holding.last and (time.last or 0) >= holding.first - QUARTER
