"""Timelines favour the measured phase, keep one colour a thing, and show requests."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure as Canvas

from gpulake.base.times import HOUR, Window, now
from gpulake.schemas.config.file import load_config
from gpulake.schemas.tables import RequestRow
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.report.html.timelines.drawing import colours_of, draw_timeline
from gpulake.tasks.report.html.timelines.lines import TimeAxis, read_timeline, thinned
from tests.support.history import land_run, serving_telemetry


@pytest.fixture
def timeline(user):
    """Of a run that warms up for 100 s, and is measured for 18."""
    at = now() - HOUR
    run = land_run(0, {}, series=serving_telemetry(1980), measured=Window(at + 100_000, at + 118_000))
    return read_timeline(Snapshot(load_config()), run.unit)


def panels_of(timeline):
    draw_timeline(timeline, colours_of([timeline]), canvas := Canvas())
    return {axes.get_title("left"): axes for axes in canvas.axes}


def test_a_long_warm_up_is_squeezed_and_keeps_its_peak(timeline):
    memory = panels_of(timeline)["GPU memory (GiB)"]
    left, right = memory.get_xlim()
    assert 1 / (right - left) > 0.8
    places, gib = memory.lines[0].get_data()
    assert left < places[np.nanargmax(gib)] < 0
    assert np.nanmax(gib) == pytest.approx(70e9 / 2**30)


def test_a_gpu_and_a_server_each_keep_one_colour_in_every_panel(timeline):
    colours = {title: {line.get_color() for line in axes.lines} for title, axes in panels_of(timeline).items()}
    (of_gpu,) = {colour for title, own in colours.items() if title.startswith(("GPU", "SM")) for colour in own}
    (of_server,) = {colour for title, own in colours.items() if not title.startswith(("GPU", "SM")) for colour in own}
    assert (of_gpu != of_server, len(colours)) == (True, 8)


def test_a_few_requests_are_bars_and_each_of_many_is_a_dot(timeline):
    start = timeline.axis.measured.start
    request = RequestRow(request_index=0, started_at=start + 9000, time_to_first_token_seconds=1.8, latency_seconds=4.5)
    failed = RequestRow(request_index=1, started_at=start + 13_500, error="It timed out.")
    few = panels_of(replace(timeline, requests=[request, failed]))["2 requests (1 failed), in the order sent"]
    bars = [(bar.get_x(), bar.get_width()) for bars in few.containers for bar in bars if bar.get_width() > 0]
    np.testing.assert_allclose(bars, [(0.5, 0.25), (0.5, 0.1)])
    assert few.lines[0].get_xydata().tolist() == [[0.75, 2]]

    many = panels_of(replace(timeline, requests=[request] * 5000))["5,000 requests: time taken (s), by when sent"]
    assert [list(line.get_ydata()) for line in many.lines] == [[4.5] * 5000, [1.8] * 5000, []]


def test_thinning_keeps_every_peak_and_leaves_gaps_as_gaps():
    ts = np.concatenate([np.arange(100_000), np.arange(100_010, 200_000)]) * 1000
    values = np.ones(len(ts))
    values[[12_345, 150_000]] = 9, -3
    axis = TimeAxis(Window(0, 200_000_000), Window(0, 200_000_000))
    places, kept = thinned(ts, axis.places_of(ts), values, 1000)
    assert len(kept) < 900
    assert (np.nanmax(kept), np.nanmin(kept)) == (9, -3)
    assert places[np.nanargmax(kept)] == pytest.approx(12_345 / 200_000)
    assert np.isnan(kept).sum() == 1


def test_activity_is_drawn_against_the_whole(user):
    series = [("nvml", "nvml_gpu_utilization_percent", {"gpu_uuid": "GPU-synthetic"}, np.arange(121), 7)]
    run = land_run(0, {}, series=series)
    (activity,) = panels_of(read_timeline(Snapshot(load_config()), run.unit)).values()
    assert (np.nanmax(activity.lines[0].get_ydata()), *activity.get_ylim()) == pytest.approx((7, 0, 110))
