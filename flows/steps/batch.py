"""One benchmark's runs: planning them, and taking each from its launch to the lake."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from gpulake.base.errors import CancelledError, UsageError, suggest
from gpulake.base.logging import log
from gpulake.base.times import HOUR, now
from gpulake.flows.launchers import launcher_of
from gpulake.flows.launchers.base import Launcher
from gpulake.flows.steps.land_run import Landing
from gpulake.flows.steps.seal_run import OUTPUT_FOLDER, RECORD, run_values, seal_run
from gpulake.schemas.config.checks import RUN_VALUES
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.run import Health, Purpose, Run, run_id
from gpulake.schemas.templates import Parameters, describe_parameters, expand_variables
from gpulake.tasks.engine import flow_run_id
from gpulake.tasks.engine.limits import holding_slot
from gpulake.tasks.launch.cancel import Cancellation
from gpulake.tasks.launch.local import LaunchError
from gpulake.tasks.launch.plan import PlannedRun, plan_runs
from gpulake.tasks.launch.provenance import git_commit
from gpulake.tasks.prometheus.client import Client
from gpulake.tasks.prometheus.plan import plan_queries
from gpulake.tasks.results.of_run import ResultFiles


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
        launcher_of(one).check(config, name)
        for url in (*one.scrape.values(), (one.server and one.server.ready) or ""):
            expand_variables(url)
        if one.profiles:
            Client(config.need_prometheus())
        for planned in plans[name]:
            if planned.repeat_index == 0:
                plan_queries(config, one.profiles, {**planned.params, **dict.fromkeys(RUN_VALUES, 0)})
    return plans


class Batch:
    def __init__(
        self, config: Config, name: str, tags: Mapping[str, str], landing: Landing, purpose: Purpose = "regular"
    ) -> None:
        self._config, self._name, self._benchmark = config, name, config.benchmark(name)
        self._tags, self._landing = {**self._benchmark.tags, **tags}, landing
        self._purpose: Purpose = purpose
        self._id = run_id(now(), secrets.token_hex(4))

    def run_all(self, planned_runs: Sequence[PlannedRun], cancelled: Cancellation, advance: Callable[[], None]) -> None:
        kind, pool = launcher_of(self._benchmark), self._benchmark.pool
        limit = f"gpulake-pool-{pool}" if pool else kind.limit_name(self._config)
        with holding_slot(limit, lambda: bool(cancelled)), ExitStack() as stack:
            launcher = kind(self._config, self._name, cancelled, stack)
            adopted = [self._make(launcher, self._new_run(fields)) for fields in launcher.unfinished()]
            for planned in planned_runs:
                if cancelled:
                    break
                run = self._new_run({"params": dict(planned.params), "repeat_index": planned.repeat_index})
                run.resources = planned.size and planned.size.model_copy(deep=True)
                if not any(_stands_in(earlier, run) for earlier in adopted):
                    self._make(launcher, run)
                advance()

    def _make(self, launcher: Launcher, run: Run) -> Run:
        """Make one run, however it ends, and land it."""
        benchmark = self._benchmark
        log.info(f"Running {self._name} {describe_parameters(run.params, run.repeat_index)}".strip())
        with self._landing.spool.new("run", self._name) as entry:
            entry.reserve()
            (entry.folder / OUTPUT_FOLDER).mkdir()
            values = run_values(run, entry)
            if target := benchmark.target and benchmark.target.filled(values):
                run.subject, run.selection = "target", target.by_name()
            result_files = ResultFiles(benchmark, values, entry.attachments)
            try:
                with launcher.launched(run, entry, values):
                    entry.free_reserve()
                    if run.lifetime.seconds:
                        result_files.read_results(run)
                    entry.save(RECORD, run)
            except (LaunchError, CancelledError) as error:
                run.fail(str(error), "cancelled" if isinstance(error, CancelledError) else "failed")
                run.ended_at, run.sources = run.started_at, []
                entry.save(RECORD, run)
            queries = plan_queries(self._config, benchmark.profiles if run.lifetime.seconds else [], values)
            seal_run(entry, run, self._config, queries, target, lambda: bool(launcher.cancelled))
            launcher.after_sealing(entry)
            self._landing.land_run(entry)
        return run

    def _new_run(self, fields: Mapping[str, Any]) -> Run:
        benchmark = self._benchmark
        unasked = Health(source="prometheus", query="all", status="failed", detail="gpulake was stopped before asking.")
        usual = Run(
            run_id=run_id(now(), secrets.token_hex(4)),
            benchmark=self._name,
            batch_id=self._id,
            cluster=self._config.cluster,
            started_at=now(),
            tags=self._tags,
            purpose=self._purpose,
            git_commit=git_commit(benchmark.folder),
            flow_run_id=flow_run_id(),
            gpus=benchmark.gpus,
            interval=benchmark.interval,
            required=benchmark.require,
            sources=[unasked] if benchmark.profiles else [],
            metrics=self._config.metrics,
        )
        return Run.model_validate(dict(usual) | dict(fields))


def _stands_in(adopted: Run, planned: Run) -> bool:
    """Whether a run that was reattached to is the very one that is asked for now, rather than last night's."""
    alike = {"params", "repeat_index", "tags", "purpose", "git_commit"}
    is_recent = bool(adopted.lifetime.seconds) and adopted.lifetime.end > now() - HOUR
    return is_recent and adopted.model_dump(include=alike) == planned.model_dump(include=alike)
