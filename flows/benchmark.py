"""The `benchmark` flow: run benchmarks one at a time, and land each run."""

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Annotated, Literal

from pydantic import Field

from gpulake.base.errors import CancelledError, GpulakeError, UsageError
from gpulake.base.text import counted
from gpulake.flows.runtime.configuration import current_config, deployed_benchmarks
from gpulake.flows.runtime.decorator import BenchmarkName, Overrides, flow
from gpulake.flows.steps.batch import Batch, plan_batches, run_batch
from gpulake.flows.steps.conclude import (
    backlog_of,
    conclude,
    failures_of,
    log_ends_of,
    raise_alert,
    show_batch,
    show_summary,
)
from gpulake.flows.steps.land_run import LandedRun, check_store
from gpulake.flows.steps.recover import land_leftovers
from gpulake.flows.steps.searching import most_probes, run_search
from gpulake.schemas.config.checks import RUN_VALUES
from gpulake.schemas.config.secrets import secrets_of_run
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.commits import RunDetails
from gpulake.schemas.templates import describe_parameters, fill
from gpulake.tasks.engine.artifacts import name_flow_run, set_final_message
from gpulake.tasks.engine.flow import Outcome
from gpulake.tasks.lake.store import Store, open_store
from gpulake.tasks.launch.cancel import Cancellation, catching_signals
from gpulake.tasks.launch.plan import FixedPlan, PlannedRun, describe_values
from gpulake.tasks.launch.slurm.job import own_options
from gpulake.tasks.report.terminal.progress import progress


@flow("benchmark")
def benchmark(
    benchmarks: Sequence[BenchmarkName] = (),
    parameters: Overrides = {},  # noqa: B006
    tags: Mapping[str, str] = {},
    repeats: Annotated[int, Field(ge=1)] | None = None,
    purpose: Literal["regular", "confirmation"] = "regular",
) -> Outcome[list[RunDetails]]:
    """Run configured benchmarks, and land each run with its telemetry. One that has a `search` is searched.

    Args:
        benchmarks: The benchmarks to run. If none is chosen, all of them run.
        parameters: Values in place of those in a benchmark's `params`, `matrix` or `search`. Several, such as
            `1, 4`, make a run each.
        tags: Stored with each run.
        repeats: In place of the configured number of repeats.
        purpose: A confirmation checks a suspected regression, and never enters a baseline.
    """
    config = current_config()
    plans = plan_batches(config, benchmarks or deployed_benchmarks(config), parameters, repeats)
    settings = " ".join(f"{name}={describe_values(values)}" for name, values in sorted(parameters.items()))
    name_flow_run(f"benchmark {', '.join(plans)} {settings}")
    store = open_store(config.lake)
    check_store(store)

    runs: list[LandedRun] = []
    unstarted, answers = [], []
    tally = RunTally(config, plans)
    with catching_signals() as cancelled, progress("Running", tally.most) as advance:
        for name, planned_runs in plans.items():
            batch, own = Batch(config, name, tags, purpose), []
            try:
                for landed in _run(batch, planned_runs, store, cancelled, tally.count):
                    own.append(landed)
                    show_summary(landed, is_alone=tally.most_of(name) == 1 and not landed.run.launch_id)
                    raise_alert(landed.run)
                    if landed.run.is_first_of_launch and landed.run.has_run:
                        advance()
            except (UsageError, CancelledError):
                raise
            except GpulakeError as error:  # An unreachable cluster must not keep other benchmarks from running.
                unstarted.append(str(error))
            answers.append(show_batch(config.benchmark(name), own, tally.most_of(name) == 1, tally.is_searched(name)))
            runs += own

    if cancelled:
        backlog = backlog_of(runs)
    else:
        last_outage = runs[-1].outage if runs else None
        backlog = land_leftovers(config, outage=last_outage)
    trouble = conclude(config, [*failures_of(runs), *unstarted], backlog, cancelled.by, log_ends_of(runs))
    if trouble and unstarted:
        raise trouble
    set_final_message(" ".join(answers))
    return Outcome([landed.details for landed in runs], trouble)


def _run(
    batch: Batch,
    planned_runs: Sequence[PlannedRun],
    store: Store,
    cancelled: Cancellation,
    count_run: Callable[[], str],
) -> Iterator[LandedRun]:
    if planned_runs[0].is_search_of(batch.config.benchmark(batch.benchmark)):
        return run_search(batch, [planned.params for planned in planned_runs], store, cancelled, count_run)
    return run_batch(batch, FixedPlan(planned_runs), store, cancelled, count_run)


class RunTally:
    def __init__(self, config: Config, plans: Mapping[str, Sequence[PlannedRun]]) -> None:
        self._config, self._plans = config, plans
        self._started = 0
        self.most = sum(map(self.most_of, plans))
        self._at_most = "at most " if any(map(self.is_searched, plans)) else ""

    def most_of(self, name: str) -> int:
        runs_a_point = most_probes(self._config.benchmark(name)) if self.is_searched(name) else 1
        return len(self._plans[name]) * runs_a_point

    def count(self) -> str:
        """Words for the run that starts now."""
        self._started += 1
        return f"({self._started} of {self._at_most}{self.most})" if self.most > 1 else ""

    def preview(self) -> Iterator[str]:
        """Each configuration with its commands, for a dry run."""
        for name, planned_runs in self._plans.items():
            for planned in planned_runs:
                if planned.repeat_index == 0:
                    repeats = sum(other.params == planned.params for other in planned_runs)
                    yield from self._describe(name, planned, repeats)
        yield f"That would be {self._at_most}{counted(self.most, 'run')}. Nothing was started."

    def is_searched(self, name: str) -> bool:
        return self._plans[name][0].is_search_of(self._config.benchmark(name))

    def _describe(self, name: str, planned: PlannedRun, repeats: int) -> Iterator[str]:
        benchmark = self._config.benchmark(name)
        how_often = counted(repeats, "run")
        if self.is_searched(name):
            ((searched, span),) = benchmark.search.items()
            how_often = f"a search of {searched} from {span.lowest:g} to {span.highest:g}"
        secrets = secrets_of_run(self._config, name, planned.params, {})
        yield f"{f'{name} {describe_parameters(secrets.redact_settings(planned.params))}'.strip()}: {how_often}"

        unknown = {key: f"{{{{ {key} }}}}" for key in (*RUN_VALUES, *benchmark.search)}
        values = {**unknown, **planned.params}
        commands = {"server": benchmark.server.command if benchmark.server else None, "command": benchmark.command}
        for role, command in commands.items():
            if command:
                yield f"  {role}: {shlex.join(secrets.redact(fill(word, values)) for word in command)}"
        if benchmark.slurm:
            yield f"  sbatch: {secrets.redact(shlex.join(own_options(benchmark.slurm, values)))}"
        if job := benchmark.kubernetes:
            resources = {fill(key, values): fill(amount, values) for key, amount in job.resources.items()}
            yield f"  job: {fill(job.image, values) if job.image else job.manifest} {describe_parameters(resources)}"
