"""Slurm's own commands."""

import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gpulake.base.errors import GpulakeError
from gpulake.base.text import sentence

_TIMEOUT_SECONDS = 120
_KEPT_FROM_OUTER_JOB = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")
_FINAL_STATES = (
    *("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "DEADLINE"),
    *("OUT_OF_MEMORY", "PREEMPTED", "NODE_FAIL", "BOOT_FAIL"),
)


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


def cancel_job(job_id: str) -> None:
    call(["scancel", job_id])


def call(command: Sequence[str], script: str = "", folder: Path | None = None) -> subprocess.CompletedProcess[str]:
    try:
        finished = subprocess.run(
            command,
            input=script,
            cwd=folder,
            env=_environment(),
            capture_output=True,
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
            start_new_session=True,  # Ctrl-C is for gpulake, which has a job to cancel.
        )
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise SlurmError(f"Cannot run {command[0]}: {sentence(str(error))} Check Slurm with `sinfo`.") from None
    if finished.returncode:
        lines = [line.removeprefix(f"{command[0]}: ").removeprefix("error: ") for line in finished.stderr.splitlines()]
        raise SlurmError(f"{command[0]} says: {' '.join(map(sentence, filter(None, lines)))}")
    return finished


def _environment() -> dict[str, str]:
    """Without what would change an answer's form, or carry this machine's GPUs or an outer job's size into the job."""
    dropped: tuple[str, ...] = ("SQUEUE_", "SCANCEL_", "SLURM_TIME_FORMAT", "SBATCH_WAIT", "CUDA_VISIBLE_DEVICES")
    if "SLURM_JOB_ID" in os.environ:
        dropped += ("SLURM_", "SLURMD_", "SRUN_")
    return {
        name: value
        for name, value in os.environ.items()
        if name in _KEPT_FROM_OUTER_JOB or not name.startswith(dropped)
    }
