"""The `benchmark` flow: run benchmarks one at a time, and land each run."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Annotated, Literal

from pydantic import Field

from gpulake.base.errors import CancelledError, GpulakeError, UsageError
from gpulake.base.quantities import counted
from gpulake.flows.runtime.configuration import current_config, deployed_benchmarks
from gpulake.flows.runtime.decorator import flow
from gpulake.flows.runtime.forms import BenchmarkName, Overrides
from gpulake.flows.steps.announce import raise_alert, show_batch, show_summary
from gpulake.flows.steps.batch import Batch, plan_batches, run_batch
from gpulake.flows.steps.conclude import backlog_of, conclude, failures_of, log_ends_of
from gpulake.flows.steps.land_run import LandedRun, check_store
from gpulake.flows.steps.recover import land_leftovers
from gpulake.flows.steps.searching import run_search
from gpulake.flows.steps.tally import RunTally
from gpulake.schemas.records.commits import RunDetails
from gpulake.tasks.engine.artifacts import name_flow_run, set_final_message
from gpulake.tasks.engine.flow import Outcome
from gpulake.tasks.lake.store import Store, open_store
from gpulake.tasks.launch.cancel import Cancellation, catching_signals
from gpulake.tasks.launch.plan import FixedPlan, PlannedRun, describe_values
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
    unstarted = []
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
            show_batch(config.benchmark(name), own, tally.most_of(name) == 1, tally.is_searched(name))
            runs += own

    if cancelled:
        backlog = backlog_of(runs)
    else:
        last_outage = runs[-1].outage if runs else None
        backlog = land_leftovers(config, outage=last_outage)
    trouble = conclude(config, [*failures_of(runs), *unstarted], backlog, cancelled.by, log_ends_of(runs))
    if trouble and unstarted:
        raise trouble
    set_final_message(f"Landed {counted(len(runs), 'run')} of {', '.join(plans)}.")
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
