"""Which runs `best` and the report rank."""

import json

import pytest

from tests.support.history import land_run

SPEEDS = {1: 100, 2: 180, 4: 300, 8: 250}


def land(days_ago, concurrency, speed=None, **facts):
    usual = {"params": {"concurrency": concurrency}, "batch_id": f"{days_ago}", "git_commit": "abc"}
    land_run(days_ago, {"output_tokens_per_second": speed or SPEEDS[concurrency]}, **usual | facts)


def ranked(user):
    return [json.loads(row["params"])["concurrency"] for row in user("best", "serving", "--format", "json").json()]


def test_a_sweep_that_landed_a_row_at_a_time_is_ranked_whole(user):
    rows = "".join(
        f"serving,2026-03-0{day} 02:00,speed,{speed},higher,{load}\n"
        for day, (load, speed) in enumerate(SPEEDS.items(), 1)
    )
    (user.folder / "sweep.csv").write_text(f"benchmark,time,metric,value,better,concurrency\n{rows}")
    user("import", "sweep.csv")
    assert ranked(user) == [4, 8, 2, 1]
    user("report")
    assert "of 4 batches from 2026-03-01 02:00 to 2026-03-04 02:00 UTC" in (user.folder / "report.html").read_text()


def test_a_setting_that_runs_again_replaces_only_its_own_runs(user):
    for concurrency in SPEEDS:
        land(90, concurrency)
    land(2, 4, speed=200)
    land(1, 1, status="cancelled")
    assert ranked(user) == [8, 4, 2, 1]


@pytest.mark.parametrize(
    ("earlier", "later", "words"),
    [
        ({"git_commit": "old"}, {}, "at another commit"),
        ({"cluster": "west"}, {}, "on another cluster"),
        ({"stated_hardware": "1x H200"}, {}, "on other hardware"),
        ({"tags": {"engine": "1"}}, {"tags": {"engine": "2"}}, "with other tags"),
        ({"git_commit": None}, {"git_commit": None}, "over 30 days earlier, at no known commit"),
        (
            {"attachments": {"definition.yaml": b"command: [a]"}},
            {"attachments": {"definition.yaml": b"command: [b]"}},
            "under another definition of the benchmark",
        ),
        ({}, {"purpose": "probe"}, "before the latest search"),
        ({"stated_hardware": "2x Synthetic GPU"}, {"tags": {"note": "again"}}, None),
        (
            {"attachments": {"definition.yaml": b"repeats: 2"}},
            {"attachments": {"definition.yaml": b"repeats: 3"}},
            None,
        ),
    ],
)
def test_runs_that_are_not_comparable_are_left_out_and_named(user, earlier, later, words):
    land(40, 4, **earlier)
    land(1, 2, **later)
    assert ranked(user) == ([2] if words else [4, 2])
    assert (f"Left out: 1 setting that last ran {words} (concurrency=4)." in user("best", "serving").out) == bool(words)
