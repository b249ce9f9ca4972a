"""Jobs that an earlier gpulake left running or unlanded."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from gpulake.base.errors import CancelledError
from gpulake.base.logging import log
from gpulake.base.times import MINUTE, now
from gpulake.tasks.launch.cancel import Cancellation
from gpulake.tasks.launch.kubernetes.cluster import Cluster, ClusterError
from gpulake.tasks.launch.kubernetes.job import HEARTBEAT_SECONDS, heartbeat
from gpulake.tasks.launch.kubernetes.manifest import BENCHMARK_LABEL, HEARTBEAT_ANNOTATION, MANAGER_LABEL, RunJob
from gpulake.tasks.launch.kubernetes.pods import Pod

_SILENT_SECONDS = 4 * HEARTBEAT_SECONDS


class _Heartbeat(NamedTuple):
    """A Job's heartbeat, and when it was first seen, on the monotonic clock."""

    beat: str | None
    at: float


def adopt_orphans(
    cluster: Cluster, label: str, is_abandoned: Callable[[str], bool], cancelled: Cancellation
) -> Iterator[RunJob]:
    """Yield each Job of a benchmark that nobody follows, and wait for those that somebody does.

    `is_abandoned` takes a run's id. Where it cannot tell, a heartbeat that stands still does.
    """
    answered: dict[str, _Heartbeat] = {}
    taken: set[str] = set()
    while job := _next_job(cluster, label, taken):
        if cancelled:
            raise CancelledError("Cancelled while waiting for an earlier Job. Nothing was started.")
        metadata = job.manifest["metadata"]
        beat = metadata["annotations"].get(HEARTBEAT_ANNOTATION)
        is_new = job.name not in answered
        if is_new or answered[job.name].beat != beat:
            answered[job.name] = _Heartbeat(beat, time.monotonic())
        is_silent = time.monotonic() - answered[job.name].at >= _SILENT_SECONDS
        if not is_abandoned(job.run.run_id) and not is_silent:
            if is_new:
                log.info(f"Waiting for the earlier Job {job.name} to end, or for its gpulake to fall silent")
            time.sleep(1)
        elif _claim(cluster, job.name, metadata["resourceVersion"]):
            taken.add(job.name)
            yield job


def await_leaving_pods(cluster: Cluster, cancelled: Cancellation) -> None:
    """The pod of a run that was stopped goes on for its grace period, and would disturb the next run."""
    announced = set()
    while True:
        pods = map(Pod, cluster.items(cluster.core("pods"), labelSelector=f"{MANAGER_LABEL}=gpulake"))
        leaving = [pod.name for pod in pods if _is_leaving(pod)]
        if not leaving:
            return
        if cancelled:
            raise CancelledError("Cancelled while waiting for an earlier pod to end. Nothing was started.")
        if leaving[0] not in announced:
            log.info(f"Waiting for the earlier pod {leaving[0]} to end")
            announced.add(leaving[0])
        time.sleep(1)


def _is_leaving(pod: Pod) -> bool:
    """A pod on a node that has died never leaves, and is not waited for."""
    if pod.is_finished or pod.deadline_to_go is None:
        return False
    return now() < pod.deadline_to_go + MINUTE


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
