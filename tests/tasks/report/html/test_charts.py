"""What all plots share, and the small ones of a row."""

import numpy as np
import pytest
from matplotlib.figure import Figure as Canvas

from gpulake.base.text import quantity
from gpulake.base.times import HOUR, MINUTE, Window
from gpulake.schemas.records.advice import HourlyUse
from gpulake.tasks.advise.sizing.history import Rows, peaks_over_time
from gpulake.tasks.report.html.charts import distinct_labels, use_dates
from gpulake.tasks.report.html.strips import held_and_busy


def test_long_names_that_differ_only_in_the_middle_keep_that_part():
    names = [
        f"model=/models/meta-llama/Llama-3.1-{size}-Instruct-quantized-with-a-long-suffix" for size in ("8B", "70B")
    ]
    labels = distinct_labels([*names, "short"], 30)
    assert ("-8B-" in labels[names[0]], "-70B-" in labels[names[1]], labels["short"]) == (True, True, "short")
    twice = [f"{'x' * 30}{first}{'y' * 40}{second}{'z' * 30}" for first, second in ("aa", "ab", "ba")]
    assert len(set(distinct_labels(twice, 30).values())) == 3


def test_an_axis_of_december_names_no_other_month_for_it():
    axes = (canvas := Canvas()).subplots()
    axes.plot(np.array(["2026-12-10", "2026-12-31T12"], "datetime64[ms]"), [1, 2])
    use_dates(axes)
    canvas.draw_without_rendering()
    assert [tick.get_text() for tick in axes.get_xticklabels()] == ["15 Dec", "22 Dec", "01 Jan"]
    assert axes.xaxis.get_offset_text().get_text() == ""


@pytest.mark.parametrize(("value", "text"), [(2.311e-06, "0.000002311"), (0.5, "0.5"), (999.99, "1000"), (0, "0")])
def test_a_small_cost_is_written_without_an_exponent(value, text):
    assert quantity(value, "currency") == text


def test_a_strip_adds_holders_up_and_tells_a_gap_from_a_zero():
    hourly = [
        HourlyUse(30 * MINUTE, HOUR, 1, 1, 0, 0),
        HourlyUse(0, HOUR, 1, 3, 0, 0),
        HourlyUse(2 * HOUR, 3 * HOUR, 0, 4, 0, 0),
        HourlyUse(3 * HOUR, 4 * HOUR, 0, 0, 0, 2),
    ]
    (strip,) = held_and_busy(hourly)
    assert (strip.period, strip.areas) == (Window(0, 4 * HOUR), {"busy": [3, None, 0, None], "held": [8, None, 4, 2]})
    assert strip.outline(strip.areas["held"]) == "M0 100H0V0H1V100H2V50H3V75H4V100Z"


def test_use_over_time_keeps_every_peak_in_at_most_ninety_steps():
    ends = np.delete(np.arange(1, 181), [4, 5]) * 15.0 * MINUTE
    use = np.where(ends == 100 * 15 * MINUTE, 200, 51)
    peaks = peaks_over_time(Rows.of(("end", "use"), end=ends, use=use), "use", 180 * 15 * MINUTE)
    assert (peaks.step_seconds, peaks.percent_of_peak) == (1800, [26, 26, None, *[26] * 46, 100, *[26] * 40])
