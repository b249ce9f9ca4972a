"""What is said of a part that has no data, so that it is not taken for a part in which nothing is wrong."""

from collections.abc import Sequence
from typing import NamedTuple

from gpulake.schemas.records.advice import Advice
from gpulake.schemas.records.finding import Checkup
from gpulake.schemas.records.gpu_hours import ClusterHours


class Gap(NamedTuple):
    topic: str
    next_step: str

    def __str__(self) -> str:
        return f"{self.topic}: not measured. {self.next_step}"


_FOR_GPUS = "Run `gpulake collect --profile dcgm`, or `--profile amd`."

NO_BENCHMARKS = Gap("Speed", "No benchmark has run. Try `gpulake run --name first -- sleep 1`, or `gpulake import`.")
NO_VERDICTS = Gap("Regressions", "No benchmark could be judged. That takes five earlier batches, or `gpulake ab`.")
NO_HOURS = Gap("Waste", f"No GPU's hours of the past week have landed. {_FOR_GPUS}")
NO_HEALTH = Gap("GPU health", f"No GPU has reported in the past week. {_FOR_GPUS}")
NO_SIZES = Gap(
    "Sizing", "No container's use has landed. Run `gpulake collect --profile cadvisor --profile kube-state`."
)
NO_CAPACITY = Gap(
    "Capacity", "No scheduler's state has landed. Collect the profile `kube-state`, or set `collect.sacct`."
)


def gaps_of_fleet(totals: Sequence[ClusterHours], checkup: Checkup, advice: Advice) -> list[Gap]:
    """A fleet of Slurm's jobs alone has no containers to size."""
    is_slurm_alone = bool(totals) and all(own.slurm_gpu_hours and not own.has_pods for own in totals)
    is_measured = {
        NO_HOURS: totals,
        NO_HEALTH: checkup.gpu_count or checkup.findings,
        NO_SIZES: is_slurm_alone or any(not row.benchmark for row in advice.recommendations),
        NO_CAPACITY: advice.capacity,
    }
    return [gap for gap, data in is_measured.items() if not data]
