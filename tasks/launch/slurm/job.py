"""One Slurm job, from its submission to its end."""

import math
import re
import shlex
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gpulake.base.errors import LaunchError, LostContactError
from gpulake.base.logging import log
from gpulake.base.times import MINUTE, format_duration, now, parse_duration
from gpulake.schemas.config.launchers import Slurm
from gpulake.schemas.records.steps import Ending
from gpulake.schemas.templates import Parameters, fill
from gpulake.tasks.engine import task
from gpulake.tasks.launch.cancel import Cancellation
from gpulake.tasks.launch.slurm.client import (
    QueuedJob,
    SlurmError,
    call,
    cancel_job,
    find_job,
    hopeless_wait,
    why_waiting,
)
from gpulake.tasks.launch.slurm.job_folder import JobFolder

NODE_PROGRAM = "gpulake.flows.machine.slurm_node"

# The controller serves a whole cluster, so a job that has lasted long is asked about seldom.
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS, _PAUSE_SHARE = 0.3, 15, 0.05
_OUTAGE_SECONDS = 300
_SUBMITTED = re.compile(r"^(?P<id>\d+)(?:;(?P<cluster>\S+))?\s*\Z", re.MULTILINE)
_CANCELLING_SECONDS = 20


@dataclass(frozen=True)
class Submission:
    name: str
    settings: Slurm
    values: Parameters
    folder: JobFolder
    working_folder: Path

    def submit(self) -> str:
        """Returns the job's id. A job that cannot be followed by its name is cancelled."""
        answer = call(["sbatch", *self._options()], self._script(), self.working_folder).stdout
        said = _SUBMITTED.search(answer)  # A site's plug-in may print first, and --quiet prints nothing.
        try:
            job = find_job(self.name)
        except SlurmError:
            if said and not said["cluster"]:
                return said["id"]
            raise
        if job and job.job_id.isdecimal():
            return job.job_id
        job_id = said["id"] if said else job and re.split(r"\D", job.job_id)[0]
        if not job_id:
            raise LaunchError(
                "sbatch named no job, and squeue lists none. Remove --quiet from slurm.options to see why."
            )
        cancel_job(job_id, said["cluster"] if said and not job else None)
        raise LaunchError(
            f"Slurm made job {job_id} an array, renamed it, or sent it to another cluster, so it was cancelled. "
            "Check ~/.slurm/defaults, and the site's plug-ins for submission."
        )

    def try_out(self) -> None:
        """Raises if Slurm would refuse it."""
        call(["sbatch", "--test-only", *self._options()], self._script(), self.working_folder)

    def _options(self) -> list[str]:
        """A job that was requeued would be measured twice, so preemption and a node's failure end it."""
        log = str(self.folder.slurm_log).replace("%", "%%")
        # An option of the user's that lacks its value takes the next word, which is one that can be spared.
        fixed = [
            "--parsable",
            "--parsable",
            f"--job-name={self.name}",
            f"--output={log}",
            f"--error={log}",
            "--no-requeue",
        ]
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


class Job:
    def __init__(self, submission: Submission, cancelled: Cancellation) -> None:
        self._submission, self._folder, self._cancelled = submission, submission.folder, cancelled
        self.job_id = self._folder.job_id()
        self.seen: QueuedJob | None = None
        """As Slurm last described it. None if Slurm has forgotten it."""
        self.was_suspended = False

    @task
    def submit_job(self, may_exist: bool) -> None:
        """Its name is its run's own, so a job that an earlier try got through is found, and not submitted twice."""
        if may_exist and not self.job_id:
            self.job_id = self._id_of_earlier_try()
        if not self.job_id:
            try:
                self.job_id = self._submission.submit()
            except SlurmError as refusal:
                self.job_id = self._id_despite_refusal()
                if not self.job_id:
                    raise LaunchError(f"{refusal} Check the keys under `slurm`.") from None
            log.info(f"Submitted the Slurm job {self.job_id}")
        self._folder.save_job_id(self.job_id)

    @task
    def follow_job(self, start_timeout: int, on_look: Callable[[], None]) -> Ending | None:
        """Wait for the job's end. Returns why, if gpulake ended it."""
        began, start_deadline = time.monotonic(), now() + start_timeout
        announced = None
        while True:
            job = self._look()
            on_look()
            if self._cancelled and not (job and job.is_over):
                return self._stop(Ending("cancelled", f"Cancelled by {self._cancelled.by}."))
            if job is None or job.is_over:
                return None
            if job.is_waiting:
                if ending := hopeless_wait(job):
                    return self._stop(ending)
                if now() > start_deadline:
                    waited = format_duration(start_timeout)
                    return self._stop(Ending("failed", f"The job did not start within {waited}. {why_waiting(job)}"))
                if job.reason not in (announced, "None"):
                    log.info(f"Waiting for the Slurm job {job.job_id}. {why_waiting(job)}")
                    announced = job.reason
            self._pause((time.monotonic() - began) * _PAUSE_SHARE)

    def _id_of_earlier_try(self) -> str | None:
        job_id, launch = self._look(), self._folder.launch()
        if job_id:
            return job_id.job_id
        return launch.job_id if launch else None

    def _id_despite_refusal(self) -> str | None:
        """sbatch can time out after the controller has taken the job. One that was really refused is listed as over."""
        with suppress(SlurmError):
            job_id = find_job(self._submission.name)
            if job_id and (not job_id.is_over or self._folder.launch()):
                return job_id.job_id
        return None

    def _look(self) -> QueuedJob | None:
        deadline, has_warned = time.monotonic() + _OUTAGE_SECONDS, False
        while True:
            try:
                self.seen = find_job(self._submission.name)
            except SlurmError as error:
                if self._cancelled or time.monotonic() > deadline:
                    raise LostContactError(f"{error} The job is left for the next run to reattach to.") from None
                if not has_warned:
                    log.warning(f"{error} Trying for {_OUTAGE_SECONDS // 60} minutes more.")
                has_warned = True
                time.sleep(2)
            else:
                self.was_suspended |= self.seen is not None and self.seen.state in ("SUSPENDED", "STOPPED")
                return self.seen

    def _stop(self, ending: Ending) -> Ending:
        """Return once it has ended, so that its last samples are there."""
        deadline = time.monotonic() + _CANCELLING_SECONDS
        try:
            cancel_job(str(self.job_id))
            while (job := find_job(self._submission.name)) and not job.is_over and time.monotonic() < deadline:
                time.sleep(_SHORTEST_PAUSE_SECONDS)
        except SlurmError as error:
            log.warning(f"{error} Cancel the job: scancel {self.job_id}")
        return ending

    def _pause(self, seconds: float) -> None:
        """It is cut short once the command has ended."""
        time.sleep(_SHORTEST_PAUSE_SECONDS)
        deadline = time.monotonic() + min(seconds, _LONGEST_PAUSE_SECONDS) - _SHORTEST_PAUSE_SECONDS
        while time.monotonic() < deadline and not self._cancelled:
            time.sleep(_SHORTEST_PAUSE_SECONDS)
            launch = self._folder.launch()
            if launch and launch.ended_at:
                return
