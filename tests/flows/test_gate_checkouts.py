"""`compare` with a lake that many pull requests share: whose runs are judged, and what may not pass."""

import json
from xml.etree import ElementTree

import pytest
import yaml

import gpulake
from gpulake.schemas.config.file import load_config
from gpulake.tasks.launch.git import pull_request
from tests.flows.test_gate import land_main, speed
from tests.support.history import land_run, noisy
from tests.support.repository import ONLY_THE_TOOLS, Repository
from tests.support.series import iso

pytestmark = pytest.mark.slow

PULL_REQUEST = {"git_branch": "fix", "git_commit": "b" * 40, "pull_request": "7"}


@pytest.fixture
def in_pull_request(monkeypatch):
    monkeypatch.setenv("GITHUB_REF", "refs/pull/7/merge")


def test_a_checkouts_own_runs_are_judged_and_named_whoever_ran_last(user, monkeypatch):
    repository = Repository(user.folder / "code")
    user.configure(benchmarks={"serving": repository.benchmark()})
    land_main()
    commit = repository.commit(1)
    assert f"No run of serving is of the commit {commit[:10]}" in user("compare", code=2).err
    land_run(2, {"speed": 60}, git_commit=commit, git_branch="slow", pull_request="8")
    land_run(1, {"speed": 100}, **PULL_REQUEST)
    land_run(0, {"speed": 100}, git_branch="main", git_commit="c" * 40)
    for flags in ([], ["--last", 3], ["--baseline", "0" * 39 + "7"]):
        row = speed(user, *flags, code=3)
        assert (row["candidate_value"], row["candidate_commit"]) == (pytest.approx(60), commit)
    assert gpulake.compare("serving")[0].verdict == "regression"
    named = f"commit {commit[:10]}, branch slow, pull request 8"
    assert all(named in user("compare", "--format", form, code=3).out for form in ("table", "markdown"))
    assert (
        ElementTree.fromstring(user("compare", "--format", "junit", code=3).out).find(".//property").get("value")
        == named
    )
    assert user.one("SELECT count(*) FROM latest_verdicts") == 0
    assert speed(user, "--candidate", "main")["verdict"] == "no_change"


def test_imported_runs_know_no_commit_and_go_by_their_pull_request(user, monkeypatch):
    user.configure(
        benchmarks={"b": {"command": ["true"], "results": {"reader": "json", "metrics": {"speed": "speed"}}}}
    )
    for number in (7, 8):
        monkeypatch.setenv("CI_MERGE_REQUEST_IID", str(number))
        (user.folder / "result.json").write_text(json.dumps({"speed": number}))
        user("import", "result.json", "--name", "b")
    monkeypatch.setenv("CI_MERGE_REQUEST_IID", "7")
    assert [row["pull_request"] for row in user("compare", "--format", "json", code=1).json()] == ["7"]


def test_a_forks_main_enters_no_baseline(user, monkeypatch):
    land_main()
    for days_ago, value in zip(range(10, 2, -1), noisy(170, 8), strict=True):
        land_run(days_ago, {"speed": value}, git_branch="main", git_commit="e" * 40, pull_request="9")
    assert speed(user)["candidate_commit"] == "0" * 39 + "7"
    land_run(1, {"speed": 100}, **PULL_REQUEST)
    monkeypatch.setenv("GITHUB_REF", "refs/pull/7/merge")
    for flags in ([], ["--baseline", "main"]):
        assert speed(user, *flags)["baseline_value"] == pytest.approx(100, rel=0.02)
    monkeypatch.setenv("GITHUB_REF", "refs/pull/9/merge")
    assert speed(user, "--candidate", "main")["verdict"] == "improvement"


@pytest.mark.parametrize(
    ("variables", "number"),
    [
        ({"GITHUB_REF": "refs/pull/12/merge", "GITHUB_HEAD_REF": "main"}, "12"),
        ({"GITHUB_REF": "refs/heads/main", "GITHUB_HEAD_REF": "main"}, "main"),
        ({"GITHUB_REF": "refs/heads/main", "GITHUB_HEAD_REF": ""}, None),
        ({"BUILDKITE_PULL_REQUEST": "false"}, None),
        ({"BUILDKITE_PULL_REQUEST": "12"}, "12"),
        ({"CHANGE_ID": "12"}, "12"),
    ],
)
def test_ci_says_which_pull_request_it_builds(monkeypatch, variables, number):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert pull_request() == number


def test_failures_and_lost_figures_are_regressions_until_mended(user):
    for index, value in enumerate(noisy(100, 6)):
        land_run(20 - index, {"speed": value, "step_seconds": 1})
    for days_ago in (2, 1):
        land_run(days_ago, {"speed": 100})
    land_run(1, {}, status="timed_out")
    for flags in ([], ["--last", 2]):
        rows = user("compare", "--format", "json", *flags, code=3).json()
        assert {row["metric"] for row in rows if row["verdict"] == "regression"} == {"step_seconds", "failed_runs"}
    user("report")
    user.configure(compare={"accept": {"serving": {"figure": "*"}}})
    rows = user("compare", "--format", "json", code=3).json()
    assert [(row["metric"], row["verdict"]) for row in rows[:2]] == [
        ("failed_runs", "regression"),
        ("step_seconds", "accepted"),
    ]


@pytest.mark.parametrize(
    ("nights", "change", "code"),
    [(2, {}, 1), (6, {"params": {"size": 2}}, 1), (6, {"devices": [], "cpu_model": "other"}, 1), (0, {}, 0)],
)
def test_a_change_does_not_pass_for_want_of_a_baseline(user, in_pull_request, nights, change, code):
    land_main(count=nights)
    land_run(0, {"speed": 60}, **PULL_REQUEST | change)
    finished = user("compare", code=code)
    assert ("inconclusive, fails the gate" in finished.out) == ("has not shown that" in finished.err) == bool(code)


def test_a_renamed_benchmark_keeps_its_history(user):
    land_main()
    land_run(0, {"speed": 60}, benchmark="serving-v2", git_branch="main")
    for former, code, said in ((None, 3, "looks like serving under"), (["serving"], 3, "name serving → "), ([], 0, "")):
        user.configure(benchmarks={"serving-v2": {"command": ["true"], "former_names": former}})
        assert said in user("compare", code=code).out
    user.configure(benchmarks={"chat": {"command": ["true"], "former_names": ["chat"]}})
    assert '"chat" is still a benchmark' in user("compare", code=2).err


def test_a_changed_command_is_among_what_else_changed_and_the_same_one_shows_a_rename(user):
    repository = Repository(user.folder / "code")
    repository.commit(1)
    benchmark = repository.benchmark()
    user.configure(benchmarks={"old": benchmark}, compare=ONLY_THE_TOOLS)
    user("run")
    user.configure(benchmarks={"b": benchmark}, compare=ONLY_THE_TOOLS)
    user("run")
    assert "b looks like old under a new name" in user("compare").out
    changed = benchmark | {"command": [*benchmark["command"], "--batch", "64"], "env": {"MODE": "slow"}}
    user.configure(benchmarks={"b": changed}, compare=ONLY_THE_TOOLS)
    user("run")
    assert "Also changed for b: command none → --batch 64; env.MODE none → slow." in user("compare").out


def land_nights(days, value, **facts):
    return [
        land_run(day, {"step_seconds": own}, git_branch="main", **facts)
        for day, own in zip(days, noisy(value, len(days), 1), strict=True)
    ]


def step(user, code=0):
    return next(row for row in user("compare", "--format", "json", code=code).json() if row["metric"] == "step_seconds")


@pytest.mark.parametrize("way", ["suggested", "commit", "time"])
def test_an_accepted_slowdown_becomes_the_baseline_and_a_further_one_never_does(user, way):
    land_nights(range(20, 14, -1), 0.010, git_commit="a" * 40)
    (run,) = land_nights([10], 0.012, git_commit="b" * 40)
    suggested = user("compare", code=3).err.partition("set compare.accept to ")[2].strip(".\n")
    by_commit = {"serving": [{"figure": "step*", "up_to": "25%", "commit": "bbbbbbb"}]}
    accept = {"suggested": yaml.safe_load(suggested), "commit": by_commit, "time": {"serving": iso(run.started_at)}}[
        way
    ]
    user.configure(compare={"accept": accept})
    assert step(user)["verdict"] == "accepted"
    digests = [entry.digest for entry in load_config().acceptances("serving")]
    if way == "suggested":  # It counts from the first run that is made with it.
        land_nights([9], 0.012, accepted=digests)
    land_nights(range(7, 1, -1), 0.036, git_commit="c" * 40, accepted=digests)
    row = step(user, code=3)
    assert (row["baseline_value"], row["change_ratio"]) == (pytest.approx(0.012, rel=0.02), pytest.approx(2, rel=0.03))


def test_a_slowdown_beyond_what_was_accepted_moves_no_baseline(user):
    land_nights(range(20, 14, -1), 0.010, git_commit="a" * 40)
    land_nights(range(10, 3, -1), 0.015, git_commit="b" * 40)
    user.configure(compare={"accept": {"serving": [{"figure": "step*", "up_to": "25%", "commit": "bbbbbbb"}]}})
    assert step(user, code=3)["baseline_value"] == pytest.approx(0.010, rel=0.02)


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"up_to": 25}, "Expected a percentage"),
        ({"commit": "main"}, "A branch would move on"),
        ({"figur": "x"}, 'Did you mean "figure"?'),
        ({"reason": "why not"}, "Say what is accepted"),
        ("soon", "soon"),
    ],
)
def test_a_mistyped_acceptance_is_refused(user, entry, words):
    user.configure(compare={"accept": {"serving": entry}})
    assert words in user("compare", code=2).err


def test_a_run_that_failed_before_it_chose_its_gpu_counts_with_those_that_chose_one(user):
    land_main()
    land_run(2, {}, status="failed", git_branch="main", stated_hardware="8x Synthetic GPU")
    land_run(1, {"speed": 100}, git_branch="main")
    assert {row["hardware"] for row in user("compare", "--format", "json").json()} == {"1x Synthetic GPU"}
