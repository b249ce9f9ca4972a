"""A row of `capacity`, in cores, bytes or counts."""

from dataclasses import dataclass
from typing import Annotated

from gpulake.schemas.records.declaring import Doc, Instant

BY_MODEL = "kubernetes-models"
"""The scheduler of the rows that divide a cluster's GPUs by model. Those of `kubernetes` stay safe to sum."""


@dataclass(frozen=True)
class Room:
    """What a scheduler has of one resource in one pool."""

    measured_at: Annotated[Instant, Doc("The moment that it describes.")]
    cluster: Annotated[str, Doc("The cluster.")]
    scheduler: Annotated[str, Doc("`kubernetes`, `kubernetes-models`, `slurm`, `kueue`, `mcad` or `opencue`.")]
    pool: Annotated[
        str,
        Doc(
            "`all`, a GPU model, a partition, a Kueue `QUEUE/FLAVOR` or queue, or an OpenCue allocation or `show:NAME`."
        ),
    ]
    resource: Annotated[
        str,
        Doc("`cpu`, `memory`, `gpu`, `mig-PROFILE`, those two with `.shared`, `workloads`, `frames` or `limit:NAME`."),
    ]
    allocatable: Annotated[float | None, Doc("What there is.")] = None
    requested: Annotated[float | None, Doc("What running work has been given.")] = None
    used: Annotated[float | None, Doc("What it used; a GPU counts by its share of time busy.")] = None
    pending: Annotated[float | None, Doc("What waiting work asks for.")] = None
    headroom: Annotated[float | None, Doc("What is not requested.")] = None
    largest_free: Annotated[float | None, Doc("The most of that on one node.")] = None
    advice_frees: Annotated[
        float | None, Doc("What following `latest_recommendations` would free; negative if it takes more.")
    ] = None
    is_binding: Annotated[
        bool, Doc("Whether, of its pool's resources, the largest share is asked for of this one.")
    ] = False
    detail: Annotated[str | None, Doc("Such as the node with the most room.")] = None
    gpu_model: Annotated[str | None, Doc("The model of the GPUs or slices, if they are all of one.")] = None
    since: Annotated[Instant | None, Doc("The start of the period of the next four, if one was asked for.")] = None
    mean_requested: Annotated[float | None, Doc("What running work had been given, on average.")] = None
    peak_requested: Annotated[float | None, Doc("The same in the fullest five minutes.")] = None
    mean_used: Annotated[float | None, Doc("What it used, on average.")] = None
    peak_used: Annotated[float | None, Doc("The same in the busiest five minutes.")] = None
    runs_out_at: Annotated[Instant | None, Doc("When daily peaks of requests will reach `allocatable`.")] = None
    runs_out_earliest: Annotated[Instant | None, Doc("The start of that date's 90% range.")] = None
    runs_out_latest: Annotated[Instant | None, Doc("Its end.")] = None
    forecast: Annotated[str | None, Doc("The same in words, or the reason that there is no date.")] = None
    median_wait_seconds: Annotated[float | None, Doc("Of the jobs that started in that period, or in a week.")] = None
    longest_wait_seconds: Annotated[float | None, Doc("Likewise.")] = None

    @property
    def key(self) -> tuple[str, str, str]:
        """Within its cluster."""
        return self.scheduler, self.pool, self.resource
