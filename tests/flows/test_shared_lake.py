"""A pull request's runs in a shared lake change nobody else's answers."""

import json

import pytest

from gpulake.base.times import now
from gpulake.schemas.config.file import load_config
from gpulake.tasks.advise.standing import read_standing
from gpulake.tasks.exporter.pipeline import lake_health
from gpulake.tasks.lake.query import Snapshot
from tests.support.history import SECONDS, land_run

GIB = 2**30
MAIN, PULL_REQUEST = {"git_commit": "a" * 40}, {"git_commit": "b" * 40, "pull_request": "7"}


def holding(gibibytes):
    return [
        ("host", f"tree_memory{peak}_bytes", {"tree": "server"}, SECONDS, gibibytes * GIB) for peak in ("", "_peak")
    ]


def ranked(user):
    rows = user("best", "serving", "--format", "json").json()
    return sorted((json.loads(row["params"])["batch"], row["speed"]) for row in rows)


def test_only_a_pull_requests_own_ci_ranks_its_runs(user, monkeypatch):
    land_run(1, {"speed": 5}, params={"batch": 8}, **PULL_REQUEST)
    assert ranked(user) == [(8, 5)]  # There is nothing else to rank.
    for batch in (8, 16):
        land_run(2, {"speed": 10 * batch}, params={"batch": batch}, **MAIN)
    assert ranked(user) == [(8, 80), (16, 160)]
    monkeypatch.setenv("GITHUB_REF", "refs/pull/9/merge")
    assert ranked(user) == [(8, 80), (16, 160)]
    monkeypatch.setenv("GITHUB_REF", "refs/pull/7/merge")
    assert ranked(user) == [(8, 5)]


def test_advice_that_lands_is_sized_from_merged_code(user, monkeypatch):
    for days_ago in (0.5, 0.4, 0.3):
        land_run(days_ago, {"speed": 100}, series=holding(4), **MAIN)
    land_run(0, {"speed": 100}, series=holding(40), **PULL_REQUEST)

    def advised_gibibytes(*flags):
        rows = user("recommend", "--format", "json", *flags).json()
        return max(row["request_value"] or 0 for row in rows if row["resource"] == "memory") / GIB

    assert 4 < advised_gibibytes() < 6
    monkeypatch.setenv("GITHUB_REF", "refs/pull/7/merge")
    assert 40 < advised_gibibytes() < 60
    assert 4 < advised_gibibytes("--land") < 6


def test_a_pull_requests_failure_raises_no_alarm_and_its_success_ends_none(user):
    user.configure(cluster="synthetic", benchmarks={"serving": {"command": ["true"], "nightly": True}})
    last_night = land_run(3, {"speed": 100}, **MAIN)
    land_run(0.1, {"speed": 100}, **PULL_REQUEST)
    land_run(0, {}, status="failed", **PULL_REQUEST)
    config = load_config()

    standing = read_standing(Snapshot(config), config, "serving", now(), None)
    assert (standing.failures, standing.troubles, standing.last_ended_at) == ([], [], last_night.ended_at)
    own = read_standing(Snapshot(config), config, "serving", now(), "7")
    assert (len(own.failures), [trouble.status for trouble in own.troubles]) == (1, ["failed"])

    points = {(point.family.name, point.labels.get("status")): point.value for point in lake_health(config)}
    assert points["gpulake_last_success_timestamp_seconds", None] == pytest.approx(last_night.ended_at / 1000, abs=1)
    assert points["gpulake_recent_runs", "failed"] == 0
