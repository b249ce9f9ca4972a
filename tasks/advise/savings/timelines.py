"""What each of a fleet's workloads had, five minutes at a time."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpulake.schemas.gpu.devices import profile_of, share_of_gpu
from gpulake.schemas.gpu.nvidia.mig import WHOLE
from gpulake.schemas.records.change import Setting
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.schemas.records.recommendation import Resource, Subject
from gpulake.schemas.resources import resource_name
from gpulake.schemas.telemetry.series import Floats
from gpulake.tasks.advise.levels import lasting_levels
from gpulake.tasks.advise.sizing.pods import CONTAINER_COLUMNS, ContainerKey, Pods
from gpulake.tasks.models import Models, table_of

RESOURCES: tuple[Resource, ...] = ("cpu", "memory", "gpu")

_LEAST_INTERVALS = 3


class Span(NamedTuple):
    """A row of the model `size_history`."""

    number: int | None
    start: int
    end: int
    replicas: int
    pods: int
    has_waiting_pod: bool
    cpu_request: float | None
    cpu_limit: float | None
    memory_request: float | None
    memory_limit: float | None
    gpu_resource: str | None
    devices: float | None
    gpu_model: str | None
    mig_profile: str | None


class Step(NamedTuple):
    since: int
    setting: Setting


@dataclass(frozen=True)
class Timeline:
    """One container's. Each array has a value for each five minutes in which kube-state-metrics reported."""

    subject: Subject
    replicas: Floats
    pods: Floats
    has_waiting_pod: NDArray[np.bool_]
    steps: Mapping[Resource, Sequence[Step]]


class Timelines:
    def __init__(self, models: Models, members: Mapping[Subject, Sequence[ContainerKey]], pods: Pods) -> None:
        self._subjects = list(members)
        rows = ((*key, number, pods.replica(key)) for number, keys in enumerate(members.values()) for key in keys)
        containers = table_of(rows, **CONTAINER_COLUMNS, number="int32", replica="string")
        self._spans: dict[Subject | None, list[Span]] = defaultdict(list)
        for day in models.days():
            for span in day.rows(Span, "size_history", containers=containers):
                self._spans[None if span.number is None else self._subjects[span.number]].append(span)
        reported = [np.arange(span.start, span.end, USAGE_INTERVAL, dtype=float) for span in self._spans[None]]
        self.times: Floats = np.concatenate([np.empty(0), *reported])

    def of(self, subjects: Sequence[Subject]) -> list[Timeline]:
        """Of those that ever ran."""
        return [timeline_of(subject, self._spans[subject], self.times) for subject in subjects if self._spans[subject]]


def timeline_of(subject: Subject, spans: Sequence[Span], times: Floats) -> Timeline:
    places = [slice(*times.searchsorted([span.start, span.end])) for span in spans]

    def spread(values: Sequence[float], otherwise: float) -> Floats:
        spread_out = np.full(len(times), otherwise)
        for place, value in zip(places, values, strict=True):
            spread_out[place] = value
        return spread_out

    def steps_of(settings: Sequence[Setting]) -> list[Step]:
        distinct = list(dict.fromkeys(settings))
        levels = lasting_levels(times, spread(list(map(distinct.index, settings)), np.nan), _LEAST_INTERVALS)
        return [Step(level.since, distinct[int(level.value)]) for level in levels]

    return Timeline(
        subject=subject,
        replicas=spread([span.replicas for span in spans], 0.0),
        pods=spread([span.pods for span in spans], 0.0),
        has_waiting_pod=spread([span.has_waiting_pod for span in spans], 0.0) > 0,
        steps={
            "cpu": steps_of([Setting(span.cpu_request, span.cpu_limit) for span in spans]),
            "memory": steps_of([Setting(span.memory_request, span.memory_limit) for span in spans]),
            "gpu": steps_of(list(_gpu_settings(spans))),
        },
    )


def _gpu_settings(spans: Sequence[Span]) -> Iterator[Setting]:
    """While no GPU has a pod's label, the nearest time at which one had it tells the device."""
    with_device = [span for span in spans if span.gpu_model]
    for span in spans:
        resource = resource_name(span.gpu_resource) if span.gpu_resource else None
        if not (resource and span.devices):
            yield Setting(None)
            continue
        seen = span if span.gpu_model else _nearest(span, with_device)
        profile = seen.mig_profile if seen.gpu_resource == span.gpu_resource else None
        profile = profile_of(resource) or profile
        share = share_of_gpu(seen.gpu_model, profile) if profile else 1
        yield Setting(share * span.devices, None, profile or WHOLE, seen.gpu_model, resource, round(span.devices))


def _nearest(span: Span, others: Sequence[Span]) -> Span:
    def distance(other: Span) -> tuple[bool, int]:
        return other.gpu_resource != span.gpu_resource, max(other.start - span.end, span.start - other.end)

    return min(others, key=distance, default=span)
