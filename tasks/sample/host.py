"""The host sampler: the job's and the server's process trees and, apart from them, the whole node."""

import os
from collections.abc import Iterable
from contextlib import suppress

import psutil

from gpulake.tasks.sample.containers import TreeContainers
from gpulake.tasks.sample.journal import Track
from gpulake.tasks.sample.slurm_steps import StepFinder
from gpulake.tasks.sample.ticker import PollBudget, Sampler, Setting
from gpulake.tasks.sample.tree import TreeMeter

_TOTALS = ("tree_cpu_seconds", "tree_cpu_wait_seconds", "tree_disk_read_bytes", "tree_disk_written_bytes")
_OF_NO_PROCESS = ("tree_cpu_seconds", "tree_memory_bytes", "tree_memory_peak_bytes", "tree_process_count")


class HostSampler(Sampler):
    """Options: `trees` (process id by role; None where it has only Slurm steps), `containers` (folder by role)."""

    polls = PollBudget(shortest_seconds=0.1, core_share=0.001)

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

    def poll_memory(self) -> None:
        for meter, _ in self._trees.values():
            meter.poll_memory()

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


class ForestMeter:
    """A command's own tree, and those of the Slurm steps and the containers that it starts.

    Its totals never fall: a counter that falls is taken to have been reset, and all that it held counts again.
    """

    def __init__(self, warden: int | None, containers: str | None = None) -> None:
        """On a job's further nodes there are only steps."""
        self._own = TreeMeter(warden) if warden else None
        self._containers = TreeContainers(containers, warden) if containers and warden else None
        self._own_cpu_seconds = 0.0
        self._steps: list[TreeMeter] = []
        self._step_totals: dict[TreeMeter, dict[str, float]] = {}

    def add_step(self, daemon: int) -> None:
        with suppress(psutil.Error):
            self._steps.append(TreeMeter(daemon, has_begun=True))

    def poll_memory(self) -> None:
        for meter in filter(None, [self._own, *self._steps]):
            meter.poll_memory()
        if self._containers:
            self._containers.poll_memory()

    def read(self) -> dict[str, float]:
        readings = self._own.read() if self._own else dict.fromkeys(_OF_NO_PROCESS, 0.0)
        of_containers: dict[str, float] = {}
        if self._own and self._containers:
            self._containers.notice(self._own.processes)
            of_containers = self._containers.read()
            if self._containers.replaces_tree:  # What a script used before it became the client stays.
                readings = {"tree_cpu_seconds": self._own_cpu_seconds}
            self._own_cpu_seconds = readings.get("tree_cpu_seconds", self._own_cpu_seconds)
        unread = set(_TOTALS) - readings.keys() if self._own else set()
        _add(readings, of_containers)
        for step in list(self._steps):
            usage = step.read()
            totals = {name: usage.pop(name) for name in _TOTALS if name in usage}
            self._step_totals.setdefault(step, {}).update(totals)
            _add(readings, usage)
            if step.is_over:
                self._steps.remove(step)
        for totals in self._step_totals.values():  # A step that has ended keeps what it had used.
            _add(readings, totals)
        if self._step_totals:
            readings["tree_step_count"] = len(self._step_totals)
        return {name: value for name, value in readings.items() if name not in unread}


def _add(sums: dict[str, float], more: dict[str, float]) -> None:
    for name, value in more.items():
        sums[name] = sums.get(name, 0) + value
