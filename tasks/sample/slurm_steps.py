"""The processes that `srun` starts for a job on this node. They descend from Slurm's daemon, not from the command."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import psutil

TREE_VARIABLE = "GPULAKE_TREE"
"""Says whose a step is: the job's, the server's or the samplers'. `srun` passes it on."""

_SETTLED_SECONDS = 5  # Until then, a process may still be Slurm's own and on its way to becoming a task.


class Step(NamedTuple):
    daemon: int
    """The `slurmstepd` that is the parent of its tasks."""
    tree: str


class StepFinder:
    def __init__(self) -> None:
        self._settled: set[int] = set()
        self._daemons: set[int] = set()

    def new_steps(self) -> Iterator[Step]:
        pids = set(psutil.pids())
        self._settled &= pids
        for pid in pids - self._settled:
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                if time.time() - process.create_time() > _SETTLED_SECONDS:
                    self._settled.add(pid)
                step = step_of(process)
                if step and step.daemon not in self._daemons:
                    self._daemons.add(step.daemon)
                    yield step


def step_of(process: psutil.Process) -> Step | None:
    """None unless it is a task of this job on this node."""
    with suppress(psutil.Error):  # Another user's process is not this job's.
        parent = process.parent()
        if parent is None or not parent.name().startswith("slurmstepd"):
            return None
        variables = process.environ()
        is_ours = all(variables.get(name) == os.environ.get(name) for name in ("SLURM_JOB_ID", "SLURMD_NODENAME"))
        if is_ours and "SLURM_STEP_ID" in variables:
            return Step(parent.pid, variables.get(TREE_VARIABLE, "job"))
    return None
