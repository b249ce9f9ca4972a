"""Reading every GPU and MIG instance through NVML.

This file needs only the standard library and pynvml. To try it on a GPU machine, copy it there and run:

    pip install nvidia-ml-py && python nvml.py

Values keep the driver's units, which their names give.
"""

import json
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

import pynvml as nv

Reading = tuple[str, float]
Probe = Callable[["NvmlDevice"], list[Reading]]

_ALL_LINKS = 0xFFFFFFFF
_RETRY_SECONDS = 60
_SHORTEST_ACTIVITY_SECONDS = 0.11  # NVML wants its two samples more than 100 ms apart.
_NOT_OFFERED = (
    nv.NVML_ERROR_NOT_SUPPORTED,
    nv.NVML_ERROR_NO_PERMISSION,
    nv.NVML_ERROR_FUNCTION_NOT_FOUND,
    nv.NVML_ERROR_INVALID_ARGUMENT,
    nv.NVML_ERROR_ARGUMENT_VERSION_MISMATCH,
)
_FIELDS = {
    "nvml_power_instant_milliwatts": (nv.NVML_FI_DEV_POWER_INSTANT, 0),
    "nvml_nvlink_tx_kibibytes": (nv.NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX, _ALL_LINKS),
    "nvml_nvlink_rx_kibibytes": (nv.NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX, _ALL_LINKS),
}
_FIELD_TYPES = ("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal")
_ACTIVITY = {
    "nvml_graphics_active_percent": nv.NVML_GPM_METRIC_GRAPHICS_UTIL,
    "nvml_sm_active_percent": nv.NVML_GPM_METRIC_SM_UTIL,
    "nvml_sm_occupancy_percent": nv.NVML_GPM_METRIC_SM_OCCUPANCY,
    "nvml_tensor_active_percent": nv.NVML_GPM_METRIC_ANY_TENSOR_UTIL,
    "nvml_dram_active_percent": nv.NVML_GPM_METRIC_DRAM_BW_UTIL,
}
# The driver's own PCIe counters have 32 bits, and an H100 wraps them several times a second. So rates are added up.
_PCIE_RATES = {
    "nvml_pcie_tx_mebibytes_per_second": nv.NVML_GPM_METRIC_PCIE_TX_PER_SEC,
    "nvml_pcie_rx_mebibytes_per_second": nv.NVML_GPM_METRIC_PCIE_RX_PER_SEC,
}
_PCIE_TOTALS = dict(zip(_PCIE_RATES, ("nvml_pcie_tx_bytes", "nvml_pcie_rx_bytes"), strict=True))


class NoDriverError(Exception):
    pass


@dataclass(frozen=True)
class Identity:
    gpu_index: int
    gpu_uuid: str
    model: str | None
    driver: str | None
    memory_bytes: int | None
    gpu_instance: str | None = None
    mig_profile: str | None = None
    mig_uuid: str | None = None


@dataclass
class Sample:
    readings: list[Reading] = field(default_factory=list)
    processes: dict[int, int | None] = field(default_factory=dict)
    """Bytes by process id, as the host numbers them."""
    process_activity: dict[int, float] = field(default_factory=dict)
    """By process id, the most of the time that it kept the GPU busy since that was last read, in percent."""
    problems: list[str] = field(default_factory=list)
    lost: bool = False


class NvmlDevice:
    """A GPU board, or one MIG instance of a board."""

    def __init__(self, identity: Identity, handle: Any, board: Any, probes: Sequence[Sequence[Probe]]) -> None:
        self.identity, self.handle, self.board = identity, handle, board
        self.sample = Sample()
        """The one that is being taken."""
        self.monitor: _PerformanceMonitor | None = None
        self.xids: _Xids | None = None
        self.activity_read_at = int(time.time() * 1e6)
        self._probes = probes
        self._resting: dict[Probe, float] = {}

    def read(self, costly: Sequence[Probe] = ()) -> Sample:
        """A failure costs one field. Of each group of probes, the first that the card offers is used.

        `costly` names what is to be read besides: `energy`, `pcie_throughput` or `process_activity`.
        """
        sample = self.sample = Sample()
        now = time.monotonic()
        is_board = self.identity.gpu_instance is None
        further = [[probe] for probe in costly if is_board]
        for alternatives in (*self._probes, *further):
            for probe in alternatives:
                if self._resting.get(probe, 0) > now:
                    continue
                try:
                    sample.readings += probe(self)
                except nv.NVMLError as error:
                    if error.value in _NOT_OFFERED:
                        self._resting[probe] = now + _RETRY_SECONDS
                        continue
                    if error.value == nv.NVML_ERROR_GPU_IS_LOST:
                        return Sample(problems=[str(error)], lost=True)
                    sample.problems.append(f"{probe.__name__.lstrip('_')}: {error}")
                break
        return sample


class _PerformanceMonitor:
    """GPM, which Hopper and later have. Its figures are means over the time between two samples."""

    def __init__(self, device: NvmlDevice, metrics: dict[str, int]) -> None:
        if not nv.nvmlGpmQueryDeviceSupport(device.board).isSupportedDevice:
            raise nv.NVMLError(nv.NVML_ERROR_NOT_SUPPORTED)
        self.offers_pcie = True
        """Until it has been seen not to."""
        self._device = device
        self._samples = [nv.nvmlGpmSampleAlloc(), nv.nvmlGpmSampleAlloc()]
        self._taken_at: float | None = None
        self._totals = {total: 0.0 for rate, total in _PCIE_TOTALS.items() if rate in metrics}
        self._request = nv.c_nvmlGpmMetricsGet_t(version=nv.NVML_GPM_METRICS_GET_VERSION, numMetrics=len(metrics))
        self._answers = {name: self._request.metrics[index] for index, name in enumerate(metrics)}
        for name, answer in self._answers.items():
            answer.metricId = metrics[name]

    def read(self) -> list[Reading]:
        before, now = self._taken_at, time.monotonic()
        if before is not None and now - before < _SHORTEST_ACTIVITY_SECONDS:
            return []
        try:
            self._take_sample()
            means = {} if before is None else self._means()
        except nv.NVMLError:
            self.offers_pcie = False
            raise
        # Only now is the older sample given up, so that the next reading covers the time of one that failed.
        self._samples.reverse()
        self._taken_at = now
        if before is not None:
            self.offers_pcie = means.keys() >= _PCIE_RATES.keys()
            for rate in means.keys() & _PCIE_RATES.keys():
                self._totals[_PCIE_TOTALS[rate]] += round(means[rate] * 2**20 * (now - before))
        totals = self._totals if self.offers_pcie else {}
        return [*means.items(), *totals.items()]

    def _take_sample(self) -> None:
        instance = self._device.identity.gpu_instance
        if instance is None:
            nv.nvmlGpmSampleGet(self._device.board, self._samples[1])
        else:
            nv.nvmlGpmMigSampleGet(self._device.board, int(instance), self._samples[1])

    def _means(self) -> dict[str, float]:
        self._request.sample1, self._request.sample2 = self._samples
        nv.nvmlGpmMetricsGet(self._request)
        return {name: answer.value for name, answer in self._answers.items() if not answer.nvmlReturn}


class _Xids:
    """XID errors are events, and are counted from the first reading on."""

    def __init__(self, handle: Any) -> None:
        self._events = nv.nvmlEventSetCreate()
        try:
            nv.nvmlDeviceRegisterEvents(handle, nv.nvmlEventTypeXidCriticalError, self._events)
        except nv.NVMLError:
            nv.nvmlEventSetFree(self._events)
            raise
        self._count = 0

    def read(self) -> list[Reading]:
        latest: list[Reading] = []
        for _ in range(100):  # A failing card can raise them without end.
            try:
                latest = [("nvml_xid_last_code", nv.nvmlEventSetWait(self._events, 0).eventData)]
            except nv.NVMLError as error:
                if error.value != nv.NVML_ERROR_TIMEOUT:
                    raise
                break
            self._count += 1
        return [("nvml_xid_errors", self._count), *latest]


def _single(metric: str, function: str, *arguments: int) -> Probe:
    call = getattr(nv, f"nvmlDeviceGet{function}")

    def probe(device: NvmlDevice) -> list[Reading]:
        return [(metric, call(device.handle, *arguments))]

    probe.__name__ = metric
    return probe


def _memory(device: NvmlDevice) -> list[Reading]:
    memory = nv.nvmlDeviceGetMemoryInfo(device.handle, version=nv.nvmlMemory_v2)
    return [
        ("nvml_memory_used_bytes", memory.used),
        ("nvml_memory_free_bytes", memory.free),
        ("nvml_memory_reserved_bytes", memory.reserved),
    ]


def _memory_of_old_driver(device: NvmlDevice) -> list[Reading]:
    # The first version of this call counts 400 to 870 MiB that the driver reserves as used.
    memory = nv.nvmlDeviceGetMemoryInfo(device.handle)
    return [("nvml_memory_used_and_reserved_bytes", memory.used), ("nvml_memory_free_bytes", memory.free)]


def _utilization(device: NvmlDevice) -> list[Reading]:
    rates = nv.nvmlDeviceGetUtilizationRates(device.handle)
    return [("nvml_gpu_utilization_percent", rates.gpu), ("nvml_memory_utilization_percent", rates.memory)]


def _encoder(device: NvmlDevice) -> list[Reading]:
    return [("nvml_encoder_utilization_percent", nv.nvmlDeviceGetEncoderUtilization(device.handle)[0])]


def _decoder(device: NvmlDevice) -> list[Reading]:
    return [("nvml_decoder_utilization_percent", nv.nvmlDeviceGetDecoderUtilization(device.handle)[0])]


def _fields(device: NvmlDevice) -> list[Reading]:
    # The call succeeds while a field fails and reads 0.
    answers = nv.nvmlDeviceGetFieldValues(device.handle, list(_FIELDS.values()))
    return [
        (name, getattr(answer.value, _FIELD_TYPES[answer.valueType]))
        for name, answer in zip(_FIELDS, answers, strict=True)
        if not answer.nvmlReturn
    ]


def energy(device: NvmlDevice) -> list[Reading]:
    """It takes 2.8 ms of CPU time on an H100, more than all the other calls together."""
    return [("nvml_energy_millijoules", nv.nvmlDeviceGetTotalEnergyConsumption(device.handle))]


def process_activity(device: NvmlDevice) -> list[Reading]:
    """It takes 1.4 ms. The driver lists only the processes that were active, from a buffer of some seconds."""
    try:
        active = nv.nvmlDeviceGetProcessUtilization(device.handle, device.activity_read_at)
    except nv.NVMLError as error:
        if error.value != nv.NVML_ERROR_NOT_FOUND:
            raise
        active = []
    activity = device.sample.process_activity = dict.fromkeys(device.sample.processes, 0)
    for process in active:
        activity[process.pid] = max(activity.get(process.pid, 0), process.smUtil, process.memUtil)
        device.activity_read_at = max(device.activity_read_at, process.timeStamp)
    return []


def pcie_throughput(device: NvmlDevice) -> list[Reading]:
    """For a card without GPM. Each of the two calls waits 20 ms, and gives the rate during that time."""
    if device.monitor and device.monitor.offers_pcie:
        return []
    return [
        (
            "nvml_pcie_tx_kilobytes_per_second",
            nv.nvmlDeviceGetPcieThroughput(device.handle, nv.NVML_PCIE_UTIL_TX_BYTES),
        ),
        (
            "nvml_pcie_rx_kilobytes_per_second",
            nv.nvmlDeviceGetPcieThroughput(device.handle, nv.NVML_PCIE_UTIL_RX_BYTES),
        ),
    ]


def _remapped_rows(device: NvmlDevice) -> list[Reading]:
    corrected, uncorrected, *_ = nv.nvmlDeviceGetRemappedRows(device.handle)
    return [("nvml_remapped_rows_corrected", corrected), ("nvml_remapped_rows_uncorrected", uncorrected)]


def read_processes(device: NvmlDevice) -> dict[int, int | None]:
    return {process.pid: process.usedGpuMemory for process in nv.nvmlDeviceGetComputeRunningProcesses(device.handle)}


def _processes(device: NvmlDevice) -> list[Reading]:
    device.sample.processes = read_processes(device)
    return [("nvml_process_count", len(device.sample.processes))]


def _monitored(metrics: dict[str, int]) -> Probe:
    def activity(device: NvmlDevice) -> list[Reading]:
        device.monitor = device.monitor or _PerformanceMonitor(device, metrics)
        return device.monitor.read()

    return activity


def _xids(device: NvmlDevice) -> list[Reading]:
    device.xids = device.xids or _Xids(device.handle)
    return device.xids.read()


# What belongs to a MIG instance where there are any, and to the board otherwise.
_MEMORY_PROBES: list[list[Probe]] = [[_memory, _memory_of_old_driver], [_processes]]
_BOARD_PROBES: list[list[Probe]] = [
    [_single("nvml_power_milliwatts", "PowerUsage")],
    [_single("nvml_power_limit_milliwatts", "EnforcedPowerLimit")],
    [_utilization],
    [_single("nvml_sm_clock_megahertz", "ClockInfo", nv.NVML_CLOCK_SM)],
    [_single("nvml_memory_clock_megahertz", "ClockInfo", nv.NVML_CLOCK_MEM)],
    [_single("nvml_temperature_celsius", call, nv.NVML_TEMPERATURE_GPU) for call in ("TemperatureV", "Temperature")],
    [_single("nvml_clock_event_reasons", f"CurrentClocks{word}Reasons") for word in ("Event", "Throttle")],
    [
        _single(
            "nvml_ecc_corrected_errors",
            "TotalEccErrors",
            nv.NVML_MEMORY_ERROR_TYPE_CORRECTED,
            nv.NVML_VOLATILE_ECC,
        )
    ],
    [
        _single(
            "nvml_ecc_uncorrected_errors",
            "TotalEccErrors",
            nv.NVML_MEMORY_ERROR_TYPE_UNCORRECTED,
            nv.NVML_VOLATILE_ECC,
        )
    ],
    [_remapped_rows],
    [_xids],
    [_fields],
]
_VIDEO_PROBES: list[list[Probe]] = [[_encoder], [_decoder]]
_WHOLE_GPU_PROBES = [*_BOARD_PROBES, *_MEMORY_PROBES, *_VIDEO_PROBES, [_monitored(_ACTIVITY | _PCIE_RATES)]]
_SLICED_BOARD_PROBES = [*_BOARD_PROBES, [_monitored(_PCIE_RATES)]]
_INSTANCE_PROBES = [*_MEMORY_PROBES, [_monitored(_ACTIVITY)]]


def open_driver() -> int:
    """The number of GPUs."""
    try:
        nv.nvmlInit()
        count: int = nv.nvmlDeviceGetCount()
    except nv.NVMLError as error:
        raise NoDriverError(str(error)) from None
    if not count:
        raise NoDriverError("The driver sees no GPU")
    return count


def open_gpu(index: int) -> list[NvmlDevice]:
    """The board, then its MIG instances. Raises `NVMLError` if it cannot be reached."""
    board = nv.nvmlDeviceGetHandleByIndex(index)
    shared = (
        index,
        nv.nvmlDeviceGetUUID(board),
        _optional(nv.nvmlDeviceGetName, board),
        _optional(nv.nvmlSystemGetDriverVersion),
    )
    identity = Identity(*shared, _total_memory(board))
    if (_optional(nv.nvmlDeviceGetMigMode, board) or [0])[0] != nv.NVML_DEVICE_MIG_ENABLE:
        return [NvmlDevice(identity, board, board, _WHOLE_GPU_PROBES)]
    # Compute instances share their GPU instance's memory, so the first stands for them all.
    instances: dict[str, NvmlDevice] = {}
    for handle in _mig_handles(board):
        instance = str(nv.nvmlDeviceGetGpuInstanceId(handle))
        profile = re.search(r"\d+g\.\d+gb\S*", _optional(nv.nvmlDeviceGetName, handle) or "")
        name = profile[0] if profile else None
        slice_ = Identity(*shared, _total_memory(handle), instance, name, nv.nvmlDeviceGetUUID(handle))
        instances.setdefault(instance, NvmlDevice(slice_, handle, board, _INSTANCE_PROBES))
    return [NvmlDevice(identity, board, board, _SLICED_BOARD_PROBES), *instances.values()]


def read_links(device: NvmlDevice) -> dict[int, float]:
    """Kibibytes sent and received so far, by NVLink."""
    fields = (nv.NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX, nv.NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX)
    wanted = [(field_id, link) for link in range(nv.NVML_NVLINK_MAX_LINKS) for field_id in fields]
    answers = list(_optional(nv.nvmlDeviceGetFieldValues, device.board, wanted) or ())
    return {
        link: sum(getattr(answer.value, _FIELD_TYPES[answer.valueType]) for answer in pair)
        for link, pair in enumerate(zip(answers[::2], answers[1::2], strict=True))
        if not any(answer.nvmlReturn for answer in pair)
    }


def _mig_handles(board: Any) -> Iterator[Any]:
    for slot in range(_optional(nv.nvmlDeviceGetMaxMigDeviceCount, board) or 0):
        if handle := _optional(nv.nvmlDeviceGetMigDeviceHandleByIndex, board, slot):  # Slots are sparse.
            yield handle


def _total_memory(handle: Any) -> int | None:
    memory = _optional(nv.nvmlDeviceGetMemoryInfo, handle, nv.nvmlMemory_v2)
    memory = memory or _optional(nv.nvmlDeviceGetMemoryInfo, handle)
    return memory.total if memory else None


def _optional(call: Callable[..., Any], *arguments: Any) -> Any:
    with suppress(nv.NVMLError, UnicodeDecodeError):  # Some drivers give names that are not text.
        return call(*arguments)
    return None


def main() -> None:
    try:
        devices = [device for index in range(open_driver()) for device in open_gpu(index)]
    except (NoDriverError, nv.NVMLError) as error:
        sys.exit(f"NVML is unavailable: {error}.")
    for device in devices:
        device.read()
    time.sleep(0.2)
    for device in devices:
        sample = device.read([energy, pcie_throughput])
        print(json.dumps(asdict(device.identity) | asdict(sample) | {"readings": dict(sample.readings)}))


if __name__ == "__main__":
    main()
