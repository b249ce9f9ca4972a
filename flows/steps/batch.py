"""One benchmark's runs: planning them, and making them one after another."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from secrets import token_hex

from gpulake.base.errors import UsageError, suggest
from gpulake.base.logging import log
from gpulake.base.secrets.redaction import PLACEHOLDER, Secrets
from gpulake.base.times import HOUR, now
from gpulake.flows.launchers import launcher_of
from gpulake.flows.steps.land_run import LandedRun
from gpulake.flows.steps.make_run import make_run
from gpulake.schemas.config.benchmark import Benchmark
from gpulake.schemas.config.checks import trial_values
from gpulake.schemas.config.secrets import known_secrets, secrets_of_run
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.commits import RunDetails
from gpulake.schemas.records.purpose import Purpose
from gpulake.schemas.records.run import Run, run_id
from gpulake.schemas.records.steps import Checkout, RunRequest
from gpulake.schemas.templates import expand_variables
from gpulake.tasks.engine import flow_run_id
from gpulake.tasks.engine.limits import holding_slot
from gpulake.tasks.lake.store import Store
from gpulake.tasks.launch.cancel import Cancellation
from gpulake.tasks.launch.git import checkout_of, commits_with
from gpulake.tasks.launch.plan import Overriding, PlannedRun, RunPlan, plan_runs
from gpulake.tasks.prometheus.client import Client
from gpulake.tasks.prometheus.promql import plan_queries


def plan_batches(
    config: Config, names: Sequence[str], overrides: Overriding, repeats: int | None
) -> dict[str, list[PlannedRun]]:
    """Every run that is to come. Whatever is wrong with the request is found here, before anything starts."""
    if not names:
        raise UsageError(
            "No benchmarks are configured. Write gpulake.yaml with `gpulake init`, or give a command: "
            "gpulake run --name NAME -- COMMAND"
        )
    benchmarks = {name: config.benchmark(name) for name in names}
    known = {key for benchmark in benchmarks.values() for key in benchmark.parameter_names}
    for key in overrides:
        if key not in known:
            raise UsageError(_no_such_parameter(config, names, key, known))
    plans = {
        name: plan_runs(name, benchmark, _with_secrets(config, benchmark, overrides), repeats)
        for name, benchmark in benchmarks.items()
    }
    for name, planned_runs in plans.items():
        _check(config, name, planned_runs)
    return plans


def _with_secrets(config: Config, benchmark: Benchmark, overrides: Overriding) -> Overriding:
    """A value that comes from the lake, as a rerun's does, stands for the configured one that lands as it."""
    restored = dict(overrides)
    for key, given in overrides.items():
        if key in benchmark.parameter_names and isinstance(given, str) and PLACEHOLDER.search(given):
            secrets = known_secrets(config)
            configured = benchmark.matrix.get(key) or [benchmark.params.get(key, "")]
            by_stored = {secrets.redact_settings({key: value})[key]: value for value in configured}
            if given not in by_stored:
                raise UsageError(f'The parameter "{key}" held a secret that is not configured. Give its real value.')
            restored[key] = by_stored[given]
    return restored


def _no_such_parameter(config: Config, chosen: Sequence[str], key: str, known: set[str]) -> str:
    missing = f'There is no parameter "{key}" in the params or matrix of {", ".join(chosen)}.'
    owners = [name for name, benchmark in config.benchmarks.items() if key in benchmark.parameter_names]
    if owners:
        return f"{missing} It belongs to {', '.join(owners)}: choose that, or leave the parameter out."
    return f"{missing} {suggest(key, known)}"


def _check(config: Config, name: str, planned_runs: Sequence[PlannedRun]) -> None:
    """Each of these calls is made for the error that it can raise."""
    benchmark = config.benchmark(name)
    launcher_of(benchmark).check(config, name)
    for url in benchmark.scrape.values():
        expand_variables(url)
    if benchmark.server and benchmark.server.ready:
        expand_variables(benchmark.server.ready)
    if benchmark.profiles:
        Client(config.need_prometheus())
    for planned in planned_runs:
        if planned.repeat_index == 0:
            plan_queries(config, benchmark.profiles, trial_values(planned.first_params(benchmark)))


@dataclass(frozen=True)
class Batch:
    config: Config
    benchmark: str
    tags: Mapping[str, str]
    purpose: Purpose
    batch_id: str = field(default_factory=lambda: _new_id())
    checkout: Checkout | None = None
    """By default, what git says of the benchmark's folder when each run starts."""

    def secrets_of(self, planned: PlannedRun) -> Secrets:
        return secrets_of_run(self.config, self.benchmark, planned.params, self.tags)

    def request(self, planned: PlannedRun) -> RunRequest:
        benchmark, secrets = self.config.benchmark(self.benchmark), self.secrets_of(planned)
        tags = secrets.redact_settings({**benchmark.tags, **self.tags})
        checkout = self.checkout or checkout_of(benchmark.folder)
        return RunRequest(
            run_id=_new_id(),
            benchmark=self.benchmark,
            batch_id=self.batch_id,
            cluster=self.config.cluster,
            params=secrets.redact_settings(planned.params),
            tags=tags,
            repeat_index=planned.repeat_index,
            purpose=self.purpose,
            git_commit=checkout.commit,
            git_branch=tags.get("branch") or checkout.branch,
            pull_request=checkout.pull_request,
            accepted=[
                entry.digest
                for entry in self.config.acceptances(self.benchmark)
                if not entry.since and (not entry.commit or commits_with(benchmark.folder, entry.commit))
            ],
            prices=self.config.advise.prices.at(self.config.cluster, now()),
            keep_output_bytes=benchmark.keep_output,
            flow_run_id=flow_run_id(),
            gpus=benchmark.gpus,
            interval=benchmark.interval,
            required=benchmark.require,
            metrics=self.config.metrics,
        )


def run_batch(
    batch: Batch,
    plan: RunPlan,
    store: Store,
    cancelled: Cancellation,
    count_run: Callable[[], str] = lambda: "",
) -> Iterator[LandedRun]:
    """First the runs that an earlier gpulake left unfinished, and then the plan's. `count_run` says how far along
    each of those is."""
    if cancelled:
        return
    config = batch.config
    benchmark = config.benchmark(batch.benchmark)
    launcher_class = launcher_of(benchmark)
    limit = f"gpulake-pool-{benchmark.pool}" if benchmark.pool else launcher_class.limit_name(config, batch.benchmark)
    with holding_slot(limit, lambda: bool(cancelled)), ExitStack() as stack:
        launcher = launcher_class(config, batch.benchmark, cancelled, stack)
        adopted = []
        for request in launcher.unfinished(usual=batch.request(PlannedRun({}, 0))):
            log.info(f"Running {request.title}")
            as_it_was = PlannedRun(request.params, request.repeat_index)
            runs = make_run(config, store, launcher, request, as_it_was, batch.secrets_of(as_it_was))
            adopted.append((request, runs[0]))
            yield from runs

        made: list[RunDetails] = []
        while not cancelled:
            planned = plan.next_run(made)
            if planned is None:
                return
            request = batch.request(planned)
            landed = next((earlier for asked, earlier in adopted if _stands_in(asked, earlier.run, request)), None)
            place = count_run()
            if landed is None:
                log.info(f"Running {request.title} {place}".strip())
                runs = make_run(config, store, launcher, request, planned, batch.secrets_of(planned))
                yield from runs
                landed = runs[0]
            made.append(landed.details)


def _stands_in(adopted_request: RunRequest, adopted: Run, request: RunRequest) -> bool:
    """Whether a run that was reattached to is the very one that is asked for now, rather than last night's."""

    def essence(run: RunRequest) -> tuple[object, ...]:
        return run.params, run.repeat_index, run.tags, run.purpose, run.git_commit

    is_recent = adopted.has_run and (adopted.whole_launch or adopted.lifetime).end > now() - HOUR
    return is_recent and essence(adopted_request) == essence(request)


def _new_id() -> str:
    return run_id(now(), token_hex(4))
