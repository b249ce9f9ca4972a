"""What is handed to `sbatch`. A benchmark's command and parameters are never part of the script."""

import math
import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from gpulake.base.times import MINUTE, parse_duration
from gpulake.schemas.config.launchers import Slurm
from gpulake.schemas.templates import Parameters, fill
from gpulake.tasks.launch.slurm.client import call
from gpulake.tasks.launch.slurm.job_folder import JobFolder

NODE_PROGRAM = "gpulake.flows.machine.slurm_node"


@dataclass(frozen=True)
class Submission:
    name: str
    settings: Slurm
    values: Parameters
    folder: JobFolder
    working_folder: Path

    def submit(self) -> str:
        """Returns the job's id."""
        answer = call(["sbatch", "--parsable", *self._options()], self._script(), self.working_folder).stdout
        return answer.split()[-1].partition(";")[0]  # A site's plug-in may print first, and a cluster's name follow.

    def try_out(self) -> None:
        """Raises if Slurm would refuse it."""
        call(["sbatch", "--test-only", *self._options()], self._script(), self.working_folder)

    def _options(self) -> list[str]:
        """A job that was requeued would be measured twice, so preemption and a node's failure end it."""
        log = str(self.folder.slurm_log).replace("%", "%%")
        fixed = [f"--job-name={self.name}", f"--output={log}", f"--error={log}", "--no-requeue"]
        return [*own_options(self.settings, self.values), *fixed]

    def _script(self) -> str:
        command = [self.settings.python or sys.executable, "-P", "-m", NODE_PROGRAM, "first", str(self.folder.path)]
        return f"#!/bin/sh\nexec {shlex.join(command)}\n"


def own_options(settings: Slurm, values: Parameters) -> list[str]:
    """The options that the benchmark asks for."""
    named = {"partition": settings.partition, "account": settings.account, "gres": settings.gres}
    named["nodes"] = settings.nodes
    options = [f"--{name}={fill(text, values)}" for name, text in named.items() if text]
    if settings.time:
        options.append(f"--time={_as_slurm_writes(fill(settings.time, values))}")
    return options + [fill(option, values) for option in settings.options]


def _as_slurm_writes(limit: str) -> str:
    """`90m` becomes minutes. Anything else is Slurm's to read."""
    if re.fullmatch(r"(\d+[smhd])+", limit):
        return str(math.ceil(parse_duration(limit) / MINUTE))
    return limit
