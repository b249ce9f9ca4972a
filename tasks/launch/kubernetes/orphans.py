"""Jobs that an earlier gpulake left running or unlanded."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from gpulake.base.errors import CancelledError
from gpulake.base.logging import log
from gpulake.tasks.launch.cancel import Cancellation
from gpulake.tasks.launch.kubernetes.cluster import Cluster, ClusterError
from gpulake.tasks.launch.kubernetes.job import HEARTBEAT_SECONDS, heartbeat
from gpulake.tasks.launch.kubernetes.manifest import BENCHMARK_LABEL, HEARTBEAT_ANNOTATION, RunJob

_SILENT_SECONDS = 4 * HEARTBEAT_SECONDS


class _Heard(NamedTuple):
    """A Job's heartbeat, and when it was first seen, on the monotonic clock."""

    beat: str | None
    at: float


def adopt_orphans(
    cluster: Cluster, label: str, is_abandoned: Callable[[str], bool], cancelled: Cancellation
) -> Iterator[RunJob]:
    """Yield each Job of a benchmark that nobody follows, and wait for those that somebody does.

    `is_abandoned` takes a run's id. Where it cannot tell, a heartbeat that stands still does.
    """
    heard: dict[str, _Heard] = {}
    taken: set[str] = set()
    while job := _next_job(cluster, label, taken):
        if cancelled:
            raise CancelledError("Cancelled while waiting for an earlier Job. Nothing was started.")
        metadata = job.manifest["metadata"]
        beat = metadata["annotations"].get(HEARTBEAT_ANNOTATION)
        is_new = job.name not in heard
        if is_new or heard[job.name].beat != beat:
            heard[job.name] = _Heard(beat, time.monotonic())
        is_silent = time.monotonic() - heard[job.name].at >= _SILENT_SECONDS
        if not is_abandoned(job.run.run_id) and not is_silent:
            if is_new:
                log.info(f"Waiting for the earlier Job {job.name} to end, or for its gpulake to fall silent")
            time.sleep(1)
        elif _claim(cluster, job.name, metadata["resourceVersion"]):
            taken.add(job.name)
            yield job


def _next_job(cluster: Cluster, label: str, taken: set[str]) -> RunJob | None:
    for job in map(RunJob, cluster.items(cluster.jobs(), labelSelector=f"{BENCHMARK_LABEL}={label}")):
        if "deletionTimestamp" not in job.manifest["metadata"] and job.name not in taken:
            return job
    return None


def _claim(cluster: Cluster, name: str, version: str) -> bool:
    """Of two gpulakes that try, one wins."""
    try:
        cluster.call("PATCH", cluster.jobs(name), heartbeat(resourceVersion=version))
    except ClusterError as error:
        if error.status not in (404, 409):
            raise
        return False
    return True
