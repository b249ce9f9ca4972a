"""One benchmark's runs: the order in which server, samplers, command and Prometheus take their turns."""

import os
import secrets
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from gpulake.flows.sealing import RECORD, SAMPLERS_FOLDER, seal_run
from gpulake.schemas.config import Config
from gpulake.schemas.config_checks import RUN_VALUES
from gpulake.schemas.errors import CancelledError, UsageError, suggest
from gpulake.schemas.run import Health, Run, run_id
from gpulake.schemas.templates import Parameters, expand_variables, fill
from gpulake.schemas.times import Clock, now
from gpulake.tasks.engine import flow_run_id, log
from gpulake.tasks.lake.spool import Entry
from gpulake.tasks.launch.cancel import Cancellation
from gpulake.tasks.launch.gpus import assign_gpus
from gpulake.tasks.launch.local import LaunchError, ProcessTree, await_command
from gpulake.tasks.launch.plan import PlannedRun, plan_runs
from gpulake.tasks.launch.provenance import cpu_model, git_commit
from gpulake.tasks.launch.server import ServerProcess
from gpulake.tasks.prometheus.client import Client
from gpulake.tasks.prometheus.plan import plan_queries
from gpulake.tasks.report.words import describe_parameters
from gpulake.tasks.results.of_run import ResultFiles
from gpulake.tasks.sample.replay import Replay
from gpulake.tasks.sample.supervise import Samplers


def plan_batches(
    config: Config, names: Sequence[str], overrides: Parameters, repeats: int | None
) -> dict[str, list[PlannedRun]]:
    """Every run that is to come. Whatever is wrong with the request is found here, before anything starts."""
    if not names:
        raise UsageError(
            "No benchmarks are configured. Write gpulake.yaml with `gpulake init`, or give a command: "
            "gpulake run --name NAME -- COMMAND"
        )
    benchmarks = {name: config.benchmark(name) for name in names}
    known = {key for one in benchmarks.values() for key in (*one.params, *one.matrix)}
    for key in overrides.keys() - known:
        raise UsageError(f'There is no parameter "{key}" in params or matrix. {suggest(key, known)}')
    plans = {name: plan_runs(name, one, overrides, repeats) for name, one in benchmarks.items()}
    for name, one in benchmarks.items():
        if not one.folder.is_dir():
            raise UsageError(f'The folder of benchmark "{name}", {one.folder}, does not exist. Correct `folder`.')
        for url in (*one.scrape.values(), (one.server and one.server.ready) or ""):
            expand_variables(url)
        if one.profiles:
            Client(config.need_prometheus())
        for planned in plans[name]:
            if planned.repeat_index == 0:
                plan_queries(config, one.profiles, {**planned.params, **dict.fromkeys(RUN_VALUES, 0)})
    return plans


class Batch:
    def __init__(self, config: Config, name: str, tags: Mapping[str, str], lock: int, cancelled: Cancellation) -> None:
        self._config, self._name, self._benchmark = config, name, config.benchmark(name)
        self._tags, self._lock, self._cancelled = {**self._benchmark.tags, **tags}, lock, cancelled
        self._id = run_id(now(), secrets.token_hex(4))
        self._scratch = tempfile.TemporaryDirectory(prefix="gpulake-")
        self._server: ServerProcess | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_server()
        self._scratch.cleanup()

    def execute(self, planned: PlannedRun, entry: Entry) -> None:
        """Make one run, however it ends, and leave its samples sealed in the spool."""
        benchmark, clock = self._benchmark, Clock()
        output_dir = entry.folder / "output"
        output_dir.mkdir()
        run = self._new_run(planned, clock)
        values = {
            **run.params,
            "output_dir": str(output_dir),
            "run_id": run.run_id,
            "repeat_index": run.repeat_index,
        }
        target = benchmark.target and benchmark.target.filled(values)
        run.selection = target.by_name() if target else None
        entry.save(RECORD, run)
        log.info(f"Running {self._name} {describe_parameters(run.params, run.repeat_index)}".strip())
        result_files = ResultFiles(benchmark, values, entry.attachments)
        try:
            self._launch(run, entry, values, clock)
        except (LaunchError, CancelledError) as error:
            run.fail(str(error), "cancelled" if isinstance(error, CancelledError) else "failed")
            run.ended_at = run.started_at
            run.sources = []
        else:
            result_files.read_results(run)
        entry.save(RECORD, run)
        # The server stays up until Prometheus has scraped it once more.
        profiles = benchmark.profiles if run.lifetime.seconds else []
        queries = plan_queries(self._config, profiles, values)
        seal_run(entry, run, self._config, queries, target, lambda: bool(self._cancelled))
        if server := self._server:
            if server.settings.per == "run" or not server.is_ready or server.tree.wait(0):
                self._stop_server()
            server.take_log(entry.attachments / "server.log")

    def _launch(self, run: Run, entry: Entry, values: Parameters, clock: Clock) -> None:
        benchmark = self._benchmark
        env = os.environ | {name: fill(text, values) for name, text in benchmark.env.items()}
        with ExitStack() as stack:
            job = ProcessTree(self._lock)
            stack.callback(job.close)
            if benchmark.server and not self._server:
                folder = entry.attachments if benchmark.server.per == "run" else Path(self._scratch.name)
                self._server = ServerProcess(benchmark.server, self._lock, folder / "server.log")
            server = self._server
            trees = {"job": job.pid} | ({"server": server.tree.pid} if server else {})

            samplers = Samplers(entry.folder / SAMPLERS_FOLDER, clock, benchmark.interval)
            stack.callback(samplers.close)
            samplers.start("nvml", {"nvml": {"trees": trees}})
            samplers.start("host", {"host": {"trees": trees}})
            samplers.mark()
            run.devices = Replay(entry.folder / SAMPLERS_FOLDER).devices
            env |= assign_gpus(run.devices, benchmark.gpus, env)
            if server and not server.is_ready:
                server.start_server(values, env, benchmark.folder, self._cancelled)
            urls = {name: {"url": fill(expand_variables(url), values)} for name, url in benchmark.scrape.items()}
            if urls or server:
                samplers.start("scrape", urls)
                samplers.mark()
            if self._cancelled:
                raise CancelledError(f"Cancelled by {self._cancelled.signal_name} before the command started.")

            command = [fill(word, values) for word in benchmark.command]
            run.started_at = clock.at(job.start(command, env, benchmark.folder, entry.attachments / "command.log"))
            entry.save(RECORD, run)
            await_command(run, job, server.tree if server else None, clock, benchmark.timeout, self._cancelled)
            samplers.mark()

    def _new_run(self, planned: PlannedRun, clock: Clock) -> Run:
        benchmark = self._benchmark
        unasked = Health(source="prometheus", query="all", status="failed", detail="gpulake was stopped before asking.")
        return Run(
            run_id=run_id(clock.now(), secrets.token_hex(4)),
            benchmark=self._name,
            batch_id=self._id,
            cluster=self._config.cluster,
            started_at=clock.now(),
            params=dict(planned.params),
            repeat_index=planned.repeat_index,
            tags=self._tags,
            git_commit=git_commit(benchmark.folder),
            cpu_model=None if benchmark.target else cpu_model(),
            flow_run_id=flow_run_id(),
            subject="target" if benchmark.target else "server" if benchmark.server else "job",
            gpus=benchmark.gpus,
            interval=benchmark.interval,
            required=benchmark.require,
            sources=[unasked] if benchmark.profiles else [],
            metrics=self._config.metrics,
        )

    def _stop_server(self) -> None:
        if self._server:
            self._server.tree.close()
            self._server = None
