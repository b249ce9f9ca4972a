"""Inside a job: what Slurm gave it on this node, and the samplers on its other nodes."""

import os
import platform
import queue
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from gpulake.base.text import MIB
from gpulake.schemas.records.declaring import from_json
from gpulake.schemas.records.measurements import Device

_START_SECONDS = 120
_MARK_SECONDS = 15
# They would give the samplers' step the command's number of tasks, or bind it to one task's GPUs and CPUs.
_TASK_VARIABLES = (
    *("SLURM_NTASKS", "SLURM_NPROCS", "SLURM_CPUS_PER_TASK", "SLURM_CPUS_PER_GPU", "SLURM_GPUS_PER_TASK"),
    *("SLURM_TRES_PER_TASK", "SLURM_GPU_BIND", "SLURM_TRES_BIND", "SLURM_DISTRIBUTION", "SLURM_EXPORT_ENV"),
)


@dataclass(frozen=True, kw_only=True)
class Node:
    name: str
    host_name: str
    gpu_numbers: Sequence[str]
    """Among all of the node's, whichever the job can see."""
    cores: float
    memory_bytes: float | None
    devices: Sequence[Device] = ()


def this_node() -> Node:
    cores = float(os.environ["SLURM_CPUS_ON_NODE"])
    counts = {"NODE": 1, "GPU": len(visible_gpus()), "CPU": cores}
    asked = (count * float(os.environ.get(f"SLURM_MEM_PER_{unit}") or 0) for unit, count in counts.items())
    numbers = os.environ.get("SLURM_STEP_GPUS") or os.environ.get("SLURM_JOB_GPUS") or ""
    return Node(
        name=os.environ["SLURMD_NODENAME"],
        host_name=platform.node(),
        gpu_numbers=numbers.split(",") if visible_gpus() else [],
        cores=cores,
        memory_bytes=next(filter(None, asked), 0) * MIB or None,
    )


def visible_gpus() -> list[str]:
    """A job that has no GPU has no such variable, and may still see the node's."""
    return [name for name in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if name not in ("", "NoDevFiles")]


def node_names() -> list[str]:
    """All of the job's."""
    if os.environ["SLURM_JOB_NUM_NODES"] == "1":
        return [os.environ["SLURMD_NODENAME"]]
    return subprocess.check_output(["scontrol", "show", "hostnames"], text=True).split()


class OtherNodes:
    """A step with a task on each node. A task answers each line of its input with its `Node`, having taken a sample."""

    def __init__(self, command: Sequence[str], node_count: int, variables: dict[str, str]) -> None:
        self.nodes: dict[str, Node] = {}
        self._awaited = node_count - 1
        self._answers: queue.SimpleQueue[Node | None] = queue.SimpleQueue()
        env = {name: value for name, value in os.environ.items() if not name.startswith(_TASK_VARIABLES)} | variables
        size = [f"--nodes={node_count}", f"--ntasks={node_count}", "--ntasks-per-node=1"]
        manner = [
            "--overlap",
            "--whole",
            "--mpi=none",
            "--kill-on-bad-exit=0",
            "--wait=0",
            "--job-name=gpulake-samplers",
        ]
        self._step = subprocess.Popen(
            ["srun", *size, *manner, *command], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, env=env
        )
        threading.Thread(target=self._listen, daemon=True).start()

    def mark(self) -> None:
        """Have every node sampled now, and wait for it, within a limit."""
        patience = _MARK_SECONDS if self.nodes else _START_SECONDS
        assert self._step.stdin
        with suppress(BrokenPipeError, queue.Empty):
            self._step.stdin.write(b"mark\n")
            for _ in range(self._awaited):
                node = self._answers.get(timeout=patience)
                if node is None:
                    self._awaited = 0
                    return
                self.nodes[node.name] = node

    def close(self) -> None:
        assert self._step.stdin
        self._step.stdin.close()
        try:
            self._step.wait(_MARK_SECONDS)
        except subprocess.TimeoutExpired:
            self._step.terminate()

    def _listen(self) -> None:
        for line in self._step.stdout or ():
            try:
                self._answers.put(from_json(Node, line))
            except ValueError:  # A site's prolog may print.
                sys.stderr.buffer.write(line)
        self._answers.put(None)
