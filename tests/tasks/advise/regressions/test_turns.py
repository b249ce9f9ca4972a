"""The verdicts of `ab`, from given rounds."""

from dataclasses import replace

import pytest

from benchmarks import decisions
from gpulake.schemas.config.compare import Compare
from gpulake.schemas.records.measurements import Health, Result
from gpulake.tasks.advise.regressions.turns import Contest, Round, judge_rounds
from gpulake.tasks.report.verdicts import verdicts_markdown

FAILS = "fails"
UNREAD = Health(source="results", query="regex", status="failed", detail='Nothing matches the pattern of "step".')
CPU = Result(origin="telemetry", metric="cpu_seconds", value=1, better="lower")


def run(step, better="lower", params="{}"):
    """`step` is the tool's figure, None where the tool's output could not be read, or FAILS."""
    row = replace(decisions.a_run().row, params=params)
    if step == FAILS:
        return replace(decisions.a_run(), row=replace(row, status="failed", reason="It crashed."))
    results = [CPU] if step is None else [CPU, Result(metric="step", value=step, better=better)]
    return replace(decisions.a_run(), row=row, results=results, sources=[UNREAD] if step is None else [])


def look(base, head, better="lower", **settings):
    rounds = [Round([run(old, better)], [run(new, better)]) for old, new in zip(base, head, strict=True)]
    return judge_rounds(rounds, Contest("main", 16, Compare(**settings)))


def verdicts(judged):
    return {row.metric: row.verdict for row in judged.rows if row.metric != "cpu_seconds"}


def test_a_head_that_fails_every_second_run_is_a_regression_that_the_markdown_shows():
    early, later = look([1] * 4, [1, FAILS] * 2), look([1] * 8, [1, FAILS] * 4)
    assert (early.is_settled, later.is_settled) == (False, True)
    assert verdicts(later) == {"failed_runs": "regression", "step": "no_change"}
    assert (later.rows[0].baseline_value, later.rows[0].candidate_value) == (0, 0.5)
    assert "4 of its 8 runs failed, and none of the baseline's 8. It crashed." in verdicts_markdown(later.rows)


@pytest.mark.parametrize(
    ("base", "head", "verdict"), [(0, 1, "regression"), (1, 2, "inconclusive"), (1, 8, "regression")]
)
def test_failures_count_where_the_base_has_none_or_clearly_fewer(base, head, verdict):
    judged = look([FAILS] * base + [1] * (16 - base), [1] * (16 - head) + [FAILS] * head)
    assert verdicts(judged)["failed_runs"] == verdict


@pytest.mark.parametrize("head", [[None] * 4, [1, 1, None, 1]])
def test_a_lost_figure_fails_under_its_own_name(head):
    judged = look([1] * 4, head, ignore=["cpu_seconds"])
    assert verdicts(judged) == {"step": "regression"} and UNREAD.detail in judged.rows[0].reason


def test_results_that_neither_side_can_read_do_not_pass_on_telemetry_alone():
    rows = look([None] * 4, [None] * 4).rows
    assert [(row.metric, row.is_blocking) for row in rows] == [("results", True), ("cpu_seconds", False)]


def test_a_new_figure_is_no_fault():
    assert not any(row.is_blocking or row.verdict == "regression" for row in look([None] * 4, [1] * 4).rows)


def test_a_throughput_that_falls_to_zero_is_a_regression():
    assert verdicts(look([9] * 4, [0] * 4, better="higher")) == {"step": "regression"}


def test_a_figure_that_looks_much_worse_does_not_pass_for_being_noisy():
    (step,) = (row for row in look([1] * 16, [0.7, 3.2] * 8).rows if row.metric == "step")
    assert (step.verdict, step.is_blocking) == ("inconclusive", True)


def test_a_point_of_the_tools_sweep_that_the_head_drops_is_a_regression():
    rounds = [Round([run(1, params='{"n":1}'), run(1, params='{"n":2}')], [run(1, params='{"n":1}')]) for _ in range(4)]
    worst = judge_rounds(rounds, Contest("main", 16, Compare())).rows[0]
    assert (worst.verdict, worst.params) == ("regression", '{"n":2}')


@pytest.mark.parametrize(
    ("thresholds", "verdict"),
    [({"st*": "10%"}, "no_change"), ({"synthetic/step": "0.1"}, "no_change"), ({"other/step": "10%"}, "regression")],
)
def test_a_figure_has_its_own_threshold(thresholds, verdict):
    assert verdicts(look([1] * 4, [1.08] * 4, thresholds=thresholds)) == {"step": verdict}


def test_a_short_seeded_simulation_keeps_false_alarms_rare_and_finds_five_percent():
    assert decisions.ab_trials(0, 200)[0] <= 0.015
    assert decisions.ab_trials(0.05, 50)[0] >= 0.95
