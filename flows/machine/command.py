"""A command on this machine: the order in which server, samplers and command take their turns."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from gpulake.base.errors import CancelledError
from gpulake.base.times import Clock, format_duration
from gpulake.schemas.config.benchmark import Benchmark
from gpulake.schemas.gpu.nvidia import NVML
from gpulake.schemas.records.steps import Ending, Launch, Resources
from gpulake.schemas.templates import Parameters, expand_variables, fill
from gpulake.tasks.lake.arrivals import ARRIVALS, noting_arrivals
from gpulake.tasks.lake.logs import runaway_log
from gpulake.tasks.launch.cancel import Cancellation
from gpulake.tasks.launch.confinement import Confinement, confine
from gpulake.tasks.launch.gpus import assign_gpus, cpu_model
from gpulake.tasks.launch.local import ProcessTree, await_command
from gpulake.tasks.launch.server import ServerProcess
from gpulake.tasks.sample.replay import read_devices
from gpulake.tasks.sample.slurm_steps import TREE_VARIABLE
from gpulake.tasks.sample.supervise import Samplers
from gpulake.tasks.sample.tree import TreeMeter


class Checkpoint:
    """Each version is written down, in case the process is killed."""

    def __init__(self, launch: Launch, write: Callable[[Launch], None]) -> None:
        self.launch = launch
        self._write = write

    def save(self, launch: Launch) -> None:
        self.launch = launch
        self._write(launch)


@dataclass(frozen=True, kw_only=True)
class Site:
    """Where a command runs, and where what it leaves is kept."""

    journals: Path
    logs: Path
    lock: int | None = None
    slurm_node: str | None = None
    only_gpus: Sequence[str] | None = None
    """The GPUs that may be read, if not all."""
    sample_other_nodes: Callable[[], None] = lambda: None


def run_command(
    benchmark: Benchmark,
    values: Parameters,
    size: Resources | None,
    server: ServerProcess | None,
    site: Site,
    checkpoint: Checkpoint,
    cancelled: Cancellation,
) -> None:
    """Return once the checkpoint says how it ended. `size` is what a proof is held to."""
    clock = Clock()
    launch = replace(checkpoint.launch, time_zone=fill(benchmark.env.get("TZ", ""), values) or None)
    if not benchmark.target:
        launch = replace(launch, subject="server" if benchmark.server else "job", cpu_model=cpu_model())
    checkpoint.save(launch)

    with (
        closing(ProcessTree(site.lock)) as job,
        closing(Samplers(site.journals, clock, benchmark.interval, site.slurm_node)) as samplers,
    ):
        trees = {"job": job, "server": server.tree} if server else {"job": job}
        options = {
            "trees": {role: tree.pid for role, tree in trees.items()},
            "containers": {role: str(tree.containers) for role, tree in trees.items()},
        }
        samplers.start(NVML, {NVML: {**options, "only": site.only_gpus}})
        samplers.start("host", {"host": options})
        samplers.mark()

        devices = read_devices(site.journals, site.slurm_node)
        measured_tree = trees.get("server", job)
        confinement = confine(size, measured_tree.pid, devices) if size else None
        checkpoint.save(replace(launch, devices=devices, resources=confinement.size if confinement else None))
        env = os.environ | {name: fill(text, values) for name, text in benchmark.env.items()}
        assignment = assign_gpus(devices, confinement.gpus if confinement and confinement.gpus else benchmark.gpus, env)
        env |= assignment.env
        checkpoint.save(replace(checkpoint.launch, devices=assignment.devices))

        if server and not server.is_ready:
            server_env = env | {TREE_VARIABLE: "server"} if site.slurm_node else env
            server.start_server(values, server_env, benchmark.folder, cancelled)
        urls = {name: {"url": fill(expand_variables(url), values)} for name, url in benchmark.scrape.items()}
        if urls or server:
            samplers.start("scrape", urls)
            samplers.mark()  # It shows the server as it is just before the command.
        site.sample_other_nodes()
        if cancelled:
            raise CancelledError(f"Cancelled by {cancelled.by} before the command started.")

        command = [fill(word, values) for word in benchmark.command or ()]
        log = site.logs / "command.log"
        # Python holds back what it prints to a file, so its lines would arrive long after their steps.
        started_at = clock.at(job.start(command, {"PYTHONUNBUFFERED": "1"} | env, benchmark.folder, log))
        checkpoint.save(replace(checkpoint.launch, started_at=started_at))
        limits = _Limits(clock, started_at, benchmark.timeout, site.logs, confinement, TreeMeter(measured_tree.pid))
        with noting_arrivals(log, site.journals / ARRIVALS, clock):
            ending, exited = await_command(job, server.tree if server else None, cancelled, limits.reason_to_stop)
        ended = checkpoint.launch.ended(ending, at=max(clock.at(exited.at), started_at + 1))
        if confinement and measured_tree.has_used_containers:
            why = "It ran in a container, which gpulake cannot hold to a size. So it proves nothing."
            ended = replace(ended, resources=Resources(enforced=why), notes=[*ended.notes, why])
        checkpoint.save(replace(ended, accounting=exited.accounting))
        samplers.mark()
        site.sample_other_nodes()


@dataclass(frozen=True)
class _Limits:
    """What a running command must stay within."""

    clock: Clock
    started_at: int
    timeout: int | None
    logs: Path
    confinement: Confinement | None
    meter: TreeMeter

    def reason_to_stop(self) -> Ending | None:
        if self.timeout and self.clock.now() - self.started_at > self.timeout:
            return Ending("timed_out", f"The command ran past its timeout of {format_duration(self.timeout)}.")
        breach = runaway_log(self.logs)
        if self.confinement and not breach:
            breach = self.confinement.breach(self.meter.poll_memory)
        return Ending("failed", breach) if breach else None
