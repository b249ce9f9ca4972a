"""What a check finds of one GPU, and who held that GPU."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from gpulake.base.groups import grouped
from gpulake.base.times import Window
from gpulake.schemas.records.finding import FindingName, Severity
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.tasks.models import Models


class Board(NamedTuple):
    """A row of the model `boards`."""

    gpu_uuid: str
    node: str | None
    model: str | None
    first: int
    last: int
    most_watts: float | None
    is_sliced: bool


class Tenancy(NamedTuple):
    """A row of the model `holders_of_boards`."""

    gpu_uuid: str
    name: str
    job: str
    first: int
    last: int
    last_anywhere: int

    def overlaps(self, window: Window) -> bool:
        return self.first < window.end and window.start <= self.last


class Symptom(NamedTuple):
    gpu_uuid: str
    finding: FindingName
    severity: Severity
    seen: Window
    detail: str
    next_step: str
    xid: int | None = None
    onsets: Sequence[int] = ()
    """The intervals in which it struck. By default, the first in which it was seen."""
    affected: Window | None = None
    """When it struck the GPU's holders, if that is not all the time in which it was seen."""
    lost: Collection[int] = ()
    """The intervals in which it kept the GPU from working."""
    can_end_jobs: bool = False
    is_open: bool | None = None
    job: str | None = None
    waiting_gpu_hours: float | None = None


def intervals(first: int, last: int) -> Window:
    """From the starts of the first and the last."""
    return Window(first, last + USAGE_INTERVAL)


def tenancies_of(models: Models, gpu_uuids: Collection[str]) -> dict[str, list[Tenancy]]:
    around = models.within(models.around)
    rows = around.rows(Tenancy, "holders_of_boards", gpu_uuids=sorted(gpu_uuids)) if gpu_uuids else []
    return grouped(rows, lambda tenancy: tenancy.gpu_uuid)
