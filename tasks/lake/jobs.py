"""The table `jobs`. Those that were submitted on one day are one object, which each listing adds to."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from gpulake.base.groups import grouped
from gpulake.base.times import DAY
from gpulake.schemas.records.job import SlurmJob
from gpulake.schemas.tables import JOBS
from gpulake.tasks.lake.days import unit_of_day
from gpulake.tasks.lake.keys import key_of
from gpulake.tasks.lake.parquet import put_table
from gpulake.tasks.lake.query import Snapshot

_DAYS_AT_ONCE = 4
_DETAILS = (
    *("job_name", "user", "account", "partition", "state", "time_limit_seconds"),
    *("gpus", "gpu_type", "cpus", "memory_bytes", "nodes"),
)


def land_jobs(snapshot: Snapshot, cluster: str, jobs: Iterable[SlurmJob]) -> int:
    """Returns how many rows were new or changed. A listing that is older, or has fewer columns, loses nothing."""
    by_day = grouped(jobs, lambda job: job.submitted_at // DAY * DAY)
    landed = snapshot.inventory.units(JOBS)

    def land(day: int) -> int:
        unit = unit_of_day(cluster, day)
        before = {job.key: job for job in snapshot.inventory.records(JOBS, unit)} if unit in landed else {}
        after = dict(before)
        for job in by_day[day]:
            after[job.key] = _joined(after[job.key], job) if job.key in after else job
        changed = sum(before.get(key) != job for key, job in after.items())
        if changed:
            put_table(
                snapshot.store.replace, key_of(JOBS, unit), JOBS.from_records(map(after.__getitem__, sorted(after)))
            )
        return changed

    with ThreadPoolExecutor(_DAYS_AT_ONCE) as pool:
        return sum(pool.map(land, by_day))


def _joined(landed: SlurmJob, listed: SlurmJob) -> SlurmJob:
    """The one that is further on, or else that says more, with what only the other says."""

    def progress(job: SlurmJob) -> tuple[bool, int, int]:
        return bool(job.ended_at), job.known_until, sum(getattr(job, name) is not None for name in _DETAILS)

    older, newer = sorted((landed, listed), key=progress)
    return replace(newer, **{name: getattr(older, name) for name in _DETAILS if getattr(newer, name) is None})
