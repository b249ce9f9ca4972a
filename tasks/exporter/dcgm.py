"""NVML's readings under dcgm-exporter's names, units and labels."""

import os
import platform
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from gpulake.base.errors import GpulakeError
from gpulake.base.logging import log
from gpulake.base.times import SECOND
from gpulake.schemas.gpu.nvidia import dcgm_page
from gpulake.schemas.telemetry.catalogue import REFRESH_METRIC, Catalogue
from gpulake.tasks.exporter.driver import DeviceReading, Driver
from gpulake.tasks.exporter.pod_resources import PodResources, Users
from gpulake.tasks.exporter.server import Family, Point

# Each takes the NVML reading that has the same signal in the catalogue.
FIELDS = tuple(
    Family(name, words, "counter" if Catalogue().known[name].kind == "counter" else "gauge")
    for name, words in dcgm_page.FIELDS.items()
)
LINK = Family(dcgm_page.LINK_FIELD, "MiB a second over one NVLink, sent and received.")
MEMORY_PEAK = Family("gpulake_gpu_memory_peak_bytes", "The most memory in use during the last minute.")
READABLE = Family("gpulake_gpu_readable", "Whether a GPU answered. If not, its metrics are absent.")
PODS_KNOWN = Family("gpulake_pod_resources_up", "Whether the kubelet said which pod has which GPU.")
REFRESH = Family(REFRESH_METRIC, "The time between readings of NVML.")

_OLD_DRIVER = {"gpu_memory_used_and_reserved_bytes": "gpu_memory_used_bytes"}  # as dcgm-exporter has it there

_HELD_SECONDS = 60


class GpuMetrics:
    def __init__(self, driver: Driver, pods: PodResources | None, interval: int) -> None:
        self._driver, self._pods, self._interval = driver, pods, interval
        self._known = Catalogue().known
        self._host = os.environ.get("NODE_NAME") or platform.node()
        self._before: dict[str, DeviceReading] = {}
        self._xids: dict[str, float] = {}
        self._peaks = RecentPeaks()
        self._pods_problem: str | None = None

    def collect(self) -> Iterator[Point]:
        users = self._users()
        gpus = self._driver.read_all()
        yield REFRESH.at(self._interval / SECOND)
        if self._pods:
            yield PODS_KNOWN.at(self._pods_problem is None)
        for index, readings in enumerate(gpus):
            yield READABLE.at(bool(readings), {"gpu": str(index)})
            if readings:
                yield from self._gpu(readings, users)
        self._before = {readings[0].device.gpu_uuid: readings[0] for readings in gpus if readings}

    def _gpu(self, readings: Sequence[DeviceReading], users: Users) -> Iterator[Point]:
        """A board with MIG instances has no row of its own; each instance repeats its figures."""
        board, uuid = readings[0], readings[0].device.gpu_uuid
        before = self._before.get(uuid)
        shared = self._signals(board, before)
        if "gpu_xid_code" in shared:
            self._xids[uuid] = shared["gpu_xid_code"]
        elif uuid in self._xids:  # NVML gives a code once, and dcgm-exporter goes on showing it.
            shared["gpu_xid_code"] = self._xids[uuid]
        for reading in readings[1:] or readings:
            signals = shared if reading is board else shared | self._signals(reading, None)
            own_users = users.of(reading.device) or [{}]
            peak = self._peaks.highest(reading, own_users)
            for user in own_users:
                labels = dcgm_page.device_labels(reading.device, self._host) | user
                if peak is not None:
                    yield MEMORY_PEAK.at(peak, labels)
                for family in FIELDS:
                    metric = self._known[family.name]
                    if metric.signal in signals:
                        yield family.at(signals[metric.signal] / metric.scale, labels)
        for link, total in board.links.items():
            if before and total >= before.links.get(link, float("inf")):
                labels = {"nvlink": link, "gpu": str(board.device.gpu_index), "gpu_uuid": uuid}
                labels |= {"model_name": board.device.model or "", "hostname": self._host}
                yield LINK.at((total - before.links[link]) / 1024 / (board.at - before.at), labels)

    def _signals(self, reading: DeviceReading, before: DeviceReading | None) -> dict[str, float]:
        """In base units. A counter gives its rate too, unless the driver does."""
        signals = {}
        for name, value in reading.values.items():
            metric = self._known[name]
            signals[_OLD_DRIVER.get(metric.signal, metric.signal)] = value * metric.scale
            if metric.kind == "counter" and before and value >= before.values.get(name, float("inf")):
                rate = (value - before.values[name]) * metric.scale / (reading.at - before.at)
                signals.setdefault(f"{metric.signal}_per_second", rate)
        return signals

    def _users(self) -> Users:
        users, problem = Users({}), None
        try:
            users = self._pods.users() if self._pods else users
        except GpulakeError as error:
            problem = str(error)
        if problem and problem != self._pods_problem:
            log.warning(problem)
        self._pods_problem = problem
        return users


@dataclass
class _Peaks:
    users: object
    peaks: deque[tuple[float, float]] = field(default_factory=deque)
    """Each with its time, the highest first."""


class RecentPeaks:
    def __init__(self) -> None:
        self._by_device: dict[tuple[str, str | None], _Peaks] = {}

    def highest(self, reading: DeviceReading, users: object) -> float | None:
        """Of the last minute, with this reading's. A pod does not inherit the peak of the one before it."""
        if reading.memory_peak is None:
            return None
        key = reading.device.gpu_uuid, reading.device.gpu_instance
        if key not in self._by_device or self._by_device[key].users != users:
            self._by_device[key] = _Peaks(users)
        peaks = self._by_device[key].peaks
        while peaks and peaks[-1][1] <= reading.memory_peak:
            peaks.pop()
        peaks.append((reading.at, reading.memory_peak))
        while peaks[0][0] < reading.at - _HELD_SECONDS:
            peaks.popleft()
        return peaks[0][1]
