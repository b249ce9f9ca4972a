"""A run as a Kubernetes Job. This machine's NVML and host are not read: they say nothing about it."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from gpulake.base.errors import CancelledError
from gpulake.base.logging import log
from gpulake.base.times import Clock
from gpulake.flows.launchers.base import Launcher
from gpulake.flows.steps.seal_run import RECORD, SAMPLERS_FOLDER, saved_run
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.run import Health, JobName, Run
from gpulake.schemas.telemetry.workloads import Selection, any_of
from gpulake.schemas.templates import PLACEHOLDER, Parameters, expand_variables, fill
from gpulake.tasks.lake.spool import Entry, Spool
from gpulake.tasks.launch.cancel import Cancellation
from gpulake.tasks.launch.kubernetes.cluster import Cluster
from gpulake.tasks.launch.kubernetes.job import Job, LostContactError
from gpulake.tasks.launch.kubernetes.manifest import benchmark_label, build_job, job_template
from gpulake.tasks.launch.kubernetes.orphans import Orphan, adopt_orphans
from gpulake.tasks.sample.supervise import Samplers


class JobLauncher(Launcher):
    def __init__(self, config: Config, name: str, cancelled: Cancellation, stack: ExitStack) -> None:
        super().__init__(config, name, cancelled, stack)
        self._cluster, self._label = cluster_of(config, name), benchmark_label(config, name)
        self._orphans: dict[str, Orphan] = {}

    @staticmethod
    def check(config: Config, name: str) -> None:
        cluster_of(config, name)

    @staticmethod
    def limit_name(config: Config) -> str:
        return f"gpulake-cluster-{config.cluster}"

    def unfinished(self) -> Iterator[dict[str, Any]]:
        for orphan in adopt_orphans(self._cluster, self._label, lambda run: any(self._left(run)), self.cancelled):
            log.info(f"Reattaching to the Job {self._cluster.namespace}/{orphan.name}")
            self._orphans[orphan.identity["run_id"]] = orphan
            yield orphan.identity

    @contextmanager
    def launched(self, run: Run, entry: Entry, values: Parameters) -> Iterator[None]:
        if self.cancelled:
            raise CancelledError(f"Cancelled by {self.cancelled.by} before the Job was created.")
        orphan = self._orphans.get(run.run_id)
        manifest = {} if orphan else build_job(self.config, run, values)
        job = Job(self._cluster, orphan.name if orphan else manifest["metadata"]["name"], self.cancelled)
        run.image = orphan.image if orphan else manifest["spec"]["template"]["spec"]["containers"][0]["image"]
        run.job = JobName(context=self._cluster.context, namespace=self._cluster.namespace, name=job.name)
        run.subject, run.selection = "target", run.selection or Selection()
        entry.save(RECORD, run)
        for earlier in self._left(run.run_id):
            with suppress(FileNotFoundError):
                (earlier.folder / SAMPLERS_FOLDER).rename(entry.folder / SAMPLERS_FOLDER)
            earlier.discard()
        with ExitStack() as stack:
            stack.callback(job.stop_following)
            stack.push(lambda kind, *_: None if kind is LostContactError else job.delete_job())
            if not orphan:
                job.create_job(manifest)
            self._follow(job, run, entry, values)
            job.fetch_logs_and_output(run, Path(str(values["output_dir"])))
            yield

    def _follow(self, job: Job, run: Run, entry: Entry, values: Parameters) -> None:
        benchmark, saved = self.benchmark, None
        assert benchmark.kubernetes
        waiting = {name: expand_variables(url) for name, url in benchmark.scrape.items()}

        def look() -> None:
            nonlocal saved
            if not (pods := job.pods):
                return
            if not benchmark.target:
                nodes = {pod.place["node"]: pod.place.get("host_ip", "") for pod in pods if "node" in pod.place}
                run.selection = Selection(pods={self._cluster.namespace: any_of(pod.name for pod in pods)}, nodes=nodes)
            known = {**pods[0].place, **values}
            ready = [name for name, url in waiting.items() if known.keys() >= set(PLACEHOLDER.findall(url))]
            if ready and not pods[0].terminated:
                samplers.start("scrape", {name: {"url": fill(waiting.pop(name), known)} for name in ready})
                samplers.mark()
            if saved != (saved := (run.started_at, run.selection)):
                entry.save(RECORD, run)

        with closing(Samplers(entry.folder / SAMPLERS_FOLDER, Clock(), benchmark.interval)) as samplers:
            job.follow_job(run, entry.attachments, benchmark.timeout, benchmark.kubernetes.start_timeout, look)
            samplers.mark()
        for name in waiting if run.lifetime.seconds else ():
            if not any((entry.folder / SAMPLERS_FOLDER).glob(f"{name}.*.events")):
                detail = "The pod had ended before its address was seen."
                run.sources.append(Health(source=name, query="metrics", status="failed", detail=detail))

    def _left(self, run_id: str) -> Iterator[Entry]:
        """What a gpulake that died on this machine had of the run."""
        for entry in Spool(self.config).abandoned():
            with suppress(ValueError):
                if (run := saved_run(entry)) and run.run_id == run_id:
                    yield entry


def cluster_of(config: Config, name: str) -> Cluster:
    settings, template = config.benchmark(name).kubernetes, job_template(config, name)
    assert settings
    return Cluster(settings.context, settings.namespace or (template.get("metadata") or {}).get("namespace"))
