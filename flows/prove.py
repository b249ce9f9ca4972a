"""The `prove` flow: run a benchmark at its advised size."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from gpulake.base.errors import CancelledError, UsageError
from gpulake.base.times import now
from gpulake.flows.runtime.configuration import current_config
from gpulake.flows.runtime.decorator import BenchmarkName, flow
from gpulake.flows.steps.batch import Batch, plan_batches
from gpulake.flows.steps.land_run import Landing
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.recommendation import PolicyName
from gpulake.schemas.records.run import stored_params
from gpulake.tasks.advise.sizing import size_benchmarks
from gpulake.tasks.advise.sizing.proof import size_to_try
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.launch.cancel import catching_signals
from gpulake.tasks.launch.plan import PlannedRun
from gpulake.tasks.report.terminal.progress import progress

_REPEATS = 3


@flow("prove")
def prove(benchmarks: Sequence[BenchmarkName], policy: PolicyName | None = None) -> None:
    """Run each configuration three times at its advised size. Advice then says whether that held.

    Args:
        benchmarks: The benchmarks to try.
        policy: In place of `advise.policy`.
    """
    config = current_config()
    plans = plan_batches(config, benchmarks, {}, 1)
    advice = list(size_benchmarks(Snapshot(config), config.advise, policy or config.advise.policy, now(), {}))
    trials = {name: list(_trials(config, name, planned, advice)) for name, planned in plans.items()}
    landing = Landing(config, shows_summaries=False, expects_failures=True)
    with catching_signals() as cancelled, progress("Proving", _REPEATS * sum(map(len, trials.values()))) as advance:
        for name, once in trials.items():
            planned = [PlannedRun(one.params, index, one.size) for index in range(_REPEATS) for one in once]
            if not cancelled:
                Batch(config, name, {}, landing, "proof").run_all(planned, cancelled, advance)
    landing.conclude(CancelledError(f"Cancelled by {cancelled.by}.") if cancelled else None)


def _trials(
    config: Config, name: str, planned: Sequence[PlannedRun], advice: Sequence[dict[str, Any]]
) -> Iterator[PlannedRun]:
    if config.benchmark(name).target:
        raise UsageError(f'"{name}" measures a `target`, and gpulake resizes nothing that it did not launch.')
    by_params = defaultdict(list)
    for row in advice:
        if row["benchmark"] == name and row["is_preferred"] and row["status"] == "ok":
            by_params[row["params"]].append(row)
    if not (advised := [one for one in planned if stored_params(one.params) in by_params]):
        raise UsageError(
            f'There is no advice for "{name}" to prove. Run it first; a Job also needs the `cadvisor` profile.'
        )
    for one in advised:
        rows = by_params[stored_params(one.params)]
        yield PlannedRun(
            one.params, 0, size_to_try(row for row in rows if json.loads(row["evidence"])["role"] == "main")
        )
