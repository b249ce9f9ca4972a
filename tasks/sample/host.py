"""The host sampler: the job's and the server's process trees and, apart from them, the whole node."""

import os
from collections.abc import Iterable

import psutil

from gpulake.tasks.sample.forest import ForestMeter
from gpulake.tasks.sample.journal import Track
from gpulake.tasks.sample.slurm_steps import StepFinder
from gpulake.tasks.sample.ticker import GlanceBudget, Sampler, Setting


class HostSampler(Sampler):
    """Options: `trees` (process id by role; None where it has only Slurm steps), `containers` (folder by role)."""

    glances = GlanceBudget(shortest_seconds=0.1, core_share=0.001)

    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        node = {"node": setting.node}
        self._node = Track(setting.journal, "node", node)
        containers = setting.options.get("containers", {})
        self._trees = {
            role: (ForestMeter(pid, containers.get(role)), Track(setting.journal, role, node | {"tree": role}))
            for role, pid in setting.options["trees"].items()
        }
        self._steps = StepFinder() if setting.slurm_node else None
        self._cpu_count = psutil.cpu_count()
        self._links = _physical("/sys/class/net", psutil.net_io_counters(pernic=True).keys() - {"lo"})
        self._disks = _physical("/sys/block", psutil.disk_io_counters(perdisk=True))

    def glance(self) -> None:
        for meter, _ in self._trees.values():
            meter.glance()

    def sample(self, is_edge: bool) -> None:
        for step in self._steps.new_steps() if self._steps else ():
            if step.tree in self._trees:
                meter, _ = self._trees[step.tree]
                meter.add_step(step.daemon)
        ts = self._setting.clock.now()
        for meter, track in self._trees.values():
            for metric, value in meter.read().items():
                track.add(ts, metric, value)
        for metric, value in self._read_node().items():
            self._node.add(ts, metric, value)

    def _read_node(self) -> dict[str, float]:
        cpu, memory = psutil.cpu_times(), psutil.virtual_memory()
        busy = sum(getattr(cpu, mode, 0) for mode in ("user", "nice", "system", "irq", "softirq"))
        readings: dict[str, float] = {
            "host_cpu_busy_seconds": round(busy, 3),
            "host_memory_total_bytes": memory.total,
            "host_memory_available_bytes": memory.available,
        }
        if self._cpu_count:
            readings["host_cpu_count"] = self._cpu_count
        if links := [link for name, link in psutil.net_io_counters(True, False).items() if name in self._links]:
            readings["host_network_received_bytes"] = sum(link.bytes_recv for link in links)
            readings["host_network_sent_bytes"] = sum(link.bytes_sent for link in links)
        if disks := [disk for name, disk in psutil.disk_io_counters(True, False).items() if name in self._disks]:
            readings["host_disk_read_bytes"] = sum(disk.read_bytes for disk in disks)
            readings["host_disk_written_bytes"] = sum(disk.write_bytes for disk in disks)
        return readings


def _physical(folder: str, names: Iterable[str]) -> set[str]:
    """Bridges, partitions and RAID volumes repeat the traffic of real devices. A container has only `eth0`."""
    real = {name for name in names if os.path.exists(f"{folder}/{name}/device")}
    return real or {name for name in names if name.startswith(("eth", "en"))}
