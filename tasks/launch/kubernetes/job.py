"""One Job, from its creation to its deletion."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import tenacity

from gpulake.base.errors import GpulakeError
from gpulake.base.logging import log
from gpulake.base.times import format_duration, now
from gpulake.schemas.records.steps import Ending
from gpulake.schemas.telemetry.workloads import OUTPUT_SIDECAR
from gpulake.tasks.engine import task
from gpulake.tasks.lake.logs import runaway_log
from gpulake.tasks.launch.cancel import Cancellation
from gpulake.tasks.launch.kubernetes.cluster import Cluster, ClusterError, Json, UnreachableError
from gpulake.tasks.launch.kubernetes.logs import LogCopy
from gpulake.tasks.launch.kubernetes.manifest import HEARTBEAT_ANNOTATION
from gpulake.tasks.launch.kubernetes.output import unpack_output
from gpulake.tasks.launch.kubernetes.pods import Pod, ending_of, why_waiting
from gpulake.tasks.launch.local import LaunchError

T = TypeVar("T")

HEARTBEAT_SECONDS = 5
_WATCH_SECONDS = 2
_OUTAGE_SECONDS = 300
_SIDECAR_SECONDS = 60
_DELETION_SECONDS = 120


class LostContactError(GpulakeError):
    """The Job may well be running, so its run stays in the spool."""


class Job:
    def __init__(self, cluster: Cluster, name: str, cancelled: Cancellation) -> None:
        self._cluster, self.name, self._cancelled = cluster, name, cancelled
        self._path, self._selector = cluster.jobs(name), f"batch.kubernetes.io/job-name={name}"
        self._pods: dict[str, Pod] = {}
        self._logs: dict[str, LogCopy] = {}
        self._version = self._why_waiting = ""
        self._over = threading.Event()

    @property
    def pods(self) -> list[Pod]:
        """Those that have started, or else all. An indexed Job's first is its rank 0."""
        pods = sorted(self._pods.values(), key=lambda pod: (len(pod.name), pod.name))
        return [pod for pod in pods if pod.started_at] or [pod for pod in pods if not pod.is_gone]

    @task
    def create_job(self, manifest: Json) -> None:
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

    @property
    def ended_at(self) -> int | None:
        """When the last of them ended, or now for one that still runs."""
        return max((pod.ended_at or now() for pod in self.pods if pod.started_at), default=None)

    @task
    def follow_job(self, logs: Path, timeout: int | None, start_timeout: int, on_look: Callable[[], None]) -> Ending:
        """Wait for the run to end, or decide to end it. `on_look` is called after each look at the pods."""
        threading.Thread(target=self._beat, daemon=True).start()
        start_deadline = now() + start_timeout
        while True:
            ending = self._look(logs)
            on_look()
            if ending:
                return ending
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
    def fetch_logs_and_output(self, output_dir: Path) -> list[str]:
        """Returns notes on what did not come home."""
        notes = []
        for name, copy in self._logs.items():
            if problem := copy.finish():
                notes.append(f"The log of {name} may be incomplete. {problem}")
        first = next(iter(self.pods), None)
        if not (first and first.has_init_container(OUTPUT_SIDECAR) and first.terminated and not first.is_gone):
            return notes
        try:
            deadline = time.monotonic() + _SIDECAR_SECONDS
            while not self._pods[first.name].is_finished and time.monotonic() < deadline and not self._cancelled:
                self._await_change()
                self._observe()
            notes += unpack_output(self._patiently(lambda: self._sidecar_log(first.name)), output_dir)
        except ClusterError as error:
            notes.append(f"output_dir did not come home. {error}")
        return notes

    def stop_following(self) -> None:
        self._over.set()

    @task
    def delete_job(self) -> None:
        """Return once its pods are gone too, since the next run must not meet them."""
        deadline = time.monotonic() + (_WATCH_SECONDS * 5 if self._cancelled else _DELETION_SECONDS)
        try:
            self._patiently(lambda: self._cluster.call("DELETE", self._path, {"propagationPolicy": "Foreground"}))
            while self._cluster.find(self._path) and time.monotonic() < deadline:
                time.sleep(0.2)
        except ClusterError as error:
            if error.status != 404:
                log.warning(f"{error} Delete the Job: kubectl delete job {self.name} -n {self._cluster.namespace}")

    def _observe(self) -> Json | None:
        found = self._patiently(
            lambda: self._cluster.call("GET", self._cluster.core("pods"), labelSelector=self._selector)
        )
        self._version = found["metadata"]["resourceVersion"]
        self._pods = {name: Pod(pod.data, is_gone=True) for name, pod in self._pods.items()}
        self._pods |= {pod["metadata"]["name"]: Pod(pod) for pod in found["items"]}
        return self._patiently(lambda: self._cluster.find(self._path))

    def _look(self, logs: Path) -> Ending | None:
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
        self._copy_new_logs(logs)
        if job and not self.started_at:
            why = why_waiting(job, self.pods, self._events())
            if why != self._why_waiting:
                log.info(f"Waiting for the Job. {why}")
            self._why_waiting = why
        return ending

    def _copy_new_logs(self, logs: Path) -> None:
        for pod in self.pods:
            if pod.started_at and pod.name not in self._logs:
                file = logs / (f"command-{len(self._logs)}.log" if self._logs else "command.log")
                self._logs[pod.name] = LogCopy(self._cluster, pod.name, pod.container, file)

    def _await_change(self) -> None:
        pods = self._cluster.core("pods")
        if not self._cluster.await_change(pods, self._version, _WATCH_SECONDS, labelSelector=self._selector):
            time.sleep(1)

    def _events(self) -> Iterator[Json]:
        with suppress(ClusterError):  # They only explain.
            yield from self._cluster.items(
                self._cluster.core("events"), fieldSelector=f"involvedObject.name={self.name}"
            )

    def _sidecar_log(self, pod: str) -> bytes:
        with self._cluster.stream("GET", self._cluster.core("pods", pod, "log"), container=OUTPUT_SIDECAR) as response:
            return bytes(response.data)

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
