"""Putting the flows on Prefect's work pools, with their configuration."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from uuid import UUID

from gpulake.base.errors import UnsetVariableError, UsageError
from gpulake.base.logging import log
from gpulake.flows.advise import advise
from gpulake.flows.benchmark import benchmark
from gpulake.flows.collect import collect
from gpulake.flows.compare import compare
from gpulake.flows.maintain import maintain
from gpulake.flows.nightly import nightly
from gpulake.flows.record import record
from gpulake.flows.report import report
from gpulake.flows.runtime.configuration import CONFIG_BLOCK, load_with_secrets, using
from gpulake.flows.runtime.pools import deployment_name
from gpulake.schemas.config.file import ConfigSource
from gpulake.schemas.config.settings import Config
from gpulake.tasks.engine import deployments
from gpulake.tasks.engine.blocks import save_secret
from gpulake.tasks.engine.deployments import Deployment
from gpulake.tasks.engine.flow import Flow
from gpulake.tasks.launch.kubernetes.manifest import job_template

FLOWS: tuple[Flow[...], ...] = (nightly, benchmark, collect, record, compare, maintain, advise, report)
"""`import` is not among them, since its parameters are paths on the worker."""


def deploy(source: ConfigSource, home: str, image: str | None, *, skips_missing_pools: bool = False) -> dict[str, UUID]:
    """The deployments' ids, by FLOW/NAME. `home` takes all but the benchmarks that name a pool of their own."""
    config = _checked(source)
    kinds = {pool: deployments.pool_type(pool) for pool in (home, *_pools(config))}
    for pool, kind in kinds.items():
        if problem := _why_not(config, pool, kind, image):
            if pool == home or not skips_missing_pools:
                raise UsageError(problem)
            log.warning(f"{problem} Until then, its benchmarks fail at night.")
            kinds[pool] = None
    env = _store(source, config)
    made = {}
    for flow, own_pool, offered in _plan(config):
        if kind := kinds[own_pool or home]:
            deployment = Deployment(
                flow,
                entrypoint=f"gpulake.flows.deployed.{flow.name}",
                name=deployment_name(config, own_pool),
                pool=own_pool or home,
                tag=f"gpulake:{config.prefect.name}",
                job_variables={"env": env} | ({"image": image} if kind != "process" else {}),
                parameters={"benchmarks": list(offered.benchmarks)} if flow is benchmark else {},
                cron=config.nightly.cron if flow is nightly else None,
                timezone=config.nightly.timezone,
            )
            with using(offered):
                made[f"{flow.name}/{deployment.name}"] = deployments.apply(deployment)
    deployments.delete_others(f"gpulake:{config.prefect.name}", made.values())
    return made


def store_configuration(config: str = "gpulake.yaml") -> dict[str, Any]:
    """The build step of deployments/prefect.yaml. It returns what that file's templates take."""
    source = ConfigSource.read(Path(config))
    loaded = _checked(source)
    facts = {"name": loaded.prefect.name, "cron": loaded.nightly.cron, "timezone": loaded.nightly.timezone}
    unpooled = [name for name, one in loaded.benchmarks.items() if not one.pool]
    return facts | {"env": _store(source, loaded), "benchmarks": unpooled}


def _plan(config: Config) -> Iterator[tuple[Flow[...], str | None, Config]]:
    """Each flow with its pool, where that is not simply home, and the configuration that its form offers."""
    yield from ((flow, None, config) for flow in FLOWS if flow is not benchmark)
    for pool in (None, *_pools(config)):
        if own := {name: one for name, one in config.benchmarks.items() if one.pool == pool}:
            yield benchmark, pool, config.model_copy(update={"benchmarks": own})


def _pools(config: Config) -> list[str]:
    return sorted({one.pool for one in config.benchmarks.values() if one.pool})


def _checked(source: ConfigSource) -> Config:
    if not source.name:
        raise UsageError("There is no gpulake.yaml here. Write one with `gpulake init`, or name one with --config.")
    try:
        config = load_with_secrets(source)
    except UnsetVariableError as error:
        config = source.load(lake_only=True)
        log.warning(f"These settings could not be checked, and workers need their variables:\n{error}")
    for name, one in config.benchmarks.items():
        if one.kubernetes:
            job_template(config, name)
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


def _store(source: ConfigSource, config: Config) -> dict[str, str]:
    """Keep the configuration in a Secret block, and return the variables that lead a flow run to it."""
    manifests = [one.kubernetes.manifest for one in config.benchmarks.values() if one.kubernetes]
    travelling = {
        "files": {path: config.read_file(path) for path in manifests if path},
        # A lake that the file does not name counts from this working folder, which a worker does not share.
        "lake": config.lake if source.lake or not source.written().get("lake") else None,
    }
    block = f"{config.prefect.name}-configuration"
    save_secret(block, source.model_copy(update=travelling).model_dump(mode="json"))
    return {CONFIG_BLOCK: block}
