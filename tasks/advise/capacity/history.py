"""What was requested and used of each pool over time, and when it runs out if the trend of its daily peaks holds."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from gpulake.base.text import counted
from gpulake.base.times import DAY, to_datetime
from gpulake.schemas.records.capacity import BY_MODEL, Room
from gpulake.schemas.resources import GpuNode, amount, resource_name
from gpulake.schemas.telemetry.series import Floats
from gpulake.tasks.advise.capacity.cluster_state import ClusterState, replay
from gpulake.tasks.advise.capacity.kubernetes import UNKNOWN_MODEL, models_of_nodes
from gpulake.tasks.models import Models, table_of

History = dict[tuple[str, str, str], dict[int, float]]
"""By a room's key, an amount for each moment that was reported."""

_LEAST_DAYS = 7  # Fewer would take a week's rhythm for a trend.
_LEAST_HOURS_A_DAY = 12
_FURTHEST_DAYS = 365
_CONFIDENCE = 0.9


class _Level(NamedTuple):
    start: int
    resource: str
    model: str | None
    value: float


def queue_requests(models: Models, describe: Callable[[ClusterState], Iterable[Room]], step: int) -> History:
    history: History = defaultdict(dict)
    for state in replay(models, range(models.period.start // step * step + step, models.period.end, step)):
        for room in describe(state):
            if room.requested is not None:
                history[room.key][state.at] = room.requested
    return history


class KubernetesHistory:
    def __init__(self, models: Models, gpu_nodes: Sequence[GpuNode]) -> None:
        self._models, self._gpu_nodes = models, gpu_nodes
        self._gpu_models = models_of_nodes(gpu_nodes)
        if len(set(self._gpu_models.values())) > 1:  # Nodes that have left count for their models too.
            earlier = (
                GpuNode(name=board["node"], model=board["model"]) for board in models.table("boards").to_pylist()
            )
            self._gpu_models = models_of_nodes([*gpu_nodes, *earlier])

    def requests(self, step: int) -> History:
        """Of the five minutes that begin at each step."""
        node_models = table_of(self._gpu_models.items(), node="string", model="string")
        levels = self._models.rows(_Level, "requested", step_ms=step, node_models=node_models)
        levels = [level._replace(resource=resource_name(level.resource) or "") for level in levels]
        if with_claims := [node.name for node in self._gpu_nodes if node.claimable]:
            levels += self._by_resource(
                self._models.table("claimed_devices", step_ms=step, nodes=with_claims).to_pylist()
            )
        return _by_pool(levels)

    def use(self) -> History:
        """Of every five minutes."""
        history: History = {}
        for level in self._models.rows(_Level, "compute_used"):
            history.setdefault(("kubernetes", "all", level.resource), {})[level.start] = level.value
        of_replicas = {node.name for node in self._gpu_nodes if node.names_replicas}
        used = (row for row in self._models.table("devices_used").to_pylist() if row["node"] not in of_replicas)
        return history | _by_pool(self._by_resource(used))

    def _by_resource(self, rows: Iterable[Mapping[str, Any]]) -> list[_Level]:
        """Each row has a value for one node's devices of one profile."""
        nodes = {node.name: node for node in self._gpu_nodes}
        levels = []
        for row in rows:
            model = self._gpu_models.get(row["node"])
            node = nodes.get(row["node"]) or GpuNode(name=row["node"], model=model)
            levels.append(_Level(row["start"], node.resource_of(row["mig_profile"]), model, row["value"]))
        return levels


def _by_pool(levels: Sequence[_Level]) -> History:
    """At a moment that was reported, a pool of which nothing is said has nothing."""
    moments = {level.start for level in levels}
    history: History = defaultdict(lambda: dict.fromkeys(moments, 0.0))
    for level in levels:
        history["kubernetes", "all", level.resource][level.start] += level.value
        history[BY_MODEL, level.model or UNKNOWN_MODEL, level.resource][level.start] += level.value
    return dict(history)


class _Growth(NamedTuple):
    """By the day."""

    least: float
    likeliest: float
    most: float


def with_forecast(room: Room, hourly: Mapping[int, float]) -> Room:
    """`hourly` has what was requested at each hour."""
    if not room.allocatable or room.requested is None:
        return room
    if room.requested >= room.allocatable:
        return replace(room, forecast="It has run out.")
    days, peaks = _daily_peaks(hourly, room.measured_at)
    if len(days) < _LEAST_DAYS:
        return replace(
            room, forecast=f"No date: it has {counted(len(days), 'day')} of history, and needs {_LEAST_DAYS}."
        )
    if peaks[days > -_LEAST_DAYS].max(initial=0) >= room.allocatable:
        return replace(room, forecast="It has run out at its peak in the past week.")
    growth = _growth_of(days, peaks)
    if growth.least <= room.allocatable * 1e-9:
        return replace(room, forecast=f"No date: its requests show no clear growth in {counted(len(days), 'day')}.")

    def date_at(rate: float) -> int:
        level_now = np.median(peaks - rate * days)
        days_left = max((room.allocatable or 0) - level_now, 0) / rate
        return room.measured_at + round(min(days_left, 10 * _FURTHEST_DAYS) * DAY)

    earliest, likeliest, latest = sorted(map(date_at, growth))
    pace = f"Requests grow by {amount(growth.likeliest, room.resource)} a day."
    if likeliest > room.measured_at + _FURTHEST_DAYS * DAY:
        return replace(room, forecast=f"No date: it lasts for over a year. {pace}")
    when = _date(likeliest)
    if _date(earliest) != _date(latest):
        when += f" ({_date(earliest)} to {_date(latest)})"
    words = f"It runs out about {when}. {pace}"
    return replace(room, runs_out_at=likeliest, runs_out_earliest=earliest, runs_out_latest=latest, forecast=words)


def _daily_peaks(hourly: Mapping[int, float], end: int) -> tuple[Floats, Floats]:
    """Days count back from the end, which is day 0."""
    by_day = defaultdict(list)
    for at, value in hourly.items():
        by_day[-(max(end - at, 0) // DAY)].append(value)
    days = sorted(day for day, values in by_day.items() if len(values) >= _LEAST_HOURS_A_DAY)
    return np.array(days, float), np.array([max(by_day[day]) for day in days], float)


def _growth_of(days: Floats, peaks: Floats) -> _Growth:
    """Theil and Sen's slope, with Sen's interval. One odd day moves neither. scipy.stats takes a second to import."""
    earlier, later = np.triu_indices(len(days), 1)
    slopes = np.sort((peaks[later] - peaks[earlier]) / (days[later] - days[earlier]))
    count = len(days)
    spread = NormalDist().inv_cdf((1 + _CONFIDENCE) / 2) * math.sqrt(count * (count - 1) * (2 * count + 5) / 18)
    left_out = max(round((len(slopes) - spread) / 2) - 1, 0)
    return _Growth(float(slopes[left_out]), float(np.median(slopes)), float(slopes[-1 - left_out]))


def _date(at: int) -> str:
    return f"{to_datetime(at):%Y-%m-%d}"
