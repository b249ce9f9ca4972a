"""Where a benchmark's command runs, and the samplers that go with each place."""

from gpulake.flows.launchers.base import Launcher
from gpulake.flows.launchers.kubernetes import JobLauncher
from gpulake.flows.launchers.local import LocalLauncher
from gpulake.flows.launchers.slurm import SlurmLauncher
from gpulake.schemas.config.benchmark import Benchmark

LAUNCHERS: dict[str, type[Launcher]] = {"kubernetes": JobLauncher, "slurm": SlurmLauncher}
"""By the key of a benchmark that chooses it. A benchmark with none of these keys runs on this machine."""


def launcher_of(benchmark: Benchmark) -> type[Launcher]:
    for key, launcher in LAUNCHERS.items():
        if getattr(benchmark, key):
            return launcher
    return LocalLauncher
