"""What a Slurm job should ask for next time, as lines for its batch script."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from gpulake.base.text import counted
from gpulake.base.times import slurm_time
from gpulake.schemas.records.job import JobAdvice
from gpulake.tasks.advise.freeing import HOURS_A_MONTH
from gpulake.tasks.models import Models

RECURRING_RUNS = 3

_NAMELESS = ("wrap", "sbatch", "interactive", "bash", "sh", "zsh")
"""Slurm gives these names to jobs that have nothing else in common."""
_MOST_SHARE_OF_LIMIT = 0.6  # as in jobstats
_TIME_MARGIN = 1.25
_TIME_STEP_SECONDS = 15 * 60


class _Recurring(NamedTuple):
    user: str
    job_name: str
    gpus: float
    gpu_type: str | None
    job_ids: list[str]
    completed: int
    has_timed_out: bool
    longest_seconds: float | None
    time_limit_seconds: float | None
    gpus_a_node: int | None
    gpus_at_work: int | None
    """The most on one node, in any run."""
    mean_gpus: float | None
    cost_an_hour: float | None

    @property
    def spare_share(self) -> float:
        """Of its GPUs."""
        return 1 - self.gpus_at_work / self.gpus_a_node if self.gpus_a_node and self.gpus_at_work is not None else 0


def advise_jobs(models: Models, least_runs: int = RECURRING_RUNS) -> Iterator[JobAdvice]:
    """For those that should change. `models` has the period's GPU-hours as `hours`."""
    for job in models.rows(_Recurring, "recurring_jobs", least_runs=least_runs, nameless_jobs=_NAMELESS):
        if changes := [*_fewer_gpus(job), *_shorter_limit(job)]:
            reasons = [reason for _, reason in changes]
            yield JobAdvice(
                cluster=models.cluster,
                user=job.user,
                job_name=job.job_name,
                job_ids=job.job_ids,
                directives=[f"#SBATCH {option}" for option, _ in changes if option],
                reason=" ".join([*reasons, f"This rests on {counted(job.completed, 'completed run')}."]),
                saving=job.spare_share * (job.mean_gpus or 0),
                saving_per_month=job.cost_an_hour and job.spare_share * job.cost_an_hour * HOURS_A_MONTH,
            )


def _fewer_gpus(job: _Recurring) -> Iterator[tuple[str | None, str]]:
    if job.gpus_at_work == 0:
        yield None, "None of its GPUs did any work. If it needs none, take its request for them out."
    elif job.gpus_at_work and job.gpus_at_work < (job.gpus_a_node or 0):
        gres = ":".join(filter(None, ["gpu", job.gpu_type, str(job.gpus_at_work)]))
        yield f"--gres={gres}", f"Of its {job.gpus_a_node} GPUs on a node, at most {job.gpus_at_work} did any work."


def _shorter_limit(job: _Recurring) -> Iterator[tuple[str | None, str]]:
    """A run that reached its limit may have needed any length of time."""
    if job.has_timed_out or not job.longest_seconds or not job.time_limit_seconds:
        return
    advised = math.ceil(job.longest_seconds * _TIME_MARGIN / _TIME_STEP_SECONDS) * _TIME_STEP_SECONDS
    if job.longest_seconds < _MOST_SHARE_OF_LIMIT * job.time_limit_seconds and advised < job.time_limit_seconds:
        took = f"It took {slurm_time(job.longest_seconds)} at most, of a limit of {slurm_time(job.time_limit_seconds)}."
        yield f"--time={slurm_time(advised)}", f"{took} A shorter limit fits into gaps, and so starts sooner."
