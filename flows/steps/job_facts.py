"""All that the lake knows of one job, and advice for those that recur."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from gpulake.base.errors import UsageError
from gpulake.base.times import DAY, Window, format_minute, to_datetime
from gpulake.flows.steps.checkups import examine_fleet
from gpulake.flows.steps.fleet_days import read_gpu_hours
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.finding import GpuFinding
from gpulake.schemas.records.job import JobAdvice, JobFacts, JobGpu, SlurmJob
from gpulake.schemas.tables import JOBS
from gpulake.tasks.advise.freeing import worth
from gpulake.tasks.advise.jobs import advise_jobs
from gpulake.tasks.advise.waste import FleetHours
from gpulake.tasks.lake.keys import partitions_of
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.models import LONGEST, Models
from gpulake.tasks.models.values import JOB_LOOKBACK_DAYS

_ATTEMPTS = """
    FROM jobs WHERE dt BETWEEN $2 AND $3 AND $1 IN (job_id, listed_id)
    QUALIFY cluster = first(cluster) OVER (ORDER BY cluster <> $4, submitted_at DESC)
    ORDER BY submitted_at"""


def read_job(config: Config, name: str, period: Window) -> JobFacts:
    """`name` is a Slurm job's id, or a Kubernetes job's name with or without its namespace. One that accounting lists
    is shown whole, and any other as far as it ran in the period."""
    days = [to_datetime(at).date() for at in (period.start - JOB_LOOKBACK_DAYS * DAY, period.end)]
    listed = Snapshot(config).sql(_ATTEMPTS, [name, *days, config.cluster])
    attempts = JOBS.to_records(listed)
    if starts := [attempt.started_at for attempt in attempts if attempt.started_at]:
        period = Window(
            min(min(starts), period.end) // DAY * DAY,
            min((attempts[-1].ended_at or period.end) // DAY * DAY + DAY, period.end),
        )
    ids = [name, *(own for attempt in attempts for own in (attempt.job_id, attempt.listed_id))]
    preferred = listed["cluster"][0].as_py() if attempts else config.cluster
    models = _with_hours_of(read_gpu_hours(config, period), ids, preferred)
    if not models and not attempts:
        raise UsageError(
            f'No job "{name}" held a GPU from {format_minute(period.start)} to {format_minute(period.end)} UTC. '
            "`gpulake waste --by job` lists those that did, and --since looks further back."
        )
    if not models:
        return JobFacts(name=name, attempts=attempts)

    gpus = models.rows(JobGpu, "job_gpus")
    findings = _findings_on(config, models.cluster, gpus)
    sums = FleetHours([models], {}, period).add_up(["job"], config.advise.target_utilization)
    return JobFacts(
        name=name,
        attempts=attempts,
        hours=sums[0],
        gpus=[replace(gpu, findings=[own.finding for own in findings if own.gpu_uuid == gpu.gpu_uuid]) for gpu in gpus],
        findings=findings,
        advice=_advice_for(config, models.cluster, attempts[-1], period.end) if attempts else None,
    )


def advise_recurring_jobs(config: Config, as_of: int) -> list[JobAdvice]:
    with_jobs = {partitions_of(unit)["cluster"] for unit in Snapshot(config).inventory.units(JOBS)}
    if not with_jobs:
        return []
    hours = read_gpu_hours(config, Window(as_of - LONGEST, as_of), with_jobs)
    advised = [advice for models in hours.clusters for advice in advise_jobs(models)]
    return sorted(advised, key=lambda own: -worth("gpu", own.saving, own.saving_per_month))


def _with_hours_of(fleet: FleetHours, ids: list[str], preferred_cluster: str) -> Models | None:
    for models in sorted(fleet.clusters, key=lambda models: models.cluster != preferred_cluster):
        hours: pa.Table = models.values["hours"]
        path = pc.binary_join_element_wise(hours["namespace"], hours["job"], "/")
        own = hours.filter(pc.or_(pc.is_in(hours["job"], pa.array(ids)), pc.is_in(path, pa.array(ids))))
        namespaces = set(own["namespace"].to_pylist())
        if len(namespaces) > 1:
            choices = ", ".join(sorted(f"{namespace}/{ids[0]}" for namespace in namespaces if namespace))
            raise UsageError(f'Several namespaces have a job "{ids[0]}". Name one of: {choices}.')
        if namespaces:
            return replace(models, values={"hours": own})
    return None


def _findings_on(config: Config, cluster: str, gpus: list[JobGpu]) -> list[GpuFinding]:
    """Those of its GPUs, in the time in which it had each."""
    held = {gpu.gpu_uuid: Window(gpu.first_seen, gpu.last_seen) for gpu in gpus}
    whole = Window(min(gpu.first_seen for gpu in gpus), max(gpu.last_seen for gpu in gpus))
    return [
        finding
        for finding in examine_fleet(config, whole).findings
        if finding.cluster == cluster
        and (window := held.get(finding.gpu_uuid))
        and finding.first_seen < window.end
        and window.start < finding.last_seen
    ]


def _advice_for(config: Config, cluster: str, job: SlurmJob, until: int) -> JobAdvice | None:
    """From it, and from the runs of the same script before it."""
    hours = read_gpu_hours(config, Window(min(until - LONGEST, job.submitted_at) // DAY * DAY, until), [cluster])
    advised = (own for models in hours.clusters for own in advise_jobs(models, least_runs=1))
    return next((own for own in advised if job.job_id in own.job_ids), None)
