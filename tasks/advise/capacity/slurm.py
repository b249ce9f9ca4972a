"""Room as Slurm has it: the whole cluster's from its GPUs' exporter, and each partition's from accounting."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean

from gpulake.base.text import counted
from gpulake.base.times import DAY, HOUR, Window
from gpulake.schemas.records.capacity import Room
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.tasks.models import Models

_WAITS_OVER = 7 * DAY
_NO_ACCOUNTING = "Its partitions, and what waits for them, are unknown without `collect.sacct` or an imported listing."


def partition_rooms(models: Models, since: int | None) -> Iterator[Room]:
    """Accounting does not say how large a partition is."""
    end = models.period.end
    for row in models.over(Window(since or end - _WAITS_OVER, end)).table("partitions").to_pylist():
        waiting = row.pop("waiting_jobs")
        detail = f"{counted(waiting, 'job waits', 'jobs wait')}." if waiting else None
        if row["pending"] is None:
            detail = f"{detail} What they ask for is unknown, since the listing has no ReqTRES."
        if not since:
            row |= {"mean_requested": None, "peak_requested": None}
        yield Room(cluster=models.cluster, scheduler="slurm", resource="gpu", detail=detail, since=since, **row)


def whole_room(models: Models, partitions: list[Room], since: int | None) -> Iterator[Room]:
    """Nothing, unless a GPU has named a job."""
    if not models.over(Window(models.period.end - DAY, models.period.end)).table("slurm").num_rows:
        return
    intervals = (
        models.over(Window(since or models.period.end - HOUR, models.period.end)).table("slurm_gpus").to_pylist()
    )
    if not intervals:
        return
    newest, pending = intervals[-1], [room.pending for room in partitions]
    room = Room(
        newest["start"] + USAGE_INTERVAL,
        models.cluster,
        "slurm",
        "all",
        "gpu",
        allocatable=newest["allocatable"],
        requested=newest["requested"],
        used=newest["used"],
        pending=sum(filter(None, pending)) if pending and None not in pending else None,
        headroom=max(newest["allocatable"] - newest["requested"], 0),
        detail="GPUs on drained nodes count as room." if partitions else _NO_ACCOUNTING,
    )
    if since:
        requested, used = ([row[name] for row in intervals] for name in ("requested", "used"))
        room = replace(room, since=since, mean_requested=fmean(requested), peak_requested=max(requested))
        room = replace(room, mean_used=fmean(used), peak_used=max(used))
    yield room
