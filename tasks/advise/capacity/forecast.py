"""When a pool runs out, if the trend of its daily peaks holds."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from gpulake.base.quantities import counted
from gpulake.base.times import DAY, to_datetime
from gpulake.schemas.records.capacity import Room
from gpulake.schemas.resources import amount
from gpulake.schemas.telemetry.series import Floats

_LEAST_DAYS = 7  # Fewer would take a week's rhythm for a trend.
_LEAST_HOURS_A_DAY = 12
_FURTHEST_DAYS = 365
_CONFIDENCE = 0.9


class _Growth(NamedTuple):
    """By the day."""

    least: float
    likeliest: float
    most: float


def with_forecast(room: Room, hourly: Mapping[int, float]) -> Room:
    """`hourly` has what was requested at each hour."""
    if not room.allocatable or room.requested is None:
        return room
    if room.requested >= room.allocatable:
        return replace(room, forecast="It has run out.")
    days, peaks = _daily_peaks(hourly, room.measured_at)
    if len(days) < _LEAST_DAYS:
        return replace(
            room, forecast=f"No date: it has {counted(len(days), 'day')} of history, and needs {_LEAST_DAYS}."
        )
    if peaks[days > -_LEAST_DAYS].max(initial=0) >= room.allocatable:
        return replace(room, forecast="It has run out at its peak in the past week.")
    growth = _growth_of(days, peaks)
    if growth.least <= room.allocatable * 1e-9:
        return replace(room, forecast=f"No date: its requests show no clear growth in {counted(len(days), 'day')}.")

    def date_at(rate: float) -> int:
        level_now = np.median(peaks - rate * days)
        days_left = max((room.allocatable or 0) - level_now, 0) / rate
        return room.measured_at + round(min(days_left, 10 * _FURTHEST_DAYS) * DAY)

    earliest, likeliest, latest = sorted(map(date_at, growth))
    pace = f"Requests grow by {amount(growth.likeliest, room.resource)} a day."
    if likeliest > room.measured_at + _FURTHEST_DAYS * DAY:
        return replace(room, forecast=f"No date: it lasts for over a year. {pace}")
    when = _date(likeliest)
    if _date(earliest) != _date(latest):
        when += f" ({_date(earliest)} to {_date(latest)})"
    words = f"It runs out about {when}. {pace}"
    return replace(room, runs_out_at=likeliest, runs_out_earliest=earliest, runs_out_latest=latest, forecast=words)


def _daily_peaks(hourly: Mapping[int, float], end: int) -> tuple[Floats, Floats]:
    """Days count back from the end, which is day 0."""
    by_day = defaultdict(list)
    for at, value in hourly.items():
        by_day[-(max(end - at, 0) // DAY)].append(value)
    days = sorted(day for day, values in by_day.items() if len(values) >= _LEAST_HOURS_A_DAY)
    return np.array(days, float), np.array([max(by_day[day]) for day in days], float)


def _growth_of(days: Floats, peaks: Floats) -> _Growth:
    """Theil and Sen's slope, with Sen's interval. One odd day moves neither."""
    earlier, later = np.triu_indices(len(days), 1)
    slopes = np.sort((peaks[later] - peaks[earlier]) / (days[later] - days[earlier]))
    count = len(days)
    spread = NormalDist().inv_cdf((1 + _CONFIDENCE) / 2) * math.sqrt(count * (count - 1) * (2 * count + 5) / 18)
    left_out = max(round((len(slopes) - spread) / 2) - 1, 0)
    return _Growth(float(slopes[left_out]), float(np.median(slopes)), float(slopes[-1 - left_out]))


def _date(at: int) -> str:
    return f"{to_datetime(at):%Y-%m-%d}"
