"""Series that repeat one quantity, and how it comes to count once.

dcgm-exporter repeats a board's figures on every MIG slice, and a shared GPU's for every pod or job. Two kubelet
endpoints repeat a container. A server can expose one metric under two names.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from gpulake.base.text import compact_json
from gpulake.schemas.gpu.nvidia import REPLICA_LABEL
from gpulake.schemas.telemetry.catalogue import Metric, Scope
from gpulake.schemas.telemetry.entities import holder_of
from gpulake.schemas.telemetry.series import Entity, Series


@dataclass(frozen=True)
class Copy:
    series: Series
    start: int
    end: int
    amount: float
    """Value times time: the copy with the most is the fullest, or the live one beside a dead container's."""
    takes_turns_with: frozenset[int] = frozenset()
    """The ids of series that it is known to follow or precede, though it may come back after them."""


def quantity_of(series: Series, metric: Metric) -> Hashable:
    """Equal for series that measure the same thing."""
    entity = subject_of(series, metric)
    # One kubelet endpoint says cpu="total" where the other says nothing.
    parts = tuple(series.label_map().get(name, "total") for name in metric.per) if metric.per else ()
    if entity.gpu_uuid and metric.scope in ("gpu", "gpu_instance"):
        return metric.signal, entity.gpu_uuid, entity.gpu_instance, parts
    if entity.pod and metric.scope == "container":
        return metric.signal, entity.namespace, entity.pod, entity.container, parts
    return metric.signal, series.labels


def subject_of(series: Series, metric: Metric) -> Entity:
    """A board's figure on a slice's row is neither the slice's nor its pod's."""
    entity = series.entity
    return Entity(entity.node, entity.gpu_uuid) if metric.scope == "gpu" and entity.gpu_instance else entity


def scope_of(entity: Entity, metric: Metric) -> Scope | None:
    if metric.scope == "gpu_instance" and entity.gpu_instance is None:
        return "gpu"
    return metric.scope


def group_overlapping(copies: Sequence[Copy]) -> list[list[int]]:
    """Indexes, in groups led by the copy that stands for its group. Copies that follow each other in time,
    as when a GPU changes pods, are not repeats and stay apart."""
    groups: list[list[int]] = []
    for index in sorted(range(len(copies)), key=lambda i: (-abs(copies[i].amount), copies[i].series.series_id)):
        copy = copies[index]
        for group in groups:
            if _coincide(copy, copies[group[0]]):
                group.append(index)
                break
        else:
            groups.append([index])
    return groups


def _coincide(first: Copy, second: Copy) -> bool:
    """For at least half of the shorter. A lone sample at another pod's first or last moment is a handover."""
    if second.series.series_id in first.takes_turns_with or first.series.series_id in second.takes_turns_with:
        return False
    overlap = min(first.end, second.end) - max(first.start, second.start)
    shorter, longer = sorted((first, second), key=lambda copy: copy.end - copy.start)
    if overlap == 0 and longer.start < longer.end and shorter.start in (longer.start, longer.end):
        return shorter.start == shorter.end and holder_of(shorter.series) == holder_of(longer.series)
    return 2 * overlap >= shorter.end - shorter.start


def attribute(group: Sequence[Series], metric: Metric) -> tuple[Series, Entity, str | None]:
    """The series that says whose the group's figure is, what it says, and who shares it if it is a shared GPU's."""
    entity = subject_of(group[0], metric)
    is_time_sliced = any(f'"{REPLICA_LABEL}":' in series.labels for series in group)
    if not entity.gpu_uuid or (len(group) == 1 and not is_time_sliced):
        return group[0], entity, None
    own = (series for series in reversed(group) if subject_of(series, metric) == series.entity)
    holders = {name: series for series in own if (name := holder_of(series))}
    if len(holders) > 1 or (holders and is_time_sliced):
        return group[0], entity.without_workload(), compact_json(sorted(holders))
    named = next(iter(holders.values()), group[0])
    return named, subject_of(named, metric), None
