"""The program of a Slurm job. On the job's first node it makes the run, and on the others it only samples.

python -m gpulake.flows.machine.slurm_node first FOLDER
python -m gpulake.flows.machine.slurm_node other FOLDER FIRST_NODE
"""

import os
import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from gpulake.base.errors import GpulakeError
from gpulake.base.times import Clock, now
from gpulake.flows.machine.command import Checkpoint, Site, run_command
from gpulake.schemas.gpu.nvidia import NVML
from gpulake.schemas.records.declaring import to_json
from gpulake.schemas.records.steps import Launch, SlurmJob
from gpulake.schemas.telemetry.workloads import Allocation, Selection
from gpulake.tasks.launch.cancel import catching_signals
from gpulake.tasks.launch.gpus import assign_gpus
from gpulake.tasks.launch.server import ServerProcess
from gpulake.tasks.launch.slurm.client import SlurmError, allocated_resources
from gpulake.tasks.launch.slurm.job import NODE_PROGRAM
from gpulake.tasks.launch.slurm.job_folder import JobFolder, JobOrder
from gpulake.tasks.launch.slurm.nodes import Node, OtherNodes, node_names, this_node, visible_gpus
from gpulake.tasks.results.sacct import resources_in
from gpulake.tasks.sample.replay import read_devices
from gpulake.tasks.sample.slurm_steps import TREE_VARIABLE
from gpulake.tasks.sample.supervise import Samplers, settle_grid


def make_run_here(folder: JobFolder, order: JobOrder) -> Launch:
    here, names = this_node(), node_names()
    benchmark = order.benchmark
    with catching_signals() as cancelled, ExitStack() as stack:
        others = None
        if len(names) > 1:
            settle_grid(folder.journals, Clock(), benchmark.interval)
            command = [sys.executable, "-P", "-m", NODE_PROGRAM, "other", str(folder.path), here.name]
            others = stack.enter_context(closing(OtherNodes(command, len(names), {TREE_VARIABLE: "samplers"})))

        def tell_gpulake(launch: Launch) -> None:
            nodes = [replace(here, devices=launch.devices), *(others.nodes.values() if others else ())]
            folder.save_launch(_of_whole_job(launch, nodes, names, folder))

        checkpoint = Checkpoint(replace(order.launch, started_at=now()), tell_gpulake)
        server = None
        if benchmark.server:
            server = ServerProcess(benchmark.server, None, folder.logs / "server.log")
            stack.callback(server.tree.close)
        site = Site(journals=folder.journals, logs=folder.logs, slurm_node=here.name, only_gpus=visible_gpus())
        if others:
            site = replace(site, sample_other_nodes=others.mark)
        try:
            run_command(benchmark, order.values, order.size, server, site, checkpoint, cancelled)
        except GpulakeError as error:
            checkpoint.save(checkpoint.launch.never_started(error))
    return checkpoint.launch


def sample_here(folder: JobFolder, order: JobOrder) -> None:
    """Until the first node closes this process's input."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Slurm sends it to all of a job, whose last sample is still to come.
    here = this_node()
    roles = ["job", "server"] if order.benchmark.server else ["job"]
    with closing(Samplers(folder.journals, Clock(), order.benchmark.interval, here.name)) as samplers:
        samplers.start(NVML, {NVML: {"trees": {}, "only": visible_gpus()}})
        samplers.start("host", {"host": {"trees": dict.fromkeys(roles)}})
        for _ in sys.stdin:
            samplers.mark()
            devices = assign_gpus(read_devices(folder.journals, here.name), None, os.environ).devices
            print(to_json(replace(here, devices=devices)).decode(), flush=True)


def _of_whole_job(launch: Launch, nodes: Sequence[Node], names: Sequence[str], folder: JobFolder) -> Launch:
    """`nodes` are those that have answered, and `names` are all."""
    job_id = os.environ["SLURM_JOB_ID"]
    held = {"cpu": sum(node.cores for node in nodes)}
    if all(node.memory_bytes for node in nodes):
        held["memory"] = sum(node.memory_bytes or 0 for node in nodes)
    elif memory := _allocated_memory(job_id):
        held["memory"] = memory
    devices = [device for node in nodes for device in node.devices]
    gpu_numbers = {name.partition(".")[0]: node.gpu_numbers for node in nodes for name in (node.name, node.host_name)}
    allocation = Allocation(job_id, gpu_numbers, [device.gpu_uuid for device in devices if device.assigned])

    silent = [name for name in names if name not in {node.name for node in nodes}]
    notes = [f"The samplers on {', '.join(silent)} did not answer, so no figure covers those nodes."] if silent else []
    return replace(
        launch,
        slurm=SlurmJob(folder=str(folder.path), job_id=job_id, nodes=names, held=held),
        devices=devices,
        selection=launch.selection or Selection(allocation=allocation),
        notes=notes if launch.has_run else [],
    )


@cache
def _allocated_memory(job_id: str) -> float | None:
    """No variable tells it where the job took all of a node's, or the site's default for a GPU."""
    with suppress(SlurmError, ValueError):
        return resources_in(allocated_resources(job_id)).get("mem")
    return None


def main() -> None:
    role, path, *first_node = sys.argv[1:]
    folder = JobFolder(Path(path))
    order = folder.order()
    if order is None:
        sys.exit(f"{path} has no order for this job.")
    if role == "first":
        launch = make_run_here(folder, order)
        sys.exit(launch.status != "succeeded")  # so that Slurm's own records agree
    if first_node != [this_node().name]:
        sample_here(folder, order)


if __name__ == "__main__":
    main()
