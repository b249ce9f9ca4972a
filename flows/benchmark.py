"""The `benchmark` flow: run benchmarks one at a time, and land each run."""

from typing import Annotated

from pydantic import Field

from gpulake.flows.batch import Batch, plan_batches
from gpulake.flows.landing import Landing
from gpulake.schemas.config_file import current_config
from gpulake.schemas.errors import CancelledError
from gpulake.schemas.fields import Value
from gpulake.tasks.engine import flow
from gpulake.tasks.launch.cancel import catching_signals
from gpulake.tasks.launch.lock import machine_lock
from gpulake.tasks.report.progress import progress


@flow("benchmark")
def benchmark(
    benchmarks: list[str] | None = None,
    parameters: dict[str, Value] | None = None,
    tags: dict[str, str] | None = None,
    repeats: Annotated[int, Field(ge=1)] | None = None,
) -> None:
    """Run configured benchmarks, and land each run with its telemetry.

    Args:
        benchmarks: The benchmarks to run. By default, all of them.
        parameters: Values in place of those in a benchmark's `params` or `matrix`.
        tags: Stored with each run.
        repeats: In place of the configured number of repeats.
    """
    config = current_config()
    plans = plan_batches(config, benchmarks or list(config.benchmarks), parameters or {}, repeats)
    landing = Landing(config)
    landing.check_store()
    with (
        catching_signals() as cancelled,
        machine_lock(", ".join(plans), cancelled) as lock,
        progress("Running", sum(map(len, plans.values()))) as advance,
    ):
        for name, planned_runs in plans.items():
            with Batch(config, name, tags or {}, lock, cancelled) as batch:
                for planned in planned_runs:
                    if cancelled:
                        break
                    with landing.spool.new("run", name) as entry:
                        batch.execute(planned, entry)
                        landing.land_run(entry)
                    advance()
    if not cancelled:
        landing.land_leftovers()
    landing.conclude(CancelledError(f"Cancelled by {cancelled.signal_name}.") if cancelled else None)
