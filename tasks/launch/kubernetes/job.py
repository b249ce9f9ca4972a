"""One Job, from its creation to its deletion."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from gpulake.base.errors import GpulakeError
from gpulake.base.logging import log
from gpulake.base.times import SECOND, format_duration, now
from gpulake.schemas.records.run import Run
from gpulake.schemas.telemetry.workloads import OUTPUT_SIDECAR
from gpulake.tasks.engine import task
from gpulake.tasks.lake.logs import runaway_log
from gpulake.tasks.launch.cancel import Cancellation
from gpulake.tasks.launch.kubernetes.cluster import Cluster, ClusterError, Json, UnreachableError
from gpulake.tasks.launch.kubernetes.logs import LogCopy
from gpulake.tasks.launch.kubernetes.manifest import HEARTBEAT_ANNOTATION
from gpulake.tasks.launch.kubernetes.output import unpack_output
from gpulake.tasks.launch.kubernetes.pods import Ending, Pod, ending_of, why_waiting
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
        self._version = ""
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

    @task
    def follow_job(
        self, run: Run, logs: Path, timeout: int | None, start_timeout: int, look: Callable[[], None]
    ) -> None:
        """Wait for the run to end, or decide to end it, and note in `run` how it went. `look` is called after each
        look at the pods."""
        threading.Thread(target=self._beat, daemon=True).start()
        since, said, ending = now(), "", None
        while not ending:
            try:
                job = self._observe()
                if (ending := ending_of(job, list(self._pods.values()))) and ending.status == "failed":
                    time.sleep(1)  # The controller deletes a pod first, and says why afterwards.
                    ending = ending_of(self._observe(), list(self._pods.values())) or ending
                started = self._note_pods(run, logs)
                if job and not started and said != (said := why_waiting(job, self.pods, self._events())):
                    log.info(f"Waiting for the Job. {said}")
            except ClusterError as error:
                if not self._cancelled:
                    raise LostContactError(
                        f"{error} The Job {self.name} is left for the next run to reattach to."
                    ) from None
                started = None
            look()
            if not ending and self._cancelled:
                ending = Ending("cancelled", f"Cancelled by {self._cancelled.by}.")
            elif not ending and started and timeout and now() - started > timeout:
                ending = Ending("timed_out", f"The command ran past its timeout of {format_duration(timeout)}.")
            elif not ending and (too_long := runaway_log(logs)):
                ending = Ending("failed", too_long)
            elif not ending and not started and now() - since > start_timeout:
                ending = Ending("failed", f"The Job did not start within {format_duration(start_timeout)}. {said}")
            elif not ending:
                self._await_change()
        self._conclude(run, ending)

    @task
    def fetch_logs_and_output(self, run: Run, output_dir: Path) -> None:
        for name, copy in self._logs.items():
            if problem := copy.finish():
                run.notes.append(f"The log of {name} may be incomplete. {problem}")
        first = next(iter(self.pods), None)
        has_sidecar = first and any(
            one["name"] == OUTPUT_SIDECAR for one in first.data["spec"].get("initContainers", ())
        )
        if not (first and has_sidecar and first.terminated and not first.is_gone):
            return
        try:
            deadline = time.monotonic() + _SIDECAR_SECONDS
            while not self._pods[first.name].is_finished and time.monotonic() < deadline and not self._cancelled:
                self._await_change()
                self._observe()
            run.notes += unpack_output(self._patiently(lambda: self._sidecar_log(first.name)), output_dir)
        except ClusterError as error:
            run.notes.append(f"output_dir did not come home. {error}")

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
        self._pods |= {one["metadata"]["name"]: Pod(one) for one in found["items"]}
        return self._patiently(lambda: self._cluster.find(self._path))

    def _note_pods(self, run: Run, logs: Path) -> int | None:
        """When the first of them started."""
        started = [pod for pod in self.pods if pod.started_at]
        for pod in started:
            if pod.name not in self._logs:
                file = logs / (f"command-{len(self._logs)}.log" if self._logs else "command.log")
                self._logs[pod.name] = LogCopy(self._cluster, pod.name, pod.container, file)
            if run.image and pod.digest and "@" not in run.image:
                run.image += f"@{pod.digest}"
        first = min((pod.started_at or 0 for pod in started), default=None)
        run.started_at = first or run.started_at
        return first

    def _conclude(self, run: Run, ending: Ending) -> None:
        run.status, run.reason, run.exit_code = ending.status, ending.reason, ending.exit_code
        if ends := [pod.ended_at or now() for pod in self.pods if pod.started_at]:
            run.ended_at, run.resolution = max(*ends, run.started_at + 1), SECOND
        else:
            run.ended_at, run.sources = run.started_at, []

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
        deadline, has_said = time.monotonic() + _OUTAGE_SECONDS, False
        while True:
            try:
                return request()
            except UnreachableError as error:
                if time.monotonic() > deadline or self._cancelled:
                    raise
                if not has_said:
                    log.warning(f"{error} Trying for {_OUTAGE_SECONDS // 60} minutes more.")
                has_said = True
                time.sleep(1)


def heartbeat(**metadata: str) -> Json:
    return {"metadata": {"annotations": {HEARTBEAT_ANNOTATION: uuid.uuid4().hex}, **metadata}}
