"""When a regression began, and with which commits."""

from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure as Canvas

from gpulake.base.times import format_minute
from gpulake.flows.report import write_report
from gpulake.schemas.config.file import load_config
from gpulake.tasks.advise.regressions.judge import Batch, Rules, against_history
from gpulake.tasks.advise.regressions.onset import first_bad_batch
from tests.support.history import land_run, noisy

RULES = Rules(worse=1, least_effect=0.02, chance=0.011, most_batches=20)


def onset(values):
    batches = [Batch(at, (str(at),), (value,)) for at, value in enumerate(values)]
    judged = against_history(batches[:-1], batches[-1:], RULES)
    assert judged.verdict == "regression"
    return first_bad_batch(batches, judged, RULES)


@pytest.mark.parametrize("place", [8, 25, 38, 39])
def test_a_step_is_dated_to_its_batch_under_noise(place):
    levels = np.where(np.arange(40) >= place, 1.15, 1)
    assert {onset(levels * noisy(1, 40, seed)) for seed in range(20)} == {place}


def test_of_two_steps_the_first_is_named_and_a_lone_outlier_on_either_side_moves_nothing():
    assert onset(noisy(1, 30) * np.repeat([1, 1.1, 1.4], 10)) == 10
    values = noisy(1, 30) * np.repeat([1, 1.2], 15)
    values[[13, 20]] = 5, 1
    assert onset(values) == 15


def test_the_ninth_of_sixteen_commits_is_named_by_the_command_and_marked_in_the_plot(user):
    runs = [
        land_run(16 - place, {"step_seconds": value * (1.2 if place >= 8 else 1)}, git_commit=f"{place + 1:02}" * 20)
        for place, value in enumerate(noisy(1, 16))
    ]
    said = user("compare", code=3).err
    assert f"It began at {format_minute(runs[8].started_at)} UTC. `git log 0808080808..0909090909` lists" in said
    assert "commit 0808080808 → 0909090909" in said
    row = user("compare", "--format", "json", code=3).json()[0]
    assert (row["last_good_run"], row["first_bad_run"]) == (runs[7].run_id, runs[8].run_id)

    page = write_report(load_config(), Path("report.html"), benchmark="serving")
    assert page.cards[0].lines[0].text.endswith("(0808080..0909090)")
    page.sections[0].charts[0].draw(canvas := Canvas())
    (step,) = (patch for patch in canvas.axes[0].patches if patch.get_label().startswith("began"))
    assert step.get_x() * 86_400_000 == pytest.approx(runs[7].started_at, abs=1000)
    assert (step.get_width(), list(canvas.axes[0].texts)) == (pytest.approx(1, abs=0.001), [])


@pytest.mark.parametrize("bad", [{"figures": {"speed": 50}}, {"figures": {}}, {"figures": {}, "status": "failed"}])
def test_runs_without_commits_give_a_date_also_where_they_fail_or_lose_their_figure(user, bad):
    for days_ago, value in zip(range(8, 2, -1), noisy(100, 6), strict=True):
        land_run(days_ago, {"speed": value})
    first, *_ = [land_run(days_ago, **bad) for days_ago in ([2] if "status" in bad else [2, 1])]
    said = user("compare", code=1 if "status" in bad else 3)
    assert f"It began at {format_minute(first.started_at)} UTC, with run {first.run_id}." in " ".join(said.out.split())
