"""The NVML sampler."""

import platform
from dataclasses import asdict

import psutil
import pynvml

from gpulake.tasks.sample.child import UnavailableError
from gpulake.tasks.sample.journal import Track
from gpulake.tasks.sample.nvml import NoDriverError, NvmlDevice, Sample, open_driver, open_gpu
from gpulake.tasks.sample.reader_process import reading_gpu
from gpulake.tasks.sample.ticker import Sampler, Setting

_SAME_MOMENT_MS = 50
_LATE_MS = 1000


class GpuSampler(Sampler):
    """Options: `trees` (process id by role)."""

    def __init__(self, setting: Setting) -> None:
        self._setting, self._journal = setting, setting.journal
        self._roles = {pid: role for role, pid in setting.options["trees"].items()}
        self._devices: dict[NvmlDevice, tuple[dict[str, str], Track]] = {}
        self._processes: dict[tuple[NvmlDevice, int], Track] = {}
        try:
            count = open_driver()
        except NoDriverError as error:
            raise UnavailableError(f"{error}.") from None
        for index in sorted(set(range(count)) - set(setting.skipped_gpus)):
            try:
                with reading_gpu(index):
                    devices = open_gpu(index)
            except (pynvml.NVMLError, UnicodeDecodeError) as error:
                self._journal.problem(setting.clock.now(), "gpu", f"GPU {index} cannot be read: {error}", serious=True)
                continue
            for device in devices:
                self._add(device)

    def sample(self) -> None:
        clock = self._setting.clock
        ts = clock.now()
        seen: dict[tuple[NvmlDevice, int], Track] = {}
        for device, (labels, track) in self._devices.items():
            began = clock.now()
            if began - ts > _SAME_MOMENT_MS:
                ts = began
            index = device.identity.gpu_index
            with reading_gpu(index):
                sample = device.read()
            if clock.now() - began > max(self._setting.interval, _LATE_MS):
                sample = Sample(problems=["it answered too late to be trusted"])
            for problem in sample.problems:
                self._journal.problem(ts, "gpu", f"GPU {index}: {problem}", serious=sample.lost)
            for metric, value in sample.readings:
                track.add(ts, metric, value)
            for pid, used in sample.processes.items():
                seen[device, pid] = self._processes.get((device, pid)) or Track(
                    self._journal, "gpu", labels | {"pid": str(pid), "owner": self._owner(pid)}
                )
                if used is not None:
                    seen[device, pid].add(ts, "nvml_process_memory_bytes", used)
        self._processes = seen

    def _add(self, device: NvmlDevice) -> None:
        identity = device.identity
        labels = {"node": platform.node(), "gpu": str(identity.gpu_index), "gpu_uuid": identity.gpu_uuid}
        if identity.gpu_instance is not None:
            labels["gpu_instance"] = identity.gpu_instance
        self._devices[device] = labels, Track(self._journal, "gpu", labels)
        self._journal.event(device=asdict(identity))

    def _owner(self, pid: int) -> str:
        """NVML gives the host's process ids, which a container cannot look up."""
        try:
            ancestors = [parent.pid for parent in psutil.Process(pid).parents()]
        except psutil.Error:
            return "unknown"
        return next((self._roles[pid] for pid in ancestors if pid in self._roles), "other")
