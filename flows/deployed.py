"""The entry points that deployments name, such as `gpulake.flows.deployed.nightly`."""

from pathlib import Path
from typing import Any

from gpulake.flows import advise as advise_module
from gpulake.flows import benchmark as benchmark_module
from gpulake.flows import collect as collect_module
from gpulake.flows import compare as compare_module
from gpulake.flows import maintain as maintain_module
from gpulake.flows import nightly as nightly_module
from gpulake.flows import record as record_module
from gpulake.flows import report as report_module
from gpulake.flows.runtime.configuration import OWN_POOL
from gpulake.flows.runtime.deploy import AnyFlow, load_for_deploying, save_configuration
from gpulake.schemas.config.file import ConfigSource

FLOWS: tuple[AnyFlow, ...] = (
    nightly_module.nightly,
    collect_module.collect,
    record_module.record,
    compare_module.compare,
    maintain_module.maintain,
    advise_module.advise,
    report_module.report,
    benchmark_module.benchmark,
)
"""`import` is not among them, since its parameters are paths on the worker."""


def store_configuration(config: str = "gpulake.yaml") -> dict[str, object]:
    """The build step of deployments/prefect.yaml. It returns what that file's templates take."""
    source = ConfigSource.read(Path(config))
    loaded = load_for_deploying(source)
    env = save_configuration(source, loaded)
    return {
        "name": loaded.prefect.name,
        "cron": loaded.nightly.cron,
        "timezone": loaded.nightly.timezone,
        "env": env,
        "benchmark_env": env | {OWN_POOL: "-"},
        "benchmarks": [name for name, benchmark in loaded.benchmarks.items() if not benchmark.pool],
    }


def __getattr__(name: str) -> Any:
    """A flow's name gives the Prefect flow, which is made only when it is asked for."""
    for deployable in FLOWS:
        if deployable.name == name:
            return deployable.as_prefect
    raise AttributeError(f"gpulake has no flow {name}")
