"""A run as a Kubernetes Job. This machine's NVML and host are not read: they say nothing about it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path

from gpulake.base.errors import CancelledError, GpulakeError, LostContactError
from gpulake.base.logging import log
from gpulake.base.times import SECOND, Clock
from gpulake.flows.launchers.base import Launcher, LaunchOrder
from gpulake.flows.machine.command import Checkpoint
from gpulake.schemas.config.benchmark import Benchmark
from gpulake.schemas.config.launchers import Kubernetes
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.declaring import shared_fields
from gpulake.schemas.records.measurements import Device, Health
from gpulake.schemas.records.run import Run
from gpulake.schemas.records.steps import Ending, JobName, Launch, RunRequest
from gpulake.schemas.telemetry.workloads import Selection, any_of
from gpulake.schemas.templates import PLACEHOLDER, Parameters, expand_variables, fill
from gpulake.tasks.lake.spool import Entry
from gpulake.tasks.launch.cancel import Cancellation
from gpulake.tasks.launch.kubernetes.cluster import Cluster
from gpulake.tasks.launch.kubernetes.job import Job
from gpulake.tasks.launch.kubernetes.logs import JobLogs
from gpulake.tasks.launch.kubernetes.manifest import RunJob, benchmark_label, build_job, job_template
from gpulake.tasks.launch.kubernetes.orphans import adopt_orphans, await_leaving_pods
from gpulake.tasks.launch.kubernetes.output import PodOutput
from gpulake.tasks.launch.kubernetes.pods import check_admission
from gpulake.tasks.sample.supervise import Samplers


class JobLauncher(Launcher):
    def __init__(self, config: Config, name: str, cancelled: Cancellation, stack: ExitStack) -> None:
        super().__init__(config, name, cancelled, stack)
        self._cluster = _cluster_of(config, name)
        self._label = benchmark_label(config, name)
        self._may_copy = _may_copy(self._cluster)
        self._orphans: dict[str, RunJob] = {}
        self._to_delete: Job | None = None

    @staticmethod
    def check(config: Config, name: str) -> None:
        _cluster_of(config, name)

    @staticmethod
    def diagnose(config: Config, request: RunRequest, values: Parameters, devices: Sequence[Device]) -> str:
        cluster = _cluster_of(config, request.benchmark)
        may_copy = _may_copy(cluster)
        job = build_job(config, request, values, proof=None, may_copy=may_copy)
        check_admission(cluster, job.manifest)
        words = f"Kubernetes accepts its Job in the namespace {cluster.namespace}."
        if job.has_sidecar and not may_copy:
            words += " Without the right to exec there, only 6 MiB of output_dir are copied back."
        return words

    @staticmethod
    def limit_name(config: Config, name: str) -> str:
        return f"gpulake-cluster-{config.cluster}"

    @staticmethod
    def files_to_deploy(config: Config, name: str) -> dict[Path, str]:
        job_template(config, name)
        manifest = _settings(config.benchmark(name)).manifest
        return {manifest: config.read_file(manifest)} if manifest else {}

    @staticmethod
    def why_still_awaited(run: Run) -> str | None:
        if run.job is None:
            return None
        waits = f"Run {run.run_id} waits in the spool for its Job, {run.job.namespace}/{run.job.name}."
        try:
            cluster = Cluster(run.job.context, run.job.namespace)
            exists = cluster.find(cluster.jobs(run.job.name))
        except GpulakeError as error:
            return f"{waits} {error}"
        return f"{waits} `gpulake run {run.benchmark}` reattaches to it." if exists else None

    def unfinished(self, usual: RunRequest) -> Iterator[RunRequest]:
        def is_abandoned(identity: str) -> bool:
            return any(self._entries_left_of(identity))

        for orphan in adopt_orphans(self._cluster, self._label, is_abandoned, self.cancelled):
            log.info(f"Reattaching to the Job {self._cluster.namespace}/{orphan.name}")
            self._orphans[orphan.run.run_id] = orphan
            yield replace(usual, **shared_fields(RunRequest, orphan.run))

    def release(self) -> None:
        if self._to_delete:
            self._to_delete.delete_job()
            self._to_delete.stop_following()
            self._to_delete = None

    def _run(self, order: LaunchOrder, checkpoint: Checkpoint) -> None:
        if self.cancelled:
            raise CancelledError(f"Cancelled by {self.cancelled.by} before the Job was created.")
        orphan = self._orphans.get(order.request.run_id)
        described = orphan or build_job(self.config, order.request, order.values, order.size, self._may_copy)
        if not orphan:
            await_leaving_pods(self._cluster, self.cancelled)
        checkpoint.save(
            replace(
                checkpoint.launch,
                subject="target",
                selection=checkpoint.launch.selection or Selection(),
                image=described.image,
                time_zone=described.time_zone,
                resources=described.run.resources,
                job=JobName(self._cluster.context, self._cluster.namespace, described.name),
            )
        )
        self._inherit_samples_and_logs(order)

        logs = JobLogs(self._cluster, order.entry)
        output = PodOutput(self._cluster, order.entry.output, self.benchmark.largest_output_file, self._may_copy)
        job = self._to_delete = Job(self._cluster, described, logs, output, self.cancelled)
        if not orphan:
            job.create_job()
        try:
            ending = self._follow(job, order, checkpoint)
        except LostContactError:
            job.stop_following()
            self._to_delete = None
            raise

        launch = checkpoint.launch
        ended_at = job.ended_at(ending)
        if ended_at is None:
            launch = launch.ended(ending, at=launch.started_at)
        else:
            launch = launch.ended(ending, at=max(ended_at, launch.started_at + 1))
            launch = replace(launch, resolution=SECOND, sources=[*launch.sources, *self._missed_scrapes(order.entry)])
        checkpoint.save(replace(launch, notes=job.fetch_logs_and_output()))

    def _follow(self, job: Job, order: LaunchOrder, checkpoint: Checkpoint) -> Ending:
        unscraped = {name: expand_variables(url) for name, url in self.benchmark.scrape.items()}

        def on_look() -> None:
            if not job.pods:
                return
            # A scrape starts once the pod's addresses, which it may name, are known.
            known = {**job.pods[0].place, **order.values}
            ready = [name for name, url in unscraped.items() if known.keys() >= set(PLACEHOLDER.findall(url))]
            if ready and not job.pods[0].terminated:
                samplers.start("scrape", {name: {"url": fill(unscraped.pop(name), known)} for name in ready})
                samplers.mark()
            launch = self._as_pods_say(checkpoint.launch, job)
            if launch != checkpoint.launch:
                checkpoint.save(launch)

        with closing(Samplers(order.entry.journals, Clock(), self.benchmark.interval)) as samplers:
            start_timeout = _settings(self.benchmark).start_timeout
            ending = job.follow_job(order.entry.attachments, self.benchmark.timeout, start_timeout, on_look)
            samplers.mark()
        return ending

    def _as_pods_say(self, launch: Launch, job: Job) -> Launch:
        """With its start, its image's digest, and its pods as the ones that the run measures."""
        launch = replace(launch, started_at=job.started_at or launch.started_at)
        digests = [pod.digest for pod in job.pods if pod.started_at and pod.digest]
        if launch.image and digests and "@" not in launch.image:
            launch = replace(launch, image=f"{launch.image}@{digests[0]}")
        if self.benchmark.target:
            return launch
        pods = {self._cluster.namespace: any_of(pod.name for pod in job.pods)}
        nodes = {pod.place["node"]: pod.place.get("host_ip", "") for pod in job.pods if "node" in pod.place}
        return replace(launch, selection=Selection(pods=pods, nodes=nodes))

    def _missed_scrapes(self, entry: Entry) -> list[Health]:
        detail = "The pod had ended before its address was seen."
        return [
            Health(source=name, query="metrics", status="failed", detail=detail)
            for name in self.benchmark.scrape
            if not any(entry.journals.glob(f"{name}.*.events"))
        ]

    def _inherit_samples_and_logs(self, order: LaunchOrder) -> None:
        for earlier in self._entries_left_of(order.request.run_id):
            logs = list(earlier.attachments.glob("*.log"))
            for path in [*logs, earlier.log_bookmarks, earlier.journals, earlier.output]:
                with suppress(FileNotFoundError):
                    path.rename(order.entry.folder / path.relative_to(earlier.folder))
            order.entry.inherit_secrets(earlier)
            earlier.discard()


def _settings(benchmark: Benchmark) -> Kubernetes:
    assert benchmark.kubernetes
    return benchmark.kubernetes


def _may_copy(cluster: Cluster) -> bool:
    """A WebSocket asks for `get`, and from Kubernetes 1.35 for `create` as well."""
    return all(cluster.may(verb, "pods", "exec") for verb in ("get", "create"))


def _cluster_of(config: Config, name: str) -> Cluster:
    settings = _settings(config.benchmark(name))
    metadata = job_template(config, name).get("metadata") or {}
    return Cluster(settings.context, settings.namespace or metadata.get("namespace"))
