"""XIDs. DCGM goes on showing a GPU's last one, so a code is news only where it begins."""

from collections.abc import Iterator
from typing import NamedTuple

from gpulake.base.times import Window
from gpulake.schemas.gpu.nvidia.xids import describe_xid
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.tasks.advise.fleet.broken_gpus import read_broken_gpus
from gpulake.tasks.advise.fleet.health.symptom import Examination, Symptom


class _Code(NamedTuple):
    """One that a GPU showed in the period. The times are the starts of intervals."""

    gpu_uuid: str
    code: int
    first: int
    last: int
    first_raised: int | None
    last_raised: int | None
    was_there_from_the_start: bool


def new_xids(examination: Examination) -> Iterator[Symptom]:
    """An older code counts too, if it is grave and the GPU has done no work since."""
    codes = _read_codes(examination)
    broken = read_broken_gpus(examination.with_margin) if codes else {}
    for shown in codes:
        xid = describe_xid(shown.code)
        detail = f"XID {shown.code}: {xid.meaning}."
        affected = None
        if shown.first_raised is not None and shown.last_raised is not None:
            affected = Window(shown.first_raised, shown.last_raised + USAGE_INTERVAL)
            if shown.was_there_from_the_start:
                detail += " The GPU showed it already in its first sample, so it may be old."
        elif xid.severity == "critical" and shown.gpu_uuid in broken and broken[shown.gpu_uuid].code == shown.code:
            detail += " It was raised before this period, and the GPU has done no work since."
        else:
            continue
        yield Symptom(
            gpu_uuid=shown.gpu_uuid,
            finding="application_xid" if xid.severity == "info" else "hardware_xid",
            severity=xid.severity,
            seen=Window(shown.first_raised or shown.first, shown.last + USAGE_INTERVAL),
            detail=detail,
            next_step=xid.next_step,
            xid=shown.code,
            affected=affected,
        )


def _read_codes(examination: Examination) -> list[_Code]:
    """A healthy GPU may have no series for XIDs at all, so one that begins later than the GPU's others is new."""
    lookback = examination.with_margin
    heard = [(board.gpu_uuid, board.first) for board in examination.boards]
    lookback.lend("first_heard", heard, gpu_uuid="string", heard_from="int64")
    query = f"""
        WITH intervals AS (
            SELECT gpu_uuid, epoch_ms(ts) AS start, list_distinct(list(min_value) || list(max_value)) AS codes
            FROM {lookback.usage(["gpu_xid_code"])} WHERE gpu_uuid IS NOT NULL GROUP BY ALL
        ),
        shown AS (
            SELECT gpu_uuid, start, unnest(codes) AS code, len(codes) = 1 AS is_steady, earlier
            FROM (SELECT *, lag(codes) OVER (PARTITION BY gpu_uuid ORDER BY start) AS earlier FROM intervals)
        )
        SELECT gpu_uuid, code::INTEGER AS code, min(start) AS first, max(start) AS last,
            min(start) FILTER (is_raised) AS first_raised, max(start) FILTER (is_raised) AS last_raised,
            bool_or(earlier IS NULL AND is_steady AND start <= coalesce(heard_from, start)) AS was_there_from_the_start
        FROM (SELECT *, NOT coalesce(list_contains(earlier, code), false) AS is_raised FROM shown)
        LEFT JOIN first_heard USING (gpu_uuid)
        WHERE code <> 0 AND start >= {examination.period.window.start} GROUP BY ALL"""
    return lookback.snapshot.rows(_Code, query)
