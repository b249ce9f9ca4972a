"""The XIDs that were raised in a period, and the older ones from which a GPU has not recovered."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from gpulake.base.groups import grouped
from gpulake.base.times import DAY, Window
from gpulake.schemas.gpu.nvidia.xids import CHECK_RECURRING, HARDWARES_IF_THEY_RECUR, describe_xid
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.tasks.advise.health.symptoms import Symptom, intervals, tenancies_of
from gpulake.tasks.models import Models
from gpulake.tasks.models.open_faults import Fault

_ONE_BURST = 2 * USAGE_INTERVAL


class _Sighting(NamedTuple):
    """A row of the model `xid_sightings`."""

    gpu_uuid: str
    code: int
    start: int
    is_raised: bool
    may_be_old: bool


def xids(models: Models) -> Iterator[Symptom]:
    since = models.period.start
    sightings = sorted(models.rows(_Sighting, "xid_sightings"))
    shown = grouped((own for own in sightings if own.start >= since), lambda own: (own.gpu_uuid, own.code))
    lasting = (own for own in models.rows(Fault, "broken_boards") if _last_of(own) >= since)
    faults = grouped(lasting, lambda fault: (fault.gpu_uuid, fault.code or 0))
    broken = grouped(models.table("broken_time").to_pylist(), lambda row: (row["gpu_uuid"], row["code"]))
    suspects = _boards_with_recurring_xids(models, sightings)

    for gpu_uuid, code in sorted(key for key in shown.keys() | faults.keys() if key[1]):
        own, lost = shown[gpu_uuid, code], [row["start"] for row in broken[gpu_uuid, code]]
        is_open = any(fault.until is None for fault in faults[gpu_uuid, code])
        if lost or is_open or any(sighting.is_raised for sighting in own):
            symptom = _describe(gpu_uuid, code, own, faults[gpu_uuid, code], since)._replace(lost=lost)
            yield _as_hardwares(symptom) if gpu_uuid in suspects and code in HARDWARES_IF_THEY_RECUR else symptom


def _describe(gpu_uuid: str, code: int, shown: Sequence[_Sighting], faults: Sequence[Fault], since: int) -> Symptom:
    xid = describe_xid(code)
    onsets = sorted({own.start for own in shown if own.is_raised} | {fault.first for fault in faults})
    last = max(map(_last_of, faults)) if faults else shown[-1].start
    is_open = any(fault.until is None for fault in faults) if faults else None

    sentences = [f"XID {code}: {xid.meaning}."]
    if any(own.may_be_old for own in shown):
        sentences.append("The GPU showed it already in its first sample, so it may be old.")
    if onsets[-1] < since:
        sentences.append("It was raised before this period.")
    if faults:
        sentences.append(
            "The GPU has not been seen to work since." if is_open else "The GPU has recovered, or is gone."
        )
    return Symptom(
        gpu_uuid,
        "application_xid" if xid.is_applications else "hardware_xid",
        xid.severity,
        intervals(onsets[0], last),
        " ".join(sentences),
        xid.next_step,
        xid=code,
        onsets=onsets,
        affected=None if faults else intervals(onsets[0], onsets[-1]),
        can_end_jobs=True,
        is_open=is_open,
    )


def _last_of(fault: Fault) -> int:
    return fault.last_there if fault.until is None else max(fault.until - USAGE_INTERVAL, fault.first)


def _as_hardwares(symptom: Symptom) -> Symptom:
    detail = f"{symptom.detail} It recurred within a day on this GPU alone, which points to the hardware."
    return symptom._replace(finding="hardware_xid", severity="warning", detail=detail, next_step=CHECK_RECURRING)


def _boards_with_recurring_xids(models: Models, sightings: Sequence[_Sighting]) -> set[str]:
    """Those that raised one twice in a day, and not along with another GPU of the same job."""
    raised = [own for own in sightings if own.is_raised and not own.may_be_old and own.code in HARDWARES_IF_THEY_RECUR]
    by_board = grouped(raised, lambda own: own.gpu_uuid)
    if not any(map(_recurs, by_board.values())):
        return set()
    tenancies = tenancies_of(models, by_board)

    def jobs_at(own: _Sighting) -> set[str]:
        when = Window(own.start - USAGE_INTERVAL, own.start + USAGE_INTERVAL)
        return {tenancy.job for tenancy in tenancies[own.gpu_uuid] if tenancy.overlaps(when)}

    by_job = grouped(((job, own) for own in raised for job in jobs_at(own)), lambda pair: pair[0])

    def is_alone(own: _Sighting) -> bool:
        others = (other for job in jobs_at(own) for _, other in by_job[job] if other.gpu_uuid != own.gpu_uuid)
        return all(abs(other.start - own.start) > DAY for other in others)

    return {gpu_uuid for gpu_uuid, own in by_board.items() if _recurs(list(filter(is_alone, own)))}


def _recurs(raised: Sequence[_Sighting]) -> bool:
    times = sorted(own.start for own in raised)
    return any(_ONE_BURST <= later - earlier <= DAY for earlier, later in pairwise(times))
