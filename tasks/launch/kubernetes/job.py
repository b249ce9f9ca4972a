"""One Job, from its creation to its deletion."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import tenacity

from gpulake.base.errors import LaunchError, LostContactError
from gpulake.base.logging import log
from gpulake.base.times import MINUTE, SECOND, format_duration, now
from gpulake.schemas.records.steps import Ending
from gpulake.tasks.engine import task
from gpulake.tasks.lake.logs import runaway_log
from gpulake.tasks.launch.cancel import Cancellation
from gpulake.tasks.launch.kubernetes.cluster import Cluster, ClusterError, Json, UnreachableError
from gpulake.tasks.launch.kubernetes.logs import JobLogs
from gpulake.tasks.launch.kubernetes.manifest import HEARTBEAT_ANNOTATION, RunJob
from gpulake.tasks.launch.kubernetes.output import PodOutput
from gpulake.tasks.launch.kubernetes.pods import Pod, ending_by_refusal, ending_of, refusal_in, why_waiting

T = TypeVar("T")

HEARTBEAT_SECONDS = 5
_WATCH_SECONDS = 2
_OUTAGE_SECONDS = 300
_DELETION_SLACK = 90 * SECOND
_CANCELLED_DELETION = 10 * SECOND


class Job:
    def __init__(
        self, cluster: Cluster, described: RunJob, logs: JobLogs, output: PodOutput, cancelled: Cancellation
    ) -> None:
        self._cluster, self._described, self._cancelled = cluster, described, cancelled
        self._logs, self._output = logs, output
        self.name = described.name
        self._path, self._selector = cluster.jobs(self.name), f"batch.kubernetes.io/job-name={self.name}"
        self._pods: dict[str, Pod] = {}
        self._output_pod: str | None = None
        self._released: set[str] = set()
        self._version = self._why_waiting = ""
        self._over = threading.Event()

    @property
    def pods(self) -> list[Pod]:
        """Those that have started, or else all. An indexed Job's first is its rank 0."""
        pods = sorted(self._pods.values(), key=lambda pod: (len(pod.name), pod.name))
        return [pod for pod in pods if pod.started_at] or [pod for pod in pods if not pod.is_gone]

    @task
    def create_job(self) -> None:
        manifest = self._described.manifest
        try:
            self._patiently(
                lambda: self._cluster.call("POST", self._cluster.jobs(), manifest, fieldValidation="Strict")
            )
        except ClusterError as error:
            if error.status != 409:  # The name is this run's own, so an earlier try got through.
                raise LaunchError(str(error)) from None
        log.info(f"Created the Job {self._cluster.namespace}/{self.name}")

    @property
    def started_at(self) -> int | None:
        """When the first of its pods started."""
        return min((pod.started_at for pod in self.pods if pod.started_at), default=None)

    def ended_at(self, ending: Ending) -> int | None:
        """When the last of them ended, or now for one that still runs. A `successPolicy` leaves some running."""
        counted = [pod for pod in self.pods if pod.started_at]
        if ending.status == "succeeded":
            counted = [pod for pod in counted if pod.has_succeeded]
        return max((pod.ended_at or now() for pod in counted), default=None)

    @task
    def follow_job(self, logs: Path, timeout: int | None, start_timeout: int, on_look: Callable[[], None]) -> Ending:
        """Wait for the run to end, or decide to end it. `on_look` is called after each look at the pods."""
        threading.Thread(target=self._beat, daemon=True).start()
        start_deadline = now() + start_timeout
        while True:
            ending = self._look()
            on_look()
            if ending:
                return ending
            self._serve_sidecars()
            if self._cancelled:
                return Ending("cancelled", f"Cancelled by {self._cancelled.by}.")
            if timeout and self.started_at and now() - self.started_at > timeout:
                return Ending("timed_out", f"The command ran past its timeout of {format_duration(timeout)}.")
            if too_long := runaway_log(logs):
                return Ending("failed", too_long)
            if not self.started_at and now() > start_deadline:
                waited = format_duration(start_timeout)
                return Ending("failed", f"The Job did not start within {waited}. {self._why_waiting}")
            self._await_change()

    @task
    def fetch_logs_and_output(self) -> list[str]:
        """Returns notes on what was not copied back."""
        self._serve_sidecars()
        running = [pod for pod in self.pods if pod.has_output and pod.started_at and not pod.is_finished]
        if running and not self._output_pod and not self._cancelled:
            self._output.copy_unfinished(running[0].name)
        notes = self._logs.finish(self.pods)
        if self._output_pod and not self._output.is_copied:
            self._read_sidecars_log(self._output_pod)
        return [*notes, *self._output.notes]

    def stop_following(self) -> None:
        self._over.set()

    @task
    def delete_job(self) -> None:
        """Return once its pods are gone too, since the next run must not meet them."""
        longest_grace = max((pod.grace for pod in self._pods.values()), default=0)
        deadline = now() + (_CANCELLED_DELETION if self._cancelled else longest_grace + _DELETION_SLACK)
        self._hurry_pods()
        try:
            self._patiently(lambda: self._cluster.call("DELETE", self._path, {"propagationPolicy": "Foreground"}))
            while self._cluster.find(self._path) and now() < deadline:
                time.sleep(0.2)
        except ClusterError as error:
            if error.status != 404:
                log.warning(f"{error} Delete the Job: kubectl delete job {self.name} -n {self._cluster.namespace}")

    def _serve_sidecars(self) -> None:
        """Each waits once its pod's command has ended. The first gives its `output_dir`, and the others may go."""
        for pod in self.pods:
            if not pod.has_output or not pod.terminated or pod.name in self._released:
                continue
            self._released.add(pod.name)
            is_first = self._output_pod is None
            if is_first:
                self._output_pod = pod.name
            if pod.is_finished:
                continue
            if is_first:
                self._output.copy(pod.name)
            else:
                self._output.release(pod.name)

    def _read_sidecars_log(self, pod: str) -> None:
        """The kubelet ends the sidecar within the pod's grace period."""
        deadline = now() + self._pods[pod].grace + MINUTE
        try:
            while not self._pods[pod].is_finished and now() < deadline and not self._cancelled:
                self._await_change()
                self._observe()
            self._patiently(lambda: self._output.read_log(pod))
        except ClusterError as error:
            self._output.give_up(str(error))

    def _hurry_pods(self) -> None:
        """Their grace period was lengthened for the sidecar, which has nothing more to wait for. The kubelet keeps to
        the first deletion's, so this comes before the Job's."""
        grace_seconds = self._described.own_grace_seconds
        if grace_seconds is None:
            return
        for pod in self._pods.values():
            if pod.is_finished or pod.has_succeeded:
                continue
            if pod.has_output and pod.started_at:
                self._output.release(pod.name)
            with suppress(ClusterError):  # They then take longer to go.
                # With no grace at all, the pod would vanish while it still runs.
                self._cluster.call(
                    "DELETE", self._cluster.core("pods", pod.name), {"gracePeriodSeconds": grace_seconds or 1}
                )

    def _observe(self) -> Json | None:
        listed = self._patiently(
            lambda: self._cluster.call("GET", self._cluster.core("pods"), labelSelector=self._selector)
        )
        self._version = listed["metadata"]["resourceVersion"]
        self._pods = {name: Pod(pod.data, is_gone=True) for name, pod in self._pods.items()}
        self._pods |= {pod["metadata"]["name"]: Pod(pod) for pod in listed["items"]}
        return self._patiently(lambda: self._cluster.find(self._path))

    def _look(self) -> Ending | None:
        """How the run has ended, if it has."""
        try:
            job = self._observe()
            ending = ending_of(job, list(self._pods.values()))
            if ending and ending.status == "failed":
                time.sleep(1)  # The controller deletes a pod first, and says why afterwards.
                ending = ending_of(self._observe(), list(self._pods.values())) or ending
        except ClusterError as error:
            if self._cancelled:
                return None
            raise LostContactError(f"{error} The Job {self.name} is left for the next run to reattach to.") from None
        for pod in self.pods:
            self._logs.follow(pod)
        if job and not self.started_at and not ending:
            refusal = None if self.pods else refusal_in(self._events())
            ending = ending_by_refusal(refusal)
            why = why_waiting(job, self.pods, refusal)
            if why != self._why_waiting:
                log.info(f"Waiting for the Job. {why}")
            self._why_waiting = why
        return ending

    def _await_change(self) -> None:
        pods = self._cluster.core("pods")
        if not self._cluster.await_change(pods, self._version, _WATCH_SECONDS, labelSelector=self._selector):
            time.sleep(1)

    def _events(self) -> Iterator[Json]:
        with suppress(ClusterError):  # They only explain.
            yield from self._cluster.items(
                self._cluster.core("events"), fieldSelector=f"involvedObject.name={self.name}"
            )

    def _beat(self) -> None:
        """Shows other gpulakes that this Job is being followed."""
        while not self._over.wait(HEARTBEAT_SECONDS):
            with suppress(ClusterError):
                self._cluster.call("PATCH", self._path, heartbeat())

    def _patiently(self, request: Callable[[], T]) -> T:
        def warn_once(state: tenacity.RetryCallState) -> None:
            if state.attempt_number == 1 and state.outcome:
                log.warning(f"{state.outcome.exception()} Trying for {_OUTAGE_SECONDS // 60} minutes more.")

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(
                lambda error: isinstance(error, UnreachableError) and not self._cancelled
            ),
            stop=tenacity.stop_after_delay(_OUTAGE_SECONDS),
            wait=tenacity.wait_fixed(1),
            before_sleep=warn_once,
            reraise=True,
        )
        return retrying(request)


def heartbeat(**metadata: str) -> Json:
    return {"metadata": {"annotations": {HEARTBEAT_ANNOTATION: uuid.uuid4().hex}, **metadata}}
