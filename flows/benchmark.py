"""The `benchmark` flow: run benchmarks one at a time, and land each run."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

from pydantic import Field

from gpulake.base.errors import CancelledError
from gpulake.flows.runtime.configuration import current_config
from gpulake.flows.runtime.decorator import BenchmarkName, Overrides, flow
from gpulake.flows.steps.batch import Batch, plan_batches
from gpulake.flows.steps.land_run import Landing
from gpulake.tasks.launch.cancel import catching_signals
from gpulake.tasks.report.terminal.progress import progress


@flow("benchmark")
def benchmark(
    benchmarks: Sequence[BenchmarkName] = (),
    parameters: Overrides = {},  # noqa: B006
    tags: Mapping[str, str] = {},
    repeats: Annotated[int, Field(ge=1)] | None = None,
    purpose: Literal["regular", "confirmation"] = "regular",
) -> None:
    """Run configured benchmarks, and land each run with its telemetry.

    Args:
        benchmarks: The benchmarks to run. By default, all of them.
        parameters: Values in place of those in a benchmark's `params` or `matrix`.
        tags: Stored with each run.
        repeats: In place of the configured number of repeats.
        purpose: A confirmation checks a suspected regression, and never enters a baseline.
    """
    config = current_config()
    plans = plan_batches(config, benchmarks or list(config.benchmarks), parameters, repeats)
    landing = Landing(config)
    landing.check_store()
    with catching_signals() as cancelled, progress("Running", sum(map(len, plans.values()))) as advance:
        for name, planned_runs in plans.items():
            if not cancelled:
                with landing.noting_failure():
                    Batch(config, name, tags, landing, purpose).run_all(planned_runs, cancelled, advance)
    if not cancelled:
        landing.land_leftovers()
    landing.conclude(CancelledError(f"Cancelled by {cancelled.by}.") if cancelled else None)
