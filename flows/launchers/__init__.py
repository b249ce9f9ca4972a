"""Where a benchmark's command runs, and the samplers that go with each place."""

from gpulake.flows.launchers.base import Launcher
from gpulake.flows.launchers.kubernetes import JobLauncher
from gpulake.flows.launchers.local import LocalLauncher
from gpulake.schemas.config.benchmark import Benchmark

LAUNCHERS: dict[str, type[Launcher]] = {"local": LocalLauncher, "kubernetes": JobLauncher}


def launcher_of(benchmark: Benchmark) -> type[Launcher]:
    return LAUNCHERS["kubernetes" if benchmark.kubernetes else "local"]
