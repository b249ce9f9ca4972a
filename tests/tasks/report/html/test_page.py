"""The whole page: its order, outside text, and lakes of every kind."""

import shutil

import pytest

from gpulake.base.times import DAY, HOUR, now
from gpulake.flows.report import report
from gpulake.flows.runtime.start import start_flow
from gpulake.schemas.config.file import load_config
from tests.support.history import SECONDS, land_run
from tests.support.report import clipped, reported, rows_of, words_in
from tests.support.servers import ROOT

HOSTILE = '</title><script>alert(1)</script><img src="http://127.0.0.1:1/x"> $\\frac{$ \x1b[31m 日本'


def test_text_from_outside_stays_text_and_secrets_stay_out(user, browser, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "planted-secret")
    series = [("page", "vllm:num_requests_running", {"pod": HOSTILE, "namespace": "n"}, SECONDS, 1)]
    values = (HOSTILE, "$x^$", "_" + "w" * 300)
    for days_ago in (1, 0):
        for value in values:
            facts = {"params": {"p": value}, "series": series, "git_commit": f"{days_ago}\x01$a$", "notes": [HOSTILE]}
            land_run(days_ago, {HOSTILE: 1, "delay_seconds": 2}, **facts)
    land_run(0, {}, "other", status="failed", reason=f"planted-secret {HOSTILE}")
    page = reported(user, browser)
    assert "[redacted] </title><script>alert(1)</script>" in page.locator("#attention").inner_text()
    assert "planted-secret" not in page.content()
    shown = {row["p"] for row in rows_of(page, "Settings, the best first")}
    assert shown == {value.replace("\x1b[31m", "") for value in values}
    assert "$x^$" in words_in(page, " by p")
    assert clipped(page) == []


def test_an_empty_lake_gives_a_helpful_page_and_is_not_created(user, browser):
    assert "gpulake run --name first" in reported(user, browser).locator("section").inner_text()
    assert "There is no lake at" in user("report", "serving", code=2).err
    assert not (user.folder / "lake").exists()
    assert "Name another file with --output" in user("report", "--output", "no/such.html", code=2).err


def test_a_fleet_that_is_no_longer_collected_is_not_called_an_empty_lake(user, monkeypatch):
    shutil.copytree(ROOT / "tests/fixtures/lake-1", "lake")
    shutil.rmtree("lake/runs")
    newest = user.one("SELECT epoch_ms(max(slot_start)) AS at, max(dt) AS day FROM harvests")
    monkeypatch.setattr("gpulake.flows.report.now", lambda: max(now(), newest["at"] + 30 * DAY + HOUR))
    user("report")
    assert f"newest hour is of {newest['day']}" in (user.folder / "report.html").read_text()


def test_the_flow_stores_one_benchmarks_report_in_s3_and_leaves_the_whole_lakes_alone(user, s3):
    user.configure(lake=s3.lake)
    land_run(0, {"output_tokens_per_second": 321})
    user("run", "--name", "trainer", "--", "sh", "-c", "echo CUDA out of $0; exit 1", "memory", code=1)
    whole_address = start_flow(report, load_config(), False)
    address = start_flow(report, load_config(), False, benchmark="serving")
    whole, alone = s3.read_text(whole_address, "utf-8"), s3.read_text(address, "utf-8")
    assert "CUDA out of memory" in whole and "321 tokens/s" in whole
    assert "trainer" not in alone and "321 tokens/s" in alone
    assert s3.read_text(f"{s3.lake}/reports/latest.html", "utf-8") == whole
    assert s3.read_text(f"{s3.lake}/reports/latest-serving.html", "utf-8") == alone


def test_without_a_fleet_the_page_and_advise_say_what_was_not_measured(user, browser):
    land_run(0, {"speed": 1})
    page = reported(user, browser)
    assert "Not measured: Regressions, Waste, GPU health, Sizing, Capacity." in page.locator("#attention").inner_text()
    assert page.locator("#can-be-saved h2 b").inner_text() == "Not measured"
    assert "gpulake collect --profile dcgm" in page.locator("#not-measured").inner_text()
    user.configure(benchmarks={"b": {"command": ["true"]}})
    said = user("nightly").err
    assert "Waste: not measured." in said and "GPU health: not measured." in said

    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(17, 20, 24)"


@pytest.mark.parametrize("command", ["recommend", "waste", "health", "savings", "capacity"])
def test_a_time_far_in_the_future_is_not_taken_for_now(user, command):
    land_run(0, {"speed": 1})
    assert (
        "--as-of is 2100-01-01 00:00 UTC, which is in the future" in user(command, "--as-of", "2100-01-01", code=2).err
    )
