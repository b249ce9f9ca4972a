"""A cluster's GPU-hours hour by hour, from the same pieces as `gpu_hours`, so that the two add up alike."""

from gpulake.base.times import HOUR, SECOND, Window
from gpulake.schemas.records.fleet_use import HourlyUse
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.tasks.advise.fleet.boards import read_boards
from gpulake.tasks.advise.fleet.heard_time import keep_heard_pieces
from gpulake.tasks.advise.fleet.unheard_time import keep_all_pieces
from gpulake.tasks.advise.lookback import Lookback

_SECONDS_AN_HOUR = HOUR // SECOND

_BY_HOUR = f"""
    SELECT min(start) AS start, max(start) + {USAGE_INTERVAL} AS "end",
        sum(busy) / {_SECONDS_AN_HOUR} AS busy_gpu_hours,
        sum(if(pod IS NULL, 0, measured - busy)) / {_SECONDS_AN_HOUR} AS unused_gpu_hours,
        sum(if(pod IS NULL, measured - busy, 0)) / {_SECONDS_AN_HOUR} AS unallocated_gpu_hours,
        sum(greatest(held - measured, 0)) / {_SECONDS_AN_HOUR} AS unmeasured_gpu_hours
    FROM pieces WHERE held > 0.001 GROUP BY pieces.start // {HOUR} ORDER BY 1"""


def count_hourly_use(around: Lookback, window: Window) -> list[HourlyUse]:
    """The window is of whole five-minute intervals, and `around` reaches beyond it."""
    keep_heard_pieces(around, window, read_boards(around))
    keep_all_pieces(around, window)
    return around.snapshot.rows(HourlyUse, _BY_HOUR)
