"""Putting the flows on Prefect's work pools, with their configuration."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from uuid import UUID

from gpulake.base.errors import UnsetVariableError, UsageError
from gpulake.base.logging import log
from gpulake.flows.launchers import launcher_of
from gpulake.flows.runtime.configuration import CONFIG_BLOCK, OWN_POOL, load_with_secrets, using
from gpulake.flows.runtime.pools import deployment_name
from gpulake.schemas.config.file import ConfigSource
from gpulake.schemas.config.settings import Config
from gpulake.tasks.engine import deployments
from gpulake.tasks.engine.api import save_secret
from gpulake.tasks.engine.deployments import Deployment
from gpulake.tasks.engine.flow import Flow

AnyFlow = Flow[..., Any]


def deploy(
    flows: Sequence[AnyFlow], source: ConfigSource, home: str, image: str | None, *, skips_missing_pools: bool = False
) -> dict[str, UUID]:
    """The deployments' ids, by FLOW/NAME. `home` takes all but the benchmarks that name a pool of their own."""
    config = load_for_deploying(source)
    kinds = {pool: deployments.pool_type(pool) for pool in (home, *_pools(config))}
    for pool, kind in kinds.items():
        if problem := _why_not(config, pool, kind, image):
            if pool == home or not skips_missing_pools:
                raise UsageError(problem)
            log.warning(f"{problem} Until then, its benchmarks fail at night.")
            kinds[pool] = None
    env = save_configuration(source, config)
    made = {}
    for flow, own_pool, offered in _plan(flows, config):
        if kind := kinds[own_pool or home]:
            own_env = env | {OWN_POOL: own_pool or "-"} if flow.name == "benchmark" else env
            deployment = Deployment(
                flow,
                entrypoint=f"gpulake.flows.deployed.{flow.name}",
                name=deployment_name(config, own_pool),
                pool=own_pool or home,
                tag=f"gpulake:{config.prefect.name}",
                job_variables={"env": own_env} | ({"image": image} if kind != "process" else {}),
                cron=config.nightly.cron if flow.name == "nightly" else None,
                timezone=config.nightly.timezone,
            )
            with using(offered):
                made[f"{flow.name}/{deployment.name}"] = deployments.apply(deployment)
    deployments.delete_others(f"gpulake:{config.prefect.name}", made.values())
    return made


def _plan(flows: Sequence[AnyFlow], config: Config) -> Iterator[tuple[AnyFlow, str | None, Config]]:
    """Each flow with its pool, where that is not simply home, and the configuration that its form offers."""
    for flow in flows:
        if flow.name != "benchmark":
            yield flow, None, config
            continue
        for pool in (None, *_pools(config)):
            if own := {name: benchmark for name, benchmark in config.benchmarks.items() if benchmark.pool == pool}:
                yield flow, pool, config.model_copy(update={"benchmarks": own})


def _pools(config: Config) -> list[str]:
    return sorted({benchmark.pool for benchmark in config.benchmarks.values() if benchmark.pool})


def load_for_deploying(source: ConfigSource) -> Config:
    if not source.name:
        raise UsageError("There is no gpulake.yaml here. Write one with `gpulake init`, or name one with --config.")
    try:
        config = load_with_secrets(source)
    except UnsetVariableError as error:
        config = source.load(lake_only=True)
        log.warning(f"These settings could not be checked, and workers need their variables:\n{error}")
    return config


def _why_not(config: Config, pool: str, kind: str | None, image: str | None) -> str | None:
    if kind is None:
        return (
            f'Prefect has no work pool "{pool}". Start a worker, which creates it: '
            f"prefect worker start --pool {pool} --type process"
        )
    if kind != "process" and not image:
        return f'The {kind} pool "{pool}" needs an image with gpulake in it. Name one with --image.'
    if kind != "process" and not config.lake.startswith("s3://"):
        return f'A folder lake would vanish with the containers of the {kind} pool "{pool}". Set `lake` to S3.'
    return None


def save_configuration(source: ConfigSource, config: Config) -> dict[str, str]:
    """Keep the configuration in a Secret block, and return the variables that lead a flow run to it."""
    files: dict[Path, str] = {}
    for name, benchmark in config.benchmarks.items():
        files |= launcher_of(benchmark).files_to_deploy(config, name)
    travelling = {
        "files": files,
        # A lake that the file does not name counts from this working folder, which a worker does not share.
        "lake": config.lake if source.lake or not source.written().get("lake") else None,
    }
    block = f"{config.prefect.name}-configuration"
    save_secret(block, source.model_copy(update=travelling).model_dump(mode="json"))
    return {CONFIG_BLOCK: block}
