"""What a Job and its pods say about a run."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from gpulake.base.text import sentence
from gpulake.base.times import SECOND, from_datetime
from gpulake.schemas.records.steps import Ending
from gpulake.schemas.telemetry.workloads import OUTPUT_SIDECAR
from gpulake.tasks.launch.kubernetes.cluster import Cluster, ClusterError, Json

MAIN_ANNOTATION = "kubectl.kubernetes.io/default-container"
"""Names the benchmark's container, since a service mesh may put its own first."""

POD_SECURITY_STEP = "Set kubernetes.run_as_user, or give the manifest a securityContext that meets it."

_INDEX_ANNOTATION = "batch.kubernetes.io/job-completion-index"
_HOPELESS = ("InvalidImageName", "ErrImageNeverPull")
_ON_ITS_WAY = ("ContainerCreating", "PodInitializing")

_POD_SECURITY_WARNING = re.compile(r'"(would violate PodSecurity .*)"$')


@dataclass(frozen=True)
class Pod:
    """A pod as it was last seen."""

    data: Json
    is_gone: bool = False

    @property
    def name(self) -> str:
        return str(self.data["metadata"]["name"])

    @property
    def container(self) -> str:
        return str(self.data["metadata"]["annotations"][MAIN_ANNOTATION])

    @property
    def status(self) -> Json:
        return dict(self.data.get("status", {}))

    @property
    def is_finished(self) -> bool:
        return self.is_gone or self.status.get("phase") in ("Succeeded", "Failed")

    @property
    def terminated(self) -> Json | None:
        return self._main.get("state", {}).get("terminated")  # type: ignore[no-any-return]

    @property
    def has_succeeded(self) -> bool:
        return bool(
            self.terminated and not self.terminated["exitCode"] and self.terminated.get("reason") != "OOMKilled"
        )

    @property
    def started_at(self) -> int | None:
        state = self._main.get("state", {})
        return _time((state.get("running") or state.get("terminated") or {}).get("startedAt"))

    @property
    def ended_at(self) -> int | None:
        return _time((self.terminated or {}).get("finishedAt"))

    @property
    def digest(self) -> str | None:
        return self._main.get("imageID", "").partition("@")[2] or None

    @property
    def place(self) -> dict[str, str]:
        """What `scrape` may use, as far as it is known yet."""
        place = {"node": self.data["spec"].get("nodeName")}
        for name, key in (("host_ip", "hostIP"), ("pod_ip", "podIP")):
            address = self.status.get(key, "")
            place[name] = f"[{address}]" if ":" in address else address
        return {name: value for name, value in place.items() if value}

    @property
    def has_sidecar(self) -> bool:
        return any(container["name"] == OUTPUT_SIDECAR for container in self.data["spec"].get("initContainers", ()))

    @property
    def has_output(self) -> bool:
        """Of an indexed Job's pods, only rank 0 has."""
        return self.has_sidecar and self.data["metadata"]["annotations"].get(_INDEX_ANNOTATION, "0") == "0"

    @property
    def grace(self) -> int:
        return int(self.data["spec"]["terminationGracePeriodSeconds"]) * SECOND

    @property
    def deadline_to_go(self) -> int | None:
        """For a pod that is being deleted, when its grace period is over."""
        return _time(self.data["metadata"].get("deletionTimestamp"))

    def failure(self) -> Ending | None:
        if self.has_succeeded:
            return None
        code = self.terminated["exitCode"] if self.terminated else None
        if self.status.get("reason") == "Evicted" or _condition(self.data, "DisruptionTarget"):
            said = self.status.get("message") or (_condition(self.data, "DisruptionTarget") or {}).get("message")
            return Ending("failed", f"Its pod was evicted: {_sentence(said)}", code)
        if self.is_gone or "deletionTimestamp" in self.data["metadata"]:
            # Kueue may take back a pod that has not started, and that is still only waiting.
            gone = "Its pod was deleted while it ran, as when Kueue preempts a Job."
            return Ending("failed", gone, code) if self.started_at else None
        if self.terminated and self.terminated.get("reason") == "OOMKilled":
            limit = self._spec.get("resources", {}).get("limits", {}).get("memory")
            step = f"Raise its limit of {limit}." if limit else "Give it a memory request."
            return Ending(
                "failed",
                f"The container ran out of memory and was killed (OOMKilled). {step}",
                code,
                is_oom_killed=True,
            )
        if self.terminated:
            said = self.terminated.get("message")
            return Ending(
                "failed", f"The command exited with code {code}. {_sentence(said) if said else ''}".strip(), code
            )
        return next(self._failures_to_start(), None)

    def why_waiting(self) -> str | None:
        if unscheduled := _condition(self.data, "PodScheduled", "False"):
            return f"Its pod is unschedulable: {_sentence(unscheduled.get('message') or unscheduled.get('reason'))}"
        for name, waiting in self._waiting():
            if waiting.get("reason") not in _ON_ITS_WAY:
                return f'The container "{name}" is in {waiting.get("reason")}: {_sentence(waiting.get("message"))}'
        return None

    def _failures_to_start(self) -> Iterator[Ending]:
        for _, waiting in self._waiting():
            if waiting.get("reason") in _HOPELESS:
                yield Ending("failed", f"Its image cannot be pulled: {_sentence(waiting.get('message'))}")
        sidecar = self._status_of(OUTPUT_SIDECAR, "initContainerStatuses")
        crash = sidecar.get("state", {}).get("terminated") or sidecar.get("lastState", {}).get("terminated")
        if crash and crash["exitCode"] and not self.started_at and not self.is_finished:
            cause = _sentence(crash.get("message") or f"it exited with code {crash['exitCode']}")
            step = "Its image needs a shell: set kubernetes.sidecar_image to one that has, such as busybox."
            yield Ending("failed", f"The sidecar that copies output_dir back cannot start: {cause} {step}")
        if self.status.get("phase") == "Failed":
            for container in self.status.get("initContainerStatuses", ()):
                if code := container.get("state", {}).get("terminated", {}).get("exitCode"):
                    yield Ending("failed", f'The init container "{container["name"]}" exited with code {code}.')
            yield Ending(
                "failed", f"Its pod failed: {_sentence(self.status.get('message') or self.status.get('reason'))}"
            )

    def _waiting(self) -> Iterator[tuple[str, Json]]:
        for container in (*self.status.get("initContainerStatuses", ()), *self.status.get("containerStatuses", ())):
            if waiting := container.get("state", {}).get("waiting"):
                yield container["name"], waiting

    @property
    def _spec(self) -> Json:
        return next(
            (container for container in self.data["spec"]["containers"] if container["name"] == self.container), {}
        )

    @property
    def _main(self) -> Json:
        return self._status_of(self.container, "containerStatuses")

    def _status_of(self, name: str, among: str) -> Json:
        return next((container for container in self.status.get(among, ()) if container["name"] == name), {})


def ending_of(job: Json | None, pods: Sequence[Pod]) -> Ending | None:
    """None while the run goes on."""
    if job and _has_succeeded(job, pods):
        return Ending("succeeded", exit_code=0)
    if job is None or "deletionTimestamp" in job["metadata"]:
        return Ending("failed", "Something other than gpulake deleted its Job.")
    failed = _condition(job, "Failed") or _condition(job, "FailureTarget")
    if failed and failed.get("reason") == "DeadlineExceeded":
        return Ending("timed_out", f"The Job ran past its deadline of {job['spec'].get('activeDeadlineSeconds')} s.")
    if failure := next(filter(None, (pod.failure() for pod in pods)), None):
        return failure
    return Ending("failed", f"The Job failed: {_sentence(failed.get('message'))}") if failed else None


def refusal_in(events: Iterable[Json]) -> str | None:
    """Why the Job's controller last failed to create a pod."""
    refusals = [str(event["message"]) for event in events if event.get("reason") == "FailedCreate"]
    return _sentence(refusals[-1]) if refusals else None


def ending_by_refusal(refusal: str | None) -> Ending | None:
    """A quota may come free, but Pod Security will go on refusing. Kubernetes tells the two apart only in words."""
    if refusal and "violates PodSecurity" in refusal:
        return Ending("failed", f"Its pod was refused: {refusal} {POD_SECURITY_STEP}")
    return None


def why_waiting(job: Json, pods: Sequence[Pod], refusal: str | None) -> str:
    if job["spec"].get("suspend"):
        queue = job["metadata"].get("labels", {}).get("kueue.x-k8s.io/queue-name")
        return f'Kueue has not admitted it to the queue "{queue}".' if queue else "The Job is suspended."
    if live := [pod for pod in pods if not pod.is_gone]:
        return next(filter(None, (pod.why_waiting() for pod in live)), "Its pod is starting.")
    return f"Its pod was refused: {refusal}" if refusal else "Its pod is starting."


def _has_succeeded(job: Json, pods: Sequence[Pod]) -> bool:
    """With a `successPolicy`, the controller says so before every pod has, and deletes the others."""
    if _condition(job, "SuccessCriteriaMet") or _condition(job, "Complete"):
        return any(pod.has_succeeded for pod in pods)
    needed = int(job["spec"].get("completions") or job["spec"]["parallelism"] or 1)
    return sum(pod.has_succeeded for pod in pods) >= needed


def _condition(holder: Json, kind: str, status: str = "True") -> Json | None:
    conditions = holder.get("status", {}).get("conditions") or ()
    return next(
        (condition for condition in conditions if (condition["type"], condition["status"]) == (kind, status)), None
    )


def _time(text: str | None) -> int | None:
    """A container that could not start is given the epoch."""
    at = from_datetime(datetime.fromisoformat(text)) if text else 0
    return at or None


def _sentence(text: str | None) -> str:
    return sentence(text or "no reason given")


def check_admission(cluster: Cluster, job: Json) -> None:
    """By dry runs. Pod Security only warns of a Job, and refuses its pod later."""
    with cluster.stream("POST", cluster.jobs(), job, dryRun="All", fieldValidation="Strict") as response:
        warnings = response.headers.getlist("Warning")
    cluster.call("GET", cluster.core("pods"), limit=1)
    violations = [match[1].replace('\\"', '"') for match in map(_POD_SECURITY_WARNING.search, warnings) if match]
    if violations and not _takes_pod(cluster, job):
        raise ClusterError(f"In the namespace {cluster.namespace}, its pod {violations[0]}. {POD_SECURITY_STEP}")


def _takes_pod(cluster: Cluster, job: Json) -> bool:
    """A namespace may warn without refusing. Only credentials that may create pods can tell."""
    pod = {"metadata": {"name": job["metadata"]["name"]}, "spec": job["spec"]["template"]["spec"]}
    try:
        cluster.call("POST", cluster.core("pods"), pod, dryRun="All")
    except ClusterError:
        return False
    return True
