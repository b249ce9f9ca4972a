"""The `prove` flow: run a benchmark at its advised size."""

from collections.abc import Sequence
from dataclasses import replace

from gpulake.base.errors import UsageError
from gpulake.base.groups import grouped
from gpulake.base.times import now
from gpulake.flows.runtime.configuration import current_config
from gpulake.flows.runtime.decorator import BenchmarkName, flow
from gpulake.flows.steps.batch import Batch, plan_batches, run_batch
from gpulake.flows.steps.conclude import backlog_of, conclude
from gpulake.flows.steps.land_run import LandedRun
from gpulake.schemas.choices import PolicyName
from gpulake.schemas.config.secrets import known_secrets
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.commits import RunDetails
from gpulake.schemas.records.recommendation import Recommendation
from gpulake.schemas.records.run import stored_params
from gpulake.schemas.resources import GpuNode
from gpulake.tasks.advise.capacity.gpu_nodes import read_gpu_nodes
from gpulake.tasks.advise.sizing import size_benchmarks
from gpulake.tasks.advise.sizing.proof import size_on_cluster, size_to_try
from gpulake.tasks.engine.artifacts import name_flow_run
from gpulake.tasks.engine.flow import Outcome
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.launch.cancel import catching_signals
from gpulake.tasks.launch.git import pull_request
from gpulake.tasks.launch.plan import FixedPlan, PlannedRun
from gpulake.tasks.report.terminal.progress import progress

_REPEATS = 3


@flow("prove")
def prove(benchmarks: Sequence[BenchmarkName], policy: PolicyName | None = None) -> Outcome[list[RunDetails]]:
    """Run each configuration three times at its advised size. Advice then says whether that held.

    Args:
        benchmarks: The benchmarks to try.
        policy: In place of `advise.policy`.
    """
    config = current_config()
    plans = plan_batches(config, benchmarks, {}, 1)
    name_flow_run(f"prove {', '.join(plans)}")
    snapshot = Snapshot(config)
    advice = list(size_benchmarks(snapshot, config.advise, policy or config.advise.policy, now(), {}, pull_request()))
    nodes = read_gpu_nodes(snapshot, now()).get(config.cluster, ())
    trials = {name: _trials(config, name, planned_runs, advice, nodes) for name, planned_runs in plans.items()}

    runs: list[LandedRun] = []
    with catching_signals() as cancelled, progress("Proving", sum(map(len, trials.values()))) as advance:
        for name, planned_runs in trials.items():
            for landed in run_batch(
                Batch(config, name, {}, "proof"), FixedPlan(planned_runs), snapshot.store, cancelled
            ):
                runs.append(landed)
                advance()
    conclude(config, [], backlog_of(runs), cancelled.by)  # A proof that fails is a finding, and no failure.
    return Outcome([landed.details for landed in runs])


def _trials(
    config: Config,
    name: str,
    planned_runs: Sequence[PlannedRun],
    advice: Sequence[Recommendation],
    nodes: Sequence[GpuNode],
) -> list[PlannedRun]:
    if config.benchmark(name).target:
        raise UsageError(f'"{name}" measures a `target`, and gpulake resizes nothing that it did not launch.')
    usable = (row for row in advice if row.benchmark == name and row.is_preferred and row.status == "ok")
    by_params = grouped(usable, lambda row: row.params)
    sized, secrets = [], known_secrets(config)
    for planned in planned_runs:
        if rows := by_params[stored_params(secrets.redact_settings(planned.params))]:
            of_main = [row for row in rows if row.evidence.role == "main"]
            size = size_on_cluster(of_main, nodes) if config.benchmark(name).kubernetes else size_to_try(of_main)
            sized.append(replace(planned, size=size))
    if not sized:
        raise UsageError(
            f'There is no advice for "{name}" to prove. Run it first; a Job also needs the `cadvisor` profile. '
            "The points of a tool's own sweep cannot be proven: make them a `matrix`."
        )
    return [replace(planned, repeat_index=index) for index in range(_REPEATS) for planned in sized]
