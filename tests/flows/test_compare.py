"""`gpulake compare`, on synthetic histories and on a real benchmark."""

import json
from xml.etree import ElementTree

import pytest

from gpulake.schemas.records.measurements import Result
from tests.support.history import clock, land_run, noisy
from tests.support.series import iso
from tests.support.user import python, until

pytestmark = pytest.mark.slow


def land_history(count=8, **facts):
    for days_ago, speed in enumerate(noisy(100, count), 3):
        land_run(days_ago, {"speed": speed}, git_commit="a" * 40, series=clock(1980), **facts)


def verdicts(user, *flags, code=0):
    return {row["metric"]: row for row in user("compare", "--format", "json", *flags, code=code).json()}


def test_a_regression_exits_3_and_says_what_else_changed_in_every_format(user):
    land_history(tags={"host": "a"})
    run = land_run(0, {"speed": 80}, driver="580.2", git_commit="b" * 40, series=clock(1500), tags={"host": "<b>|"})
    row = verdicts(user, code=3)["speed"]
    assert (row["verdict"], json.loads(row["candidate_runs"]), len(json.loads(row["baseline_runs"]))) == (
        "regression",
        [run.run_id],
        8,
    )
    assert row["change_low"] < row["change_ratio"] == pytest.approx(-0.2, abs=0.01) and row["change_high"] < -0.1
    assert json.loads(row["changes"]) == [
        "commit aaaaaaaaaa → bbbbbbbbbb",
        "tag host a → <b>|",
        "driver 570.1 → 580.2",
        "gpu_sm_clock_hertz 1,980 MHz → 1,500 MHz",
    ]
    assert "1 regression, 0 improvements, 1 unchanged, 0 inconclusive." in user("compare", code=3).out
    markdown = user("compare", "--format", "markdown", code=3).out
    assert "| serving | speed | regression |" in markdown and r"\<b\>\|" in markdown
    (suite,) = ElementTree.fromstring(user("compare", "--format", "junit", code=3).out)
    assert (suite.get("tests"), suite.get("failures"), suite.find("testcase[failure]").get("name")) == (
        "2",
        "1",
        "speed",
    )
    assert user.one("SELECT count(*) FROM verdicts") == 0


def test_only_like_is_compared_with_like(user):
    land_history()
    for facts in (
        {"purpose": "proof"},
        {"purpose": "confirmation"},
        {"status": "failed"},
        {"devices": [], "cpu_model": "x"},
    ):
        land_run(2, {"speed": 500}, **facts)
    land_run(
        2,
        {},
        results=[Result(metric="speed", value=500, unit="tokens_per_second", better="higher", flag="low_coverage")],
    )
    land_run(1, {"speed": 100})
    land_run(0, {"speed": 10}, params={"size": 2})
    rows = [
        row for row in user("compare", "--format", "json").json() if row["metric"] == "speed" and row["hardware"] != "x"
    ]
    new, usual = rows
    assert (usual["verdict"], len(json.loads(usual["baseline_runs"]))) == ("no_change", 8)
    assert new["verdict"] == "inconclusive" and "parameter size none → 2" in new["changes"]


def test_a_batch_in_which_nothing_succeeded_is_not_passed_off_as_unchanged(user):
    land_history()
    land_run(0, {}, status="failed")
    assert [row["reason"] for row in verdicts(user, code=1).values()] == ["None of its runs succeeded."]


def test_a_lasting_regression_stands_until_it_is_accepted_or_ignored(user):
    land_history()
    runs = [land_run(days_ago, {"speed": speed}) for days_ago, speed in zip((2, 1, 0), noisy(80, 3), strict=True)]
    assert len(json.loads(verdicts(user, "--last", 3, code=3)["speed"]["candidate_runs"])) == 3
    assert "set compare.accept to {serving: " in user("compare", code=3).err
    user.configure(compare={"accept": {"serving": iso(runs[0].started_at)}})
    assert verdicts(user)["speed"]["verdict"] == "no_change"
    user.configure(compare={"ignore": ["spe*"]})
    assert list(verdicts(user)) == ["duration_seconds"]


def test_a_run_a_commit_or_a_tag_is_compared_with_another(user):
    land_history(tags={"branch": "main"})
    run = land_run(0, {"speed": 120}, git_commit="b" * 40, tags={"branch": "fast"})
    for baseline, candidate in (("aaaaaaa", "bbbbbbb"), ("branch=main", "fast"), ("main", run.run_id)):
        assert verdicts(user, "--baseline", baseline, "--candidate", candidate)["speed"]["verdict"] == "improvement"
    assert verdicts(user, "--baseline", "fast", "--candidate", "main", "--land", code=3)["speed"]["against"] == "fast"
    assert user.one("SELECT count(*) FROM latest_verdicts") == 0
    assert 'No run has "mian"' in user("compare", "--baseline", "mian", code=2).err
    assert 'Did you mean "serving"?' in user("compare", "servng", code=2).err


def test_landing_one_benchmarks_verdicts_leaves_the_others_latest(user):
    for name in ("a", "b"):
        land_run(0, {}, benchmark=name)
    for words in ([], ["a"], ["a"]):
        user("compare", "--land", *words)
    assert user.pairs("SELECT benchmark, count(*) FROM latest_verdicts GROUP BY 1") == {"a": 1, "b": 1}


# Real work that the clock times, rather than the CPU, so that a busy machine does not blur it.
WORK = """
import pathlib, time
planned = pathlib.Path("seconds").read_text().split()
pathlib.Path("seconds").write_text(" ".join(planned[1:] or planned))
took = []
for _ in range(5):
    began = time.perf_counter()
    time.sleep(float(planned[0]))
    took.append(time.perf_counter() - began)
print("took", min(took))
"""


@pytest.fixture
def timed(user, webhook):
    results = {"reader": "regex", "metrics": {"step": {"at": r"took (\S+)", "unit": "s", "better": "lower"}}}
    user.configure(
        benchmarks={"timed": {"command": python(WORK), "results": results, "params": {"n": 1}}},
        compare={"ignore": ["cpu_seconds", "duration_seconds", "memory*"]},
        notify={"webhook": webhook.url},
    )
    (user.folder / "seconds").write_text("0.1")
    for _ in range(6):
        user("run")
    return user.folder / "seconds"


def test_a_fifth_slower_is_caught_confirmed_and_reported_by_the_nightly_flow(user, timed, webhook, api):
    timed.write_text("0.12")
    assert "compare: regression" in user.finish(user.start("nightly"), code=3).out
    row = user.one("SELECT verdict, confirmation, change_ratio FROM latest_verdicts")
    assert row == {"verdict": "regression", "confirmation": "confirmed", "change_ratio": pytest.approx(0.2, abs=0.03)}
    assert user.pairs("SELECT purpose, count(*) FROM runs GROUP BY 1") == {"regular": 7, "confirmation": 2}
    (message,) = webhook.messages
    assert message["text"].count("timed n=1 got worse, confirmed by reruns: step +") == 1
    assert until(lambda: api.events("gpulake.benchmark.timed"), pause=0.3) == ["gpulake.regression"]
    assert "got worse, confirmed by reruns" in (user.folder / "lake/reports/latest.html").read_text()
    artifacts = {one["key"]: one["data"] for one in api("POST", "artifacts/latest/filter", {})}
    assert "**slower** timed: step, since" in artifacts["report"] and "It began at" in artifacts["compare"]
    user.finish(user.start("compare", "--confirm"), code=3)
    assert user.one("SELECT count(*) FROM runs") == 9  # Once confirmed, it is not run again.


def test_a_fluke_is_rerun_and_nobody_is_told(user, timed, webhook):
    timed.write_text("0.12 0.1")
    user("nightly")
    assert user.one("SELECT verdict, confirmation FROM latest_verdicts") == {
        "verdict": "inconclusive",
        "confirmation": "not_confirmed",
    }
    assert webhook.messages == []
