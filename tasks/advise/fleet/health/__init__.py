"""Sick GPUs, from a cluster's `usage`."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, get_args

from gpulake.base.times import Window
from gpulake.schemas.records.finding import Checkup, GpuFinding, Severity
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.tasks.advise.fleet.boards import read_boards
from gpulake.tasks.advise.fleet.health.clocks import lagging_clocks
from gpulake.tasks.advise.fleet.health.limits import passed_limits
from gpulake.tasks.advise.fleet.health.silence import silent_boards
from gpulake.tasks.advise.fleet.health.symptom import Examination, Symptom
from gpulake.tasks.advise.fleet.health.xids import new_xids
from gpulake.tasks.advise.lookback import Lookback
from gpulake.tasks.lake.days import MARGIN

CHECKS: tuple[Callable[[Examination], Iterable[Symptom]], ...] = (
    new_xids,
    passed_limits,
    silent_boards,
    lagging_clocks,
)

# XIDs are not among these, since a healthy GPU may have no series for them.
_TOLD_BY = {
    "ECC errors": ("gpu_ecc_uncorrected_count_per_second",),
    "row remaps": ("gpu_remap_failed", "gpu_remapped_uncorrected_count_per_second"),
    "PCIe errors": ("gpu_pcie_replay_count_per_second",),
    "NVLink errors": ("gpu_nvlink_replay_count_per_second", "gpu_nvlink_flit_error_count_per_second"),
    "temperatures": ("gpu_temperature_celsius",),
    "slowdowns": ("gpu_throttle_reasons", "gpu_thermal_throttled_seconds_per_second"),
    "clocks": ("gpu_sm_clock_hertz",),
}
_FURTHER_SIGNS_OF_LIFE = ("gpu_temperature_celsius", "gpu_sm_clock_hertz")
_NAMING_PODS = ("gpu_memory_used_bytes", "gpu_busy_ratio", "gpu_engine_active_ratio", "gpu_power_watts")


class _Tenancy(NamedTuple):
    gpu_uuid: str
    name: str | None
    shared_with: str | None
    first: int
    last: int
    """The starts of its first and last intervals."""

    @property
    def pods(self) -> list[str]:
        if self.shared_with:
            return [container.rpartition("/")[0] for container in json.loads(self.shared_with)]
        return [self.name] if self.name else []


def examine(lookback: Lookback) -> Checkup:
    """The hours before the lookback's window only tell what was there already."""
    window = lookback.window
    with_margin = Lookback(lookback.snapshot, lookback.cluster, Window(window.start - MARGIN, window.end))
    boards = {board.gpu_uuid: board for board in read_boards(with_margin, _FURTHER_SIGNS_OF_LIFE)}
    examination = Examination(lookback, with_margin, list(boards.values()))
    symptoms = [symptom for check in CHECKS for symptom in check(examination)]
    tenancies = _read_tenancies(with_margin, symptoms)

    findings = []
    for symptom in symptoms:
        board = boards.get(symptom.gpu_uuid)
        affected = symptom.affected or symptom.seen
        holders = [held for held in tenancies[symptom.gpu_uuid] if held.first < affected.end]
        pods = {pod for held in holders if held.last + USAGE_INTERVAL > affected.start for pod in held.pods}
        findings.append(
            GpuFinding(
                cluster=lookback.cluster,
                node=board.node if board else None,
                gpu_uuid=symptom.gpu_uuid,
                model=board.model if board else None,
                finding=symptom.finding,
                xid=symptom.xid,
                severity=symptom.severity,
                first_seen=symptom.seen.start,
                last_seen=symptom.seen.end,
                pods=sorted(pods),
                detail=symptom.detail,
                next_step=symptom.next_step,
            )
        )
    gpu_count = sum(board.last >= window.start for board in boards.values())
    return Checkup(most_urgent_first(findings), gpu_count, _unchecked(lookback) if gpu_count else [])


def most_urgent_first(findings: Iterable[GpuFinding]) -> list[GpuFinding]:
    def order(found: GpuFinding) -> tuple[int, str, str, str, int]:
        return get_args(Severity).index(found.severity), found.node or "", found.gpu_uuid, found.finding, found.xid or 0

    return sorted(findings, key=order)


def _unchecked(lookback: Lookback) -> list[str]:
    signals = [signal for own in _TOLD_BY.values() for signal in own]
    present = set(lookback.snapshot.sql(f"SELECT DISTINCT signal FROM {lookback.usage(signals)}")["signal"].to_pylist())
    return [topic for topic, own in _TOLD_BY.items() if present.isdisjoint(own)]


def _read_tenancies(lookback: Lookback, symptoms: Sequence[Symptom]) -> dict[str, list[_Tenancy]]:
    by_board: dict[str, list[_Tenancy]] = defaultdict(list)
    if not symptoms:
        return by_board
    query = f"""
        SELECT gpu_uuid, namespace || '/' || pod AS name, shared_with,
            epoch_ms(min(ts)) AS first, epoch_ms(max(ts)) AS last
        FROM {lookback.usage([*_NAMING_PODS, *_FURTHER_SIGNS_OF_LIFE, "gpu_xid_code"])}
        WHERE gpu_uuid IN (SELECT unnest($1)) GROUP BY ALL"""
    for tenancy in lookback.snapshot.rows(_Tenancy, query, [[symptom.gpu_uuid for symptom in symptoms]]):
        by_board[tenancy.gpu_uuid].append(tenancy)
    return by_board
