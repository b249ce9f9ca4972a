"""The faults that are still open at a moment, which the models of a later time take over.

A dead GPU's XID is gone once its exporter restarts, and a day's models see only six hours beyond it. So each day hands
its open faults to the next. A day of `gpu_hours` keeps them in its footer. Days that have not landed are gone through
in turn, for up to 30 days back.
"""

from dataclasses import asdict, dataclass, replace
from functools import cached_property

import pyarrow as pa

from gpulake.base.times import DAY, Window
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.declaring import from_json, to_json
from gpulake.schemas.tables import GPU_HOURS
from gpulake.tasks.lake.days import MARGIN, FleetDay, LandedDay, list_days, read_days
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.models import Models
from gpulake.tasks.models.values import EARLIER_FAULTS

_LOOKBACK = 30 * DAY
_FOOTER_KEY = "gpulake.open_faults"


@dataclass(frozen=True)
class Fault:
    """A row of the model `broken_boards`."""

    gpu_uuid: str
    code: int | None
    first: int
    node: str | None
    model: str | None
    node_gpus: int
    last_there: int
    until: int | None = None


@dataclass(frozen=True)
class _Handover:
    """A day's open and lately mended faults, at its start and at its end."""

    before: list[Fault]
    after: list[Fault]


class OpenFaults:
    def __init__(self, config: Config, period: Window | None = None) -> None:
        """It is asked about moments of the period, or about any."""
        self._config, self._period = config, period
        self._earliest = period.start // DAY * DAY - _LOOKBACK if period else 0
        self._known: dict[tuple[str, int], list[Fault]] = {}

    def given_to(self, models: Models, moment: int) -> Models:
        """They then look for new faults from that moment on."""
        if not self._day_before(models.cluster, moment):
            return models
        rows = pa.Table.from_pylist([asdict(fault) for fault in self._at(models.cluster, moment)], EARLIER_FAULTS)
        return replace(models, values={**models.values, "earlier_faults": rows, "faults_known_until": moment})

    def follows_on(self, landed: LandedDay) -> bool:
        """Whether a day is up to date, and began with the faults that the days before it now leave open."""
        day, handover = landed.day, _handover_of(landed)
        if not handover or handover.before != self._at(day.cluster, day.start):
            self._known[day.cluster, day.window.end] = self._work_out(day, day.window.end)
            return False
        self._known[day.cluster, day.window.end] = handover.after
        return True

    def footer_of(self, day: FleetDay) -> dict[str, str]:
        handover = _Handover(self._at(day.cluster, day.start), self._at(day.cluster, day.window.end))
        return {_FOOTER_KEY: to_json(handover).decode()}

    def _at(self, cluster: str, moment: int) -> list[Fault]:
        day = self._day_before(cluster, moment)
        if day is None:
            return []
        key = cluster, min(day.window.end, moment)
        if key not in self._known:
            is_whole = day.window.end <= moment
            handover = _handover_of(*read_days(self._snapshot, GPU_HOURS, [day])) if is_whole else None
            self._known[key] = handover.after if handover else self._work_out(day, key[1])
        return self._known[key]

    def _work_out(self, day: FleetDay, end: int) -> list[Fault]:
        around = Window(day.start - MARGIN, end)
        models = Models(Snapshot(self._config, around), day.cluster, Window(day.start, end), around)
        models = self.given_to(models, day.start)
        faults = [own for own in self._at(day.cluster, day.start) if own.until]
        if models.table("gpu_faults").num_rows:
            faults += models.rows(Fault, "broken_boards")
        kept: dict[tuple[str, int], Fault] = {}
        for own in sorted(faults, key=lambda own: (own.until is not None, -(own.until or 0), own.first)):
            if own.code and (own.until or own.last_there) > end - _LOOKBACK:
                kept.setdefault((own.gpu_uuid, own.code), own)  # The earliest that is open, or the last to be mended.
        return [kept[key] for key in sorted(kept)]

    def _day_before(self, cluster: str, moment: int) -> FleetDay | None:
        earlier = (day for day in self._days if day.cluster == cluster and self._earliest <= day.start < moment)
        return max(earlier, key=lambda day: day.start, default=None)

    @cached_property
    def _snapshot(self) -> Snapshot:
        return Snapshot(self._config, self._period and Window(self._earliest, self._period.end + DAY).widened(MARGIN))

    @cached_property
    def _days(self) -> list[FleetDay]:
        return list_days(self._snapshot)


def _handover_of(landed: LandedDay) -> _Handover | None:
    text = landed.footer(_FOOTER_KEY) if landed.holds else None
    return from_json(_Handover, text.encode()) if text else None
