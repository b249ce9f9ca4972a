"""When a pool runs out, from synthetic requests."""

import numpy as np
import pytest

from gpulake.base.times import DAY, HOUR, to_datetime
from gpulake.schemas.records.capacity import Room
from gpulake.tasks.advise.capacity.history import with_forecast
from tests.support.series import T0


def forecast(daily_peaks, allocatable=100):
    """Each day has its peak at noon, and half of it otherwise."""
    hourly = {
        T0 - days_ago * DAY - hour * HOUR: peak if hour == 12 else peak / 2
        for days_ago, peak in enumerate(reversed(daily_peaks))
        for hour in range(24)
    }
    return with_forecast(Room(T0, "c", "kubernetes", "all", "gpu", allocatable, daily_peaks[-1] / 2), hourly)


def test_steady_growth_of_the_peaks_gives_its_date_whatever_one_odd_day_did():
    peaks = np.arange(52, 82, 2.0)
    peaks[3] = 95
    room = forecast(peaks)
    assert room.runs_out_at == T0 + 10 * DAY
    assert room.forecast == "It runs out about 2026-03-11. Requests grow by 2 a day."


def test_uneven_growth_gives_a_range_of_dates():
    room = forecast([52, 57, 55, 61, 59, 65, 63, 69, 67, 73])
    moments = (room.runs_out_at, room.runs_out_earliest, room.runs_out_latest)
    likeliest, earliest, latest = (to_datetime(moment).date() for moment in moments)
    assert earliest < likeliest < latest
    assert room.forecast.startswith(f"It runs out about {likeliest} ({earliest} to {latest}).")


def test_the_range_holds_the_true_date_nine_times_in_ten():
    chance = np.random.default_rng(1)
    rooms = [forecast(np.arange(22, 52, 2.0) + chance.normal(0, 2, 15)) for _ in range(300)]
    held = [room.runs_out_earliest <= T0 + 25 * DAY <= room.runs_out_latest for room in rooms]
    assert 0.85 <= np.mean(held) <= 0.97


@pytest.mark.parametrize(
    ("peaks", "words"),
    [
        ([10, 20, 30], "No date: it has 3 days of history, and needs 7."),
        ([50] * 15, "No date: its requests show no clear growth in 15 days."),
        ([60, 60, 60, 60, 60, 20, 20] * 2, "No date: its requests show no clear growth in 14 days."),
        (np.arange(60, 45, -1), "No date: its requests show no clear growth in 15 days."),
        (np.linspace(10, 10.14, 15), "No date: it lasts for over a year. Requests grow by 0.01 a day."),
        ([50] * 12 + [100, 50], "It has run out at its peak in the past week."),
    ],
)
def test_without_a_date_there_is_a_reason(peaks, words):
    room = forecast(peaks)
    assert (room.runs_out_at, room.forecast) == (None, words)
