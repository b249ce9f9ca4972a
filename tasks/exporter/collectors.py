"""What the exporter can publish."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gpulake.base.errors import GpulakeError, UsageError
from gpulake.base.times import MINUTE, SECOND
from gpulake.schemas.config.settings import Config
from gpulake.schemas.gpu.nvidia import NVML
from gpulake.tasks.engine.api import prefect_is_configured
from gpulake.tasks.exporter import advice, pipeline
from gpulake.tasks.exporter.dcgm import GpuMetrics
from gpulake.tasks.exporter.driver import Driver
from gpulake.tasks.exporter.pod_resources import PodResources
from gpulake.tasks.exporter.server import Collector
from gpulake.tasks.launch.kubernetes.cluster import Cluster


@dataclass(frozen=True)
class Options:
    config: Config
    interval: int
    pod_resources: Path | None


def _nvml(options: Options) -> Iterator[Collector]:
    pods = PodResources(options.pod_resources) if options.pod_resources else None
    yield Collector(NVML, options.interval, GpuMetrics(Driver(), pods, options.interval).collect)


def _pipeline(options: Options) -> Iterator[Collector]:
    yield Collector("lake", 2 * MINUTE, partial(pipeline.lake_health, options.config))
    yield Collector("spool", 15 * SECOND, partial(pipeline.spool_health, options.config))
    if prefect_is_configured():
        yield Collector("limits", 15 * SECOND, pipeline.limits)


def _cluster(_: Options) -> Iterator[Collector]:
    yield Collector("cluster", MINUTE, partial(advice.allocatable, Cluster()))  # Listing nodes is costly.


def _advice(options: Options) -> Iterator[Collector]:
    yield Collector("advice", 5 * MINUTE, partial(advice.recommendations, options.config))
    yield Collector("fleet", 5 * MINUTE, partial(advice.landed_days, options.config))


PARTS: dict[str, Callable[[Options], Iterator[Collector]]] = {
    NVML: _nvml,
    "pipeline": _pipeline,
    "cluster": _cluster,
    "advice": _advice,
}


def choose_parts(names: Sequence[str], options: Options) -> list[Collector]:
    chosen = dict.fromkeys(names or _present(options))
    if not chosen:
        raise UsageError(
            f"There is nothing to export: no NVIDIA driver, and no lake at {options.config.lake}. "
            "Check --lake, or name a --part to wait for it."
        )
    return [collector for name in chosen for collector in PARTS[name](options)]


def _present(options: Options) -> Iterator[str]:
    driver = Driver()
    try:
        driver.open()
        yield NVML
    except GpulakeError:
        pass
    finally:
        driver.close()
    if options.config.lake.startswith("s3://") or Path(options.config.lake).is_dir():
        yield "pipeline"
