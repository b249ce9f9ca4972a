"""The `record` flow: land a run that something else launched."""

import hashlib
from collections.abc import Mapping, Sequence

from gpulake.base.errors import GpulakeError, UsageError
from gpulake.base.times import Window, from_datetime, now
from gpulake.flows.runtime.configuration import current_config
from gpulake.flows.runtime.decorator import ProfileName, flow
from gpulake.flows.steps.land_run import Landing
from gpulake.flows.steps.seal_run import seal_run
from gpulake.schemas.config.settings import Config
from gpulake.schemas.fields import Name, Time, Value
from gpulake.schemas.records.run import Run, run_id
from gpulake.tasks.engine import flow_run_id
from gpulake.tasks.prometheus.plan import plan_queries


@flow("record")
def record(
    name: Name,
    start: Time,
    end: Time,
    profiles: Sequence[ProfileName] = (),
    parameters: Mapping[str, Value] = {},
    tags: Mapping[str, str] = {},
) -> None:
    """Land Prometheus's telemetry for a past window as a run. The same name and window land once.

    Args:
        name: The benchmark to file it under. A configured one lends its target, profiles and parameters.
        start: When it started.
        end: When it ended.
        profiles: What to ask Prometheus. By default the benchmark's, else those of `collect`, else `node`.
        parameters: Stored with the run, and offered to its queries.
        tags: Stored with the run.
    """
    config = current_config()
    config.need_prometheus()
    window = Window(from_datetime(start), from_datetime(end))
    if window.end <= window.start:
        raise UsageError(f"The window from {window} ends before it starts. Swap --start and --end.")
    if window.end > now() + 5000:
        raise UsageError(f"The window from {window} is not over yet. Record it once it is.")
    digest = hashlib.sha256(f"{name}\0{window.start}\0{window.end}".encode()).hexdigest()
    run = past_run(config, name, window, digest)
    run.params |= dict(parameters)
    run.tags |= dict(tags)
    configured = config.benchmarks.get(name)
    landing = Landing(config)
    if run.unit in landing.landed_runs(run.unit.rpartition("/")[0]):
        print(f"Run {run.run_id} of {name} is in the lake already.")
        return
    land_past_run(
        config,
        landing,
        run,
        profiles or (configured and configured.profiles) or config.collect.profiles or ["node"],
    )
    landing.land_leftovers()
    landing.conclude()


def past_run(config: Config, name: str, window: Window, digest: str) -> Run:
    """A run that gpulake did not launch, and so knows nothing of this machine."""
    configured = config.benchmarks.get(name)
    identity = run_id(window.start, digest[:16])
    return Run(
        run_id=identity,
        batch_id=identity,
        benchmark=name,
        cluster=config.cluster,
        started_at=window.start,
        ended_at=window.end,
        window_from="given",
        status="succeeded",
        params=configured.params if configured else {},
        tags=configured.tags if configured else {},
        flow_run_id=flow_run_id(),
        gpus=configured.gpus if configured else None,
        metrics=config.metrics,
    )


def land_past_run(config: Config, landing: Landing, run: Run, profiles: Sequence[str]) -> None:
    configured = config.benchmarks.get(run.benchmark)
    values = {**run.params, "run_id": run.run_id, "repeat_index": 0}
    queries = plan_queries(config, profiles, values)
    target = configured.target.filled(values) if configured and configured.target else None
    if target:
        run.subject, run.selection = "target", target.by_name()
    with landing.spool.new("run", run.benchmark) as entry:
        seal_run(entry, run, config, queries, target)
        # Its id is fixed, so landing it now would shut out a later, better try.
        asked = [health for health in run.sources if health.source == "prometheus"]
        failed = [health for health in asked if health.status == "failed"]
        if failed and not any(health.row_count for health in asked):
            entry.discard()
            raise GpulakeError(f"{failed[0].detail} Nothing was landed, so the same command can be tried again.")
        landing.land_run(entry)
