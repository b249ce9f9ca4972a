"""CPU, memory and I/O of all that a command has started on one machine."""

from contextlib import suppress

import psutil

from gpulake.tasks.sample.containers import TreeContainers
from gpulake.tasks.sample.tree import TreeMeter

_TOTALS = ("tree_cpu_seconds", "tree_cpu_wait_seconds", "tree_disk_read_bytes", "tree_disk_written_bytes")
_OF_NO_PROCESS = ("tree_cpu_seconds", "tree_memory_bytes", "tree_memory_peak_bytes", "tree_process_count")


class ForestMeter:
    """A command's own tree, and those of the Slurm steps and the containers that it starts."""

    def __init__(self, warden: int | None, containers: str | None = None) -> None:
        """On a job's further nodes there are only steps."""
        self._own = TreeMeter(warden) if warden else None
        self._containers = TreeContainers(containers, warden) if containers and warden else None
        self._steps: list[TreeMeter] = []
        self._step_totals: dict[TreeMeter, dict[str, float]] = {}

    def add_step(self, daemon: int) -> None:
        with suppress(psutil.Error):
            self._steps.append(TreeMeter(daemon, has_begun=True))

    def glance(self) -> None:
        for meter in filter(None, [self._own, *self._steps]):
            meter.glance()
        if self._containers:
            self._containers.glance()

    def read(self) -> dict[str, float]:
        readings = self._own.read() if self._own else dict.fromkeys(_OF_NO_PROCESS, 0.0)
        if self._own and self._containers:
            self._containers.notice(self._own.processes)
            of_containers = self._containers.read()
            if self._containers.replaces_tree:
                readings = {}
            _add(readings, of_containers)
        for step in list(self._steps):
            found = step.read()
            totals = {name: found.pop(name) for name in _TOTALS if name in found}
            self._step_totals.setdefault(step, {}).update(totals)
            _add(readings, found)
            if step.is_over:
                self._steps.remove(step)
        for totals in self._step_totals.values():  # A step that has ended keeps what it had used.
            _add(readings, totals)
        if self._step_totals:
            readings["tree_step_count"] = len(self._step_totals)
        return readings


def _add(sums: dict[str, float], more: dict[str, float]) -> None:
    for name, value in more.items():
        sums[name] = sums.get(name, 0) + value
