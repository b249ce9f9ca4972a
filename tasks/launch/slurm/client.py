"""Slurm's commands, and what its word on a job means for a run."""

import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpulake.base.errors import GpulakeError
from gpulake.base.text import sentence
from gpulake.schemas.records.steps import Ending
from gpulake.tasks.lake.logs import log_tail
from gpulake.tasks.launch.slurm.job_folder import JobFolder

REFUSED_VARIABLES = ("SBATCH_CLUSTERS", "SLURM_CLUSTERS", "SBATCH_ARRAY_INX")
"""They do what `--clusters` and `--array` do."""

_TIMEOUT_SECONDS = 120
_KEPT_FROM_OUTER_JOB = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")
_FINAL_STATES = (
    *("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "DEADLINE"),
    *("OUT_OF_MEMORY", "PREEMPTED", "NODE_FAIL", "BOOT_FAIL"),
)

_ENDINGS = {
    "TIMEOUT": Ending("timed_out", "Slurm ended the job at its time limit. Raise slurm.time."),
    "DEADLINE": Ending("timed_out", "Slurm ended the job at its --deadline."),
    "OUT_OF_MEMORY": Ending(
        "failed", "The job ran out of memory and was killed. Raise --mem in slurm.options.", is_oom_killed=True
    ),
    "PREEMPTED": Ending("failed", "Slurm preempted the job for another. Run it again."),
    "NODE_FAIL": Ending("failed", "A node of the job failed. Run it again."),
    "BOOT_FAIL": Ending("failed", "A node of the job failed to boot. Run it again."),
    "CANCELLED": Ending("cancelled", "Something other than gpulake cancelled its Slurm job."),
}

# What slurmstepd writes into a log. It lasts after Slurm has forgotten the job. Newer releases begin each line with the
# time, where older ones have "slurmstepd". The words must be exactly Slurm's, since the command writes to the same log.
_OUT_OF_MEMORY = re.compile(r"error: (Detected \d+ oom.kill event|Exceeded (job|step) memory limit)")
_CANCELLED = re.compile(r"\*\*\* JOB \d+ ON \S+ CANCELLED AT \S+(?: DUE TO (TIME LIMIT|PREEMPTION|NODE FAILURE))?")
_CAUSES = {"TIME LIMIT": "TIMEOUT", "PREEMPTION": "PREEMPTED", "NODE FAILURE": "NODE_FAIL"}

_WAITS = {
    "None": "Slurm has not looked at it yet",
    "Priority": "Jobs of higher priority are ahead of it",
    "Resources": "The GPUs, CPUs or memory that it asks for are in use",
    "JobHeldUser": "It is on hold; `scontrol release` lets it go",
    "JobHeldAdmin": "An administrator has put it on hold",
    "PartitionDown": "Its partition is down",
    "PartitionConfig": "Its partition cannot give what it asks for now",
    "PartitionNodeLimit": "It asks for more nodes than its partition allows, or has up",
}
_HOPELESS_WAITS = {
    "PartitionTimeLimit": "Its time limit is over the partition's. Lower slurm.time.",
    "BadConstraints": "No node meets its constraints. Check slurm.options.",
    "DependencyNeverSatisfied": "A job that it depends on has failed.",
}


class SlurmError(GpulakeError):
    """A command was refused, or got no answer."""


@dataclass(frozen=True)
class QueuedJob:
    job_id: str
    state: str
    expected_start: str | None
    reason: str

    @property
    def is_over(self) -> bool:
        return self.state in _FINAL_STATES

    @property
    def is_waiting(self) -> bool:
        return self.state in ("PENDING", "CONFIGURING")


def find_job(name: str) -> QueuedJob | None:
    """None if it was never submitted, or if Slurm has forgotten it, as it does five minutes after a job's end."""
    choice = ["--all", "--states=all", f"--user={os.getuid()}", f"--name={name}"]
    lines = call(["squeue", "--noheader", *choice, "--format=%i|%T|%S|%r"]).stdout.splitlines()
    if not lines:
        return None
    job_id, state, start, reason = lines[0].split("|", 3)
    return QueuedJob(job_id, state, start if start[:1].isdigit() else None, reason)


def cancel_job(job_id: str, cluster: str | None = None) -> None:
    call(["scancel", *([f"--clusters={cluster}"] if cluster else []), job_id])


def allocated_resources(job_id: str) -> str:
    """Such as `cpu=8,mem=64G,node=1`."""
    return call(["squeue", "--noheader", f"--jobs={job_id}", "--Format=tres-alloc:1000"]).stdout.strip()


def call(
    command: Sequence[str], script: str = "", folder: Path | None = None, variables: Mapping[str, str] = {}
) -> subprocess.CompletedProcess[str]:
    try:
        finished = subprocess.run(
            command,
            input=script,
            cwd=folder,
            env={**_environment(), **variables},
            capture_output=True,
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
            start_new_session=True,  # Ctrl-C is for gpulake, which has a job to cancel.
        )
    except subprocess.TimeoutExpired:
        raise SlurmError(f"{command[0]} gave no answer in {_TIMEOUT_SECONDS} s. Check Slurm with `sinfo`.") from None
    except (OSError, ValueError) as error:
        raise SlurmError(f"Cannot run {command[0]}: {sentence(str(error))} Check Slurm with `sinfo`.") from None
    if finished.returncode:
        lines = [line.removeprefix(f"{command[0]}: ").removeprefix("error: ") for line in finished.stderr.splitlines()]
        raise SlurmError(f"{command[0]} says: {' '.join(map(sentence, filter(None, lines)))}")
    return finished


def _environment() -> dict[str, str]:
    """Without what would change an answer's form, or carry this machine's GPUs or an outer job's size into the job."""
    dropped: tuple[str, ...] = (
        "SQUEUE_",
        "SACCT_",
        "SCANCEL_",
        "SLURM_TIME_FORMAT",
        "SBATCH_WAIT",
        "CUDA_VISIBLE_DEVICES",
    )
    if "SLURM_JOB_ID" in os.environ:
        dropped += ("SLURM_", "SLURMD_", "SRUN_")
    return {
        name: value
        for name, value in os.environ.items()
        if name in _KEPT_FROM_OUTER_JOB or not name.startswith(dropped)
    }


def why_waiting(job: QueuedJob) -> str:
    why = _WAITS.get(job.reason, f'Slurm gives the reason "{job.reason}"')
    if job.state == "CONFIGURING":
        why = "Its nodes are being made ready"
    expected = f" Slurm expects it to start at {job.expected_start}." if job.expected_start else ""
    return f"{why}.{expected}"


def hopeless_wait(job: QueuedJob) -> Ending | None:
    why = _HOPELESS_WAITS.get(job.reason)
    return Ending("failed", f"The job can never start. {why}") if why else None


def ending_by_slurm(job: QueuedJob | None, folder: JobFolder, has_succeeded: bool) -> Ending | None:
    """None if Slurm let it end by itself. `has_succeeded` is its command's own word."""
    said = _tail(folder, "slurm.log")
    # A step's own out-of-memory kill only makes `srun` fail.
    said_of_steps = "" if has_succeeded else _tail(folder, "logs/command.log") + _tail(folder, "logs/server.log")
    if _OUT_OF_MEMORY.search(f"{said}\n{said_of_steps}"):
        return _ENDINGS["OUT_OF_MEMORY"]
    if job and job.reason in _HOPELESS_WAITS:
        return hopeless_wait(job)
    if job and job.state in _ENDINGS:
        return _ENDINGS[job.state]
    cancelled = _CANCELLED.search(said)
    return _ENDINGS[_CAUSES.get(cancelled[1], "CANCELLED")] if cancelled else None


def ending_without_word(folder: JobFolder, has_begun: bool) -> Ending:
    """For a job whose first node did not say how the command ended."""
    if not folder.slurm_log.exists():
        return Ending(
            "failed", f"The job wrote nothing to {folder.path}. Set slurm.shared_folder to one that its nodes see."
        )
    last_line = "".join(log_tail(folder.slurm_log).lines[-1:]).rstrip(".") or "it printed nothing"
    if has_begun:
        return Ending("failed", f"gpulake's process on the job's node was lost, as when a node fails: {last_line}.")
    return Ending("failed", f"gpulake could not start on the job's node: {last_line}. Set slurm.python.")


def _tail(folder: JobFolder, name: str) -> str:
    log = folder.path / name
    return "\n".join(log_tail(log, most_lines=100).lines) if log.exists() else ""
