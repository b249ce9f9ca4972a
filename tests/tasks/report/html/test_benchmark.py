"""A benchmark's results on the page are those of `gpulake best`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure as Canvas

from gpulake.base.text import quantity
from gpulake.flows.report import write_report
from gpulake.schemas.config.file import load_config
from gpulake.schemas.records.measurements import Result
from gpulake.tasks.report.html.charts import RED
from tests.support.history import land_run
from tests.support.report import clipped, reported, rows_of, table_box, tiles_of, words_in
from tests.support.servers import ROOT

SLO = "time_to_first_token_seconds.p99 < 500ms"
TABLE = "Settings, the best first"
# By slots and users: seconds to the first token, and tokens a second.
SWEEP = {(1, 2): (0.09, 100), (1, 16): (1.2, 950), (4, 2): (0.08, 110), (4, 16): (0.4, 900), (4, 128): (9, 1500)}


def land_sweep(user, slo=SLO, errors=(1,)):
    user.configure(benchmarks={"serving": {"command": ["true"], "slo": [slo]}})
    for place, ((slots, users), (delay, speed)) in enumerate(SWEEP.items()):
        for error in errors:
            results = [
                Result(metric="time_to_first_token_seconds", stat="p99", value=delay, unit="seconds", better="lower"),
                Result(metric="request_latency_seconds", stat="p99", value=3 * delay, unit="seconds", better="lower"),
                Result(
                    metric="output_tokens_per_second", value=speed * error, unit="tokens_per_second", better="higher"
                ),
                Result(metric="cost", value=0.25, unit="currency"),
            ]
            land_run(0.3 - place / 100, {}, results=results, params={"slots": slots, "users": users, "port": 8000})
    land_run(0.2, {}, params={"slots": 1, "users": 128, "port": 8000}, status="failed", reason="It crashed.")


def page_of(benchmark):
    return write_report(load_config(), Path("report.html"), benchmark=benchmark)


def results_of(benchmark):
    return page_of(benchmark).sections[0]


def test_a_first_sweep_leads_with_the_winner_the_cost_and_a_table_that_sorts(user, browser):
    land_sweep(user, errors=(1, 1.01, 0.98))
    land_run(0, {"other_seconds": 1}, "another")
    page = reported(user, browser, "serving")
    text = page.locator("main").inner_text()
    assert "inconclusive" not in text and "another" not in text
    assert "The runner-up, slots=4 users=2, is behind by more than noise." in text
    tiles = tiles_of(page, "benchmark-serving")
    assert (tiles["Best setting"], tiles["Output throughput"]) == ("slots=4 users=16", "900 tokens/s")
    assert (tiles["Cost of this sweep"], "15 of its 16 runs" in text) == ("3.75", True)

    ranked = user("best", "serving", "--format", "json").json()
    rows = rows_of(page, TABLE)
    assert [row["Outcome"] for row in rows] == ["best", "met", "met", "missed", "missed", "failed"]
    assert "port" not in rows[0]
    for row, expected in zip(rows, ranked, strict=True):
        params, speed = json.loads(expected["params"]), expected["output_tokens_per_second"]
        assert (row["slots"], row["users"]) == (str(params["slots"]), str(params["users"]))
        assert row["Output throughput"] == ("" if speed is None else quantity(speed, "tokens_per_second"))
        assert row["detail"] == (expected["reason"] or "")

    heading = table_box(page, TABLE).get_by_role("button", name="Time to first token p99")
    heading.click()
    falling = ["9 s", "1.2 s", "400 ms", "90 ms", "80 ms"]
    assert [row["Time to first token p99"] for row in rows_of(page, TABLE)] == [*falling, ""]
    heading.press("Enter")
    assert [row["Time to first token p99"] for row in rows_of(page, TABLE)] == [*reversed(falling), ""]
    assert {"target 500 ms", "slots=1", "slots=4", "best", "a setting failed", "128"} <= words_in(
        page, "first token p99 by users"
    )
    assert clipped(page) == []


def test_the_plots_put_each_figure_at_its_setting_and_leave_a_gap_for_a_failed_one(user):
    land_sweep(user)
    charts = results_of("serving").charts
    assert [chart.caption for chart in charts[:3]] == [
        "Time to first token p99 by users",
        "Request latency p99 by users",
        "Output throughput by users",
    ]
    charts[0].draw(canvas := Canvas())
    lines = canvas.axes[0].lines
    one_slot, four_slots = (line.get_xydata() for line in lines if len(line.get_xdata()) == 3)
    np.testing.assert_equal(one_slot, [[2, 0.09], [16, 1.2], [128, np.nan]])
    np.testing.assert_equal(four_slots, [[2, 0.08], [16, 0.4], [128, 9]])
    assert [line.get_ydata()[0] for line in lines if line.get_color() == RED] == [0.5]

    charts[-1].draw(canvas := Canvas())
    said = {(text.get_text(), text.xy[1]) for text in canvas.axes[0].texts if not np.isnan(text.xy[1])}
    assert said == {("2", 100), ("16", 950), ("2", 110), ("16", 900), ("128", 1500)}


@pytest.mark.parametrize(
    ("slo", "words"),
    [
        ("time_to_first_token_seconds.p99 < 1ms", "No setting meets"),
        ("request_latency_second.p99 < 1s", 'Did you mean "request_latency_seconds.p99"?'),
    ],
)
def test_no_winner_is_named_where_the_target_is_missed_or_misspelt(user, slo, words):
    land_sweep(user, slo)
    page = page_of("serving")
    assert words in page.sections[0].answer
    assert [tile.label for tile in page.sections[0].tiles] == ["Cost of this sweep"]
    assert [line.kind for line in page.cards[0].lines if words in line.text] == ["missed"]


def test_a_failed_run_shows_the_end_of_its_log_and_an_unknown_benchmark_is_refused(user):
    script = "seq 1000 1100; echo '<b>CUDA' out of memory >&2; exit 1"
    user("run", "--name", "trainer", "--", "sh", "-c", script, code=1)
    user("report", "trainer")
    page = (user.folder / "report.html").read_text()
    assert "1100\n&lt;b&gt;CUDA out of memory</pre>" in page and "\n1050\n" not in page
    assert 'no runs of "traner". Did you mean "trainer"?' in user("report", "traner", code=2).err

    user("exclude", "latest", "--reason", "A bad node.")
    user("report", "trainer")
    page = (user.folder / "report.html").read_text()
    assert "Its runs are all excluded" in page and "out of memory" not in page


def test_the_lake_that_was_written_on_an_h100_shows_its_figures(user):
    shutil.unpack_archive(ROOT / "tests/fixtures/h100-lake-1.tar.xz", filter="data")
    page = page_of("matmul")
    (row,) = page.sections[0].parts[0].rows
    assert {cell.heading: cell.text for cell in row.cells}["Peak GPU memory"] == "12.08 GiB"
    assert "throttled" in row.detail
    assert not page.synthetic_label
