"""Sick GPUs. Each check reads a model, and says what its rows mean. Here they get their holders and their cost."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import get_args

from gpulake.base.times import HOUR, Window
from gpulake.schemas.records.declaring import record_from
from gpulake.schemas.records.finding import Checkup, GpuFinding, Severity
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.tasks.advise.health.checks import passed_limits, silent_boards, slow_boards, stuck_counters
from gpulake.tasks.advise.health.offenders import count_incidents
from gpulake.tasks.advise.health.symptoms import Board, Symptom, Tenancy, tenancies_of
from gpulake.tasks.advise.health.xids import xids
from gpulake.tasks.models import Models
from gpulake.tasks.models.open_faults import Fault
from gpulake.tasks.models.values import QUARTER, SIGNS_OF_LIFE

CHECKS: Sequence[Callable[[Models], Iterable[Symptom]]] = (
    xids,
    passed_limits,
    silent_boards,
    slow_boards,
    stuck_counters,
)
"""Time that two findings kept one GPU from working counts for the first."""

_SIGNS_OF_LIFE = (*SIGNS_OF_LIFE, "gpu_temperature_celsius", "gpu_sm_clock_hertz")
# XIDs are not among these, since a healthy GPU may have no series for them.
_TOLD_BY = {
    "ECC errors": ("gpu_ecc_uncorrected_count_per_second",),
    "row remaps": (
        *("gpu_remap_failed", "gpu_remap_pending", "gpu_remapped_uncorrected_count_per_second"),
        *("gpu_retirement_pending", "gpu_retired_uncorrected_count_per_second"),
    ),
    "PCIe errors": ("gpu_pcie_replay_count_per_second",),
    "NVLink errors": ("gpu_nvlink_replay_count_per_second", "gpu_nvlink_flit_error_count_per_second"),
    "temperatures": ("gpu_temperature_celsius", "gpu_hotspot_temperature_celsius"),
    "slowdowns": ("gpu_throttle_reasons", "gpu_thermal_throttled_seconds_per_second"),
    "clocks": ("gpu_sm_clock_hertz",),
}


def examine(models: Models) -> Checkup:
    """The hours around the period only tell what was there already."""
    models = replace(
        models, values={"signs_of_life": _SIGNS_OF_LIFE, "device_signals": _SIGNS_OF_LIFE, **models.values}
    )
    boards = models.rows(Board, "boards")
    places: dict[str, Board | Fault] = {fault.gpu_uuid: fault for fault in models.rows(Fault, "broken_boards")}
    places |= {board.gpu_uuid: board for board in boards}
    newest = max((board.last for board in boards), default=0)
    symptoms = [symptom for check in CHECKS for symptom in check(models)]
    tenancies = tenancies_of(models, {symptom.gpu_uuid for symptom in symptoms})

    findings = []
    counted: dict[str, set[int]] = defaultdict(set)
    for symptom in symptoms:
        place, held = places.get(symptom.gpu_uuid), tenancies[symptom.gpu_uuid]
        onsets = symptom.onsets or [symptom.seen.start]
        lost = set(symptom.lost) - counted[symptom.gpu_uuid]
        counted[symptom.gpu_uuid] |= lost
        finding = record_from(
            GpuFinding,
            symptom,
            cluster=models.cluster,
            node=place and place.node,
            model=place and place.model,
            first_seen=symptom.seen.start,
            last_seen=symptom.seen.end,
            pods=sorted(own.name for own in held if own.overlaps(symptom.affected or symptom.seen)),
            onsets=onsets,
            incidents=count_incidents(onsets),
            lost_gpu_hours=len(lost) * USAGE_INTERVAL / HOUR + (symptom.waiting_gpu_hours or 0),
            ended_jobs=_ended_jobs(
                symptom, [own for own in held if models.period.start <= own.last_anywhere + USAGE_INTERVAL <= newest]
            ),
        )
        findings.append(finding)
    gpu_count = sum(board.last >= models.period.start for board in boards)
    return Checkup(most_urgent_first(findings), gpu_count, _unchecked(models) if gpu_count else [])


def most_urgent_first(findings: Iterable[GpuFinding]) -> list[GpuFinding]:
    def order(own: GpuFinding) -> tuple[int, bool, str, str, str, int]:
        urgency = get_args(Severity).index(own.severity), own.is_open is False
        return *urgency, own.node or "", own.gpu_uuid, own.finding, own.xid or 0

    return sorted(findings, key=order)


def _ended_jobs(symptom: Symptom, ended: Sequence[Tenancy]) -> list[str]:
    """Those that held the GPU when it struck, and ended within a quarter of an hour, or before the GPU worked again."""
    if not symptom.can_end_jobs:
        return []
    jobs = {
        own.job
        for own in ended
        for onset in symptom.onsets
        if own.overlaps(Window(onset - USAGE_INTERVAL, onset + USAGE_INTERVAL))
        and (own.last_anywhere <= onset + QUARTER or own.last_anywhere in symptom.lost)
    }
    return sorted(jobs)


def _unchecked(models: Models) -> list[str]:
    signals = [signal for own in _TOLD_BY.values() for signal in own]
    present = set(models.table("signals_present", signals=signals)["signal"].to_pylist())
    return [topic for topic, own in _TOLD_BY.items() if present.isdisjoint(own)]
