"""Boards that raised a hardware XID, and have done no work since. They look idle, and are not."""

from typing import NamedTuple

from gpulake.schemas.gpu.nvidia.xids import may_keep_from_working
from gpulake.tasks.advise.fleet.boards import COMPUTE_SIGNALS, IDLE_BELOW, VIDEO_SIGNALS
from gpulake.tasks.advise.lookback import INTERVAL, Lookback


class Fault(NamedTuple):
    """A board's latest XID, with the starts of the first and last intervals that showed it."""

    gpu_uuid: str
    code: int
    first: int
    last: int


class _SignsOfLife(NamedTuple):
    gpu_uuid: str
    last_heard: int
    last_active: int | None


def read_broken_gpus(lookback: Lookback) -> dict[str, Fault]:
    """By UUID. DCGM shows the last code until the driver is loaded again, so one that it has dropped is mended."""
    query = f"""
        SELECT gpu_uuid, max_value::INTEGER AS code, epoch_ms(min(ts)) AS first, epoch_ms(max(ts)) AS last
        FROM {lookback.usage(["gpu_xid_code"])} WHERE gpu_uuid IS NOT NULL GROUP BY ALL ORDER BY last, first"""
    latest = {fault.gpu_uuid: fault for fault in lookback.snapshot.rows(Fault, query)}
    faults = {uuid: fault for uuid, fault in latest.items() if may_keep_from_working(fault.code)}
    if not faults:
        return {}
    query = f"""
        SELECT gpu_uuid, epoch_ms(max(ts)) AS last_heard,
            epoch_ms(max(ts) FILTER (max_value >= {IDLE_BELOW})) AS last_active
        FROM {lookback.usage(COMPUTE_SIGNALS + VIDEO_SIGNALS)}
        WHERE gpu_uuid IN (SELECT unnest($1)) GROUP BY gpu_uuid"""
    for signs in lookback.snapshot.rows(_SignsOfLife, query, [list(faults)]):
        fault = faults[signs.gpu_uuid]
        has_worked_since = signs.last_active is not None and signs.last_active > fault.first + INTERVAL
        if has_worked_since or signs.last_heard > fault.last + INTERVAL:
            del faults[signs.gpu_uuid]
    return faults
