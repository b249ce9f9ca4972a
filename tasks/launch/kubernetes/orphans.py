"""Jobs that an earlier gpulake left running or unlanded."""

import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from gpulake.base.errors import CancelledError
from gpulake.base.logging import log
from gpulake.tasks.launch.cancel import Cancellation
from gpulake.tasks.launch.kubernetes.cluster import Cluster, ClusterError
from gpulake.tasks.launch.kubernetes.job import HEARTBEAT_SECONDS, heartbeat
from gpulake.tasks.launch.kubernetes.manifest import BENCHMARK_LABEL, HEARTBEAT_ANNOTATION, IDENTITY, RUN_ANNOTATION

_SILENT_SECONDS = 4 * HEARTBEAT_SECONDS


@dataclass(frozen=True)
class Orphan:
    name: str
    image: str
    identity: dict[str, Any]
    """The fields of its run that the Job carries."""


def adopt_orphans(
    cluster: Cluster, label: str, is_abandoned: Callable[[str], bool], cancelled: Cancellation
) -> Iterator[Orphan]:
    """Yield each Job of a benchmark that nobody follows, and wait for those that somebody does.

    `is_abandoned` takes a run's id. Where it cannot tell, a heartbeat that stands still does.
    """
    heard: dict[str, tuple[str | None, float]] = {}
    taken: set[str] = set()
    while jobs := [
        job
        for job in cluster.items(cluster.jobs(), labelSelector=f"{BENCHMARK_LABEL}={label}")
        if "deletionTimestamp" not in job["metadata"] and job["metadata"]["name"] not in taken
    ]:
        if cancelled:
            raise CancelledError("Cancelled while waiting for an earlier Job. Nothing was started.")
        metadata = jobs[0]["metadata"]
        name, beat = metadata["name"], metadata["annotations"].get(HEARTBEAT_ANNOTATION)
        identity = {
            key: value for key, value in json.loads(metadata["annotations"][RUN_ANNOTATION]).items() if key in IDENTITY
        }
        is_new = name not in heard
        if is_new or heard[name][0] != beat:
            heard[name] = beat, time.monotonic()
        if not is_abandoned(identity["run_id"]) and time.monotonic() - heard[name][1] < _SILENT_SECONDS:
            if is_new:
                log.info(f"Waiting for the earlier Job {name} to end, or for its gpulake to fall silent")
            time.sleep(1)
        elif _claim(cluster, name, metadata["resourceVersion"]):
            taken.add(name)
            yield Orphan(name, jobs[0]["spec"]["template"]["spec"]["containers"][0]["image"], identity)


def _claim(cluster: Cluster, name: str, version: str) -> bool:
    """Of two gpulakes that try, one wins."""
    try:
        cluster.call("PATCH", cluster.jobs(name), heartbeat(resourceVersion=version))
    except ClusterError as error:
        if error.status not in (404, 409):
            raise
        return False
    return True
