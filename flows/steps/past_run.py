"""Runs that gpulake did not launch, and so knows nothing of the machine of."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from gpulake.base.errors import GpulakeError
from gpulake.base.times import Window
from gpulake.flows.steps.land_run import Asking, LandedRun, land_run, seal
from gpulake.schemas.config.secrets import secrets_of_run
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.run import Run, run_id
from gpulake.schemas.templates import Parameters
from gpulake.tasks.engine import flow_run_id, working_on
from gpulake.tasks.lake.evidence import save_tool_rows
from gpulake.tasks.lake.redaction import redact_run
from gpulake.tasks.lake.spool import Spool
from gpulake.tasks.lake.store import Store
from gpulake.tasks.launch.git import pull_request
from gpulake.tasks.prometheus.promql import plan_queries


def past_run(
    config: Config, name: str, window: Window, digest: str, params: Parameters, tags: Mapping[str, str]
) -> Run:
    """Its id is fixed by its start and the digest. A configured benchmark of that name supplies its settings."""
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
        is_oom_killed=False,
        params={**configured.params, **params} if configured else params,
        tags={**configured.tags, **tags} if configured else tags,
        git_branch=tags.get("branch"),
        pull_request=pull_request(),
        accepted=[entry.digest for entry in config.acceptances(name) if not (entry.since or entry.commit)],
        prices=config.advise.prices.at(config.cluster, window.start),
        flow_run_id=flow_run_id(),
        gpus=configured.gpus if configured else None,
        metrics=config.metrics,
    )


def land_past_run(
    config: Config, store: Store, run: Run, profiles: Sequence[str], tool_rows: Sequence[object] = ()
) -> LandedRun:
    configured = config.benchmarks.get(run.benchmark)
    values = {**run.params, "run_id": run.run_id, "repeat_index": 0}
    queries = plan_queries(config, profiles, values)
    target = configured.target.filled(values) if configured and configured.target else None
    if target:
        run = replace(run, subject="target", selection=target.by_name())
    secrets = secrets_of_run(config, run.benchmark, run.params, run.tags)
    run = redact_run(run, secrets)
    with working_on(run.title), Spool(config).new("run", run.benchmark) as entry:
        entry.remember_secrets(secrets)
        save_tool_rows(entry, run, tool_rows)
        sealed = seal(entry, run, config, Asking(queries, target))
        # Its id is fixed, so landing it with nothing from Prometheus would shut out a later, better try.
        asked = [health for health in sealed.sources if health.source == "prometheus"]
        failed = [health for health in asked if health.status == "failed"]
        if failed and not any(health.row_count for health in asked):
            entry.discard()
            raise GpulakeError(f"{failed[0].detail} Nothing was landed, so the same command can be tried again.")
        return land_run(store, entry, sealed, config)
