"""The NVML sampler."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

import psutil
import pynvml
import pynvml as nv

from gpulake.base.times import SECOND
from gpulake.schemas.gpu.nvidia import NVML_ENERGY_SPACING
from gpulake.tasks.sample import nvml
from gpulake.tasks.sample.child import UnavailableError
from gpulake.tasks.sample.containers import TreeContainers
from gpulake.tasks.sample.journal import Track
from gpulake.tasks.sample.nvml import (
    Identity,
    NoDriverError,
    NvmlDevice,
    Probe,
    Sample,
    open_driver,
    open_gpu,
    read_processes,
)
from gpulake.tasks.sample.reader_process import ReadingGpu
from gpulake.tasks.sample.slurm_steps import step_of
from gpulake.tasks.sample.ticker import PollBudget, Sampler, Setting

GPU_POLLS = PollBudget(shortest_seconds=0.01, core_share=0.005, longest_seconds=0.05)

# Each way to read memory, with the version of the call that gives it.
_VERSIONS = {"nvml_memory_used_bytes": nv.nvmlMemory_v2, "nvml_memory_used_and_reserved_bytes": None}

_SAME_MOMENT_MS = 50
_LATE_MS = 1000
_POLL_WITHIN_SAMPLE_MS = 10


class MemoryPeaks:
    """Of one device and of its processes."""

    def __init__(self, device: NvmlDevice) -> None:
        self._device = device
        self._reading = ReadingGpu(device.identity.gpu_index)
        self._is_watching = False
        self._version: int | None = None
        self._latest = 0.0
        self._peak = 0.0
        self._process_peaks: dict[int, int] = {}

    def poll_memory(self) -> None:
        """The processes are listed only when the device's memory has moved, which is seldom."""
        if not self._is_watching:
            return
        try:
            with self._reading:
                used = nv.nvmlDeviceGetMemoryInfo(self._device.handle, self._version).used
                if used != self._latest:
                    self._latest = used
                    self._peak = max(self._peak, used)
                    self._note(read_processes(self._device))
        except nv.NVMLError:
            pass  # The next sample meets it too, and reports it.

    def take(self, sample: Sample) -> tuple[float | None, dict[int, int]]:
        """The peaks since the sample before, up to this one: the device's, and by process id."""
        self._note(sample.processes)
        process_peaks, self._process_peaks = self._process_peaks, {}
        self._note(sample.processes)

        readings = dict(sample.readings)
        metric = next((name for name in _VERSIONS if name in readings), None)
        self._is_watching = metric is not None
        if metric is None:
            return None, process_peaks
        self._version, self._latest = _VERSIONS[metric], readings[metric]
        peak, self._peak = max(self._peak, self._latest), self._latest
        return peak, process_peaks

    def _note(self, processes: dict[int, int | None]) -> None:
        for pid, used in processes.items():
            if used is not None:
                self._process_peaks[pid] = max(self._process_peaks.get(pid, 0), used)


@dataclass
class _Watched:
    """A board or a MIG instance."""

    device: NvmlDevice
    peaks: MemoryPeaks
    labels: dict[str, str]
    track: Track
    processes: dict[int, Track] = field(default_factory=dict)
    last_read: dict[Probe, int] = field(default_factory=dict)
    """When each costly probe was."""


class GpuSampler(Sampler):
    """Options: `trees` (process id by role), `containers` (folder by role), and `only` (the GPUs to read, as
    CUDA_VISIBLE_DEVICES names them)."""

    polls = GPU_POLLS

    def __init__(self, setting: Setting) -> None:
        self._setting, self._journal = setting, setting.journal
        self._roles: dict[int, str] = {pid: role for role, pid in setting.options["trees"].items()}
        self._containers = {
            role: TreeContainers(folder, setting.options["trees"][role])
            for role, folder in setting.options.get("containers", {}).items()
        }
        self._watched: list[_Watched] = []
        only = setting.options.get("only")
        if only == []:
            raise UnavailableError("The job was given no GPU.")
        try:
            self._gpu_count = open_driver()
        except NoDriverError as error:
            raise UnavailableError(f"{error}.") from None
        for index in sorted(set(range(self._gpu_count)) - set(setting.skipped_gpus)):
            try:
                with ReadingGpu(index):
                    devices = open_gpu(index)
            except (pynvml.NVMLError, UnicodeDecodeError) as error:
                if only is None or str(index) in only:
                    problem = f"GPU {index} cannot be read: {error}"
                    self._journal.problem(setting.clock.now(), "gpu", problem, serious=True)
                continue
            if only is None or any(_is_named(device.identity, only) for device in devices):
                for device in devices:
                    self._add(device)

    def poll_memory(self) -> None:
        for watched in self._watched:
            watched.peaks.poll_memory()

    def sample(self, is_edge: bool) -> None:
        clock = self._setting.clock
        ts = polled_at = clock.now()
        for watched in self._watched:
            if clock.now() - polled_at >= _POLL_WITHIN_SAMPLE_MS:
                self.poll_memory()
                polled_at = clock.now()
            began = clock.now()
            if began - ts > _SAME_MOMENT_MS:
                ts = began
            with ReadingGpu(watched.device.identity.gpu_index):
                sample = watched.device.read(self._costly_probes(watched, began, is_edge))
            if clock.now() - began > max(self._setting.interval, _LATE_MS):
                sample = Sample(problems=["it answered too late to be trusted"])
            self._record(watched, sample, ts)

    def _costly_probes(self, watched: _Watched, now: int, is_edge: bool) -> list[Probe]:
        """Those that are due. The two that cost a millisecond are spread out so that more GPUs cost no more."""
        spacings: dict[Probe, int] = {nvml.energy: NVML_ENERGY_SPACING, nvml.pcie_throughput: self._gpu_count * SECOND}
        if len(watched.processes) > 1:  # A process that is alone has all of its GPU's activity.
            spacings[nvml.process_activity] = min(self._gpu_count, 4) * SECOND
        half_a_tick = self._setting.interval / 2
        due = [
            probe
            for probe, spacing in spacings.items()
            if is_edge or now - watched.last_read.get(probe, 0) >= spacing - half_a_tick
        ]
        watched.last_read |= dict.fromkeys(due, now)
        return due

    def _record(self, watched: _Watched, sample: Sample, ts: int) -> None:
        index = watched.device.identity.gpu_index
        for problem in sample.problems:
            self._journal.problem(ts, "gpu", f"GPU {index}: {problem}", serious=sample.lost)
        for metric, value in sample.readings:
            watched.track.add(ts, metric, value)
        peak, process_peaks = watched.peaks.take(sample)
        if peak is not None:
            watched.track.add(ts, "nvml_memory_peak_bytes", peak)

        tracks = {pid: self._process_track(watched, pid) for pid in (*sample.processes, *process_peaks)}
        for pid, track in tracks.items():
            values = {
                "nvml_process_memory_bytes": sample.processes.get(pid),
                "nvml_process_memory_peak_bytes": process_peaks.get(pid),
                "nvml_process_busy_percent": sample.process_activity.get(pid),
            }
            for metric, known in values.items():
                if known is not None:
                    track.add(ts, metric, known)
        watched.processes = tracks

    def _process_track(self, watched: _Watched, pid: int) -> Track:
        if pid not in watched.processes:
            labels = watched.labels | {"pid": str(pid), "owner": self._owner(pid)}
            watched.processes[pid] = Track(self._journal, "gpu", labels)
        return watched.processes[pid]

    def _add(self, device: NvmlDevice) -> None:
        identity = device.identity
        labels = {"node": self._setting.node, "gpu": str(identity.gpu_index), "gpu_uuid": identity.gpu_uuid}
        if identity.gpu_instance is not None:
            labels["gpu_instance"] = identity.gpu_instance
        self._watched.append(_Watched(device, MemoryPeaks(device), labels, Track(self._journal, "gpu", labels)))
        self._journal.event(device=asdict(identity))

    def _owner(self, pid: int) -> str:
        """NVML gives the host's process ids, which a container cannot look up."""
        try:
            process = psutil.Process(pid)
            line = [process, *process.parents()]
        except psutil.Error:
            return "unknown"
        roles = [self._roles[member.pid] for member in line if member.pid in self._roles]
        if self._setting.slurm_node:
            roles += [step.tree for step in map(step_of, line) if step]
        if roles:
            return roles[0]
        owned = {role: containers.owns(pid) for role, containers in self._containers.items()}
        return next((role for role in owned if owned[role]), "unknown" if None in owned.values() else "other")


def _is_named(identity: Identity, names: Sequence[str]) -> bool:
    own_names = {str(identity.gpu_index), identity.gpu_uuid, identity.mig_uuid}
    # An older driver's slice is MIG-GPU-UUID/INSTANCE/COMPUTE.
    return any(name in own_names or name.startswith(f"MIG-{identity.gpu_uuid}/") for name in names)
