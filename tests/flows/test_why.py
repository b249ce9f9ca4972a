"""Steps, traces and causes, through the commands."""

import pytest

import gpulake
from tests.support.report import clipped, reported, words_in
from tests.support.training import save_trace, trainer

pytestmark = pytest.mark.slow


def run(user, command, name="train"):
    user("run", "--name", name, "--", *command)
    return user.one("SELECT arg_max(run_id, started_at) FROM runs")


def why(user, *words):
    return {row["cause"]: row["seconds"] for row in user("why", *words, "--format", "json").json()}


def test_a_runs_lines_are_timed_as_they_arrive_and_its_causes_add_up(user, gpus):
    gpus("h100")
    user.configure(advise={"prices": {"gpu": 3600}})
    usual, paused = run(user, trainer(step=0.03)), run(user, trainer(step=0.03, pause=3))
    assert user.pairs("SELECT step, pause_seconds FROM steps WHERE pause_seconds > 2") == {
        21: pytest.approx(3, abs=0.5)
    }
    figures = user.pairs("SELECT metric, value FROM results WHERE run_id = $1 AND stat IN ('value', 'mean')", usual)
    assert (figures["step_seconds"], figures["tokens_per_second"]) == pytest.approx((0.03, 100 / 0.03))
    step = (figures["steady_seconds"] + figures["pause_seconds"]) / figures["steady_steps"]
    assert (figures["cost_per_step"], figures["cost_per_million_tokens"]) == pytest.approx((step, 300), rel=0.01)
    assert figures["gpu_joules_per_step"] == pytest.approx(figures["gpu_power_mean_watts"] * step, rel=0.2)

    causes = why(user, paused, "--against", usual)
    lengths = user.pairs("SELECT run_id, value FROM results WHERE metric = 'duration_seconds'")
    assert (next(iter(causes)), sum(causes.values())) == ("pauses", pytest.approx(lengths[paused] - lengths[usual]))
    assert gpulake.why(paused)[0].cause == "pauses"
    assert "so this is where its time went" in user("why", usual).out
    assert "Name another with --against" in user("why", usual, "--against", usual, code=2).err


def log_of(step_ms, slow_every=0):
    return "".join(
        f"took {step_ms * (3 if slow_every and step % slow_every == 0 else 1)} ms\n" for step in range(1, 102)
    )


def test_a_series_is_judged_whole_an_older_history_raises_no_alarm_and_a_regression_has_its_cause(user, s3, browser):
    results = {"reader": "regex", "metrics": {"took": {"at": r"took (\S+)", "unit": "ms"}}}
    user.configure(lake=s3.lake, benchmarks={"train": {"command": ["true"], "results": results}})

    def night(text):
        (user.folder / "train.log").write_text(text)
        user("import", "train.log", "--name", "train")

    for step_ms in (20, 20.1, 19.9, 20.05, 19.95):
        night(f"took {step_ms} ms")
    for step_ms in (20, 20.1, 19.9, 20.05, 19.95):
        night(log_of(step_ms))
        user("compare")
    night(log_of(20, slow_every=4))
    rows = {row["stat"]: row for row in user("compare", "--format", "json", code=3).json()}
    assert {stat: row["verdict"] for stat, row in rows.items()} == {
        "mean": "regression",
        "p99": "regression",
        "p50": "no_change",
    }
    assert (rows["mean"]["cause"], rows["mean"]["cause_seconds"]) == ("steps", pytest.approx(1, abs=0.01))
    for form in ("table", "markdown"):
        assert "The leading cause for train is steps, +1" in user("compare", "--format", form, code=3).out
    page = reported(user, browser)
    assert "Cause: steps" in page.locator("#attention").inner_text()
    assert {"this run", "baseline"} <= words_in(page, "Steps over time") & words_in(page, "Where the time of a run")
    assert clipped(page) == []


def test_a_trace_too_large_to_keep_is_read_and_its_run_stays_out_of_the_baseline(user):
    trace = save_trace(user.folder / "saved.json", steps=50)
    command = ["cp", str(trace), "{{ output_dir }}/trace.json"]
    user.configure(benchmarks={"train": {"command": command, "keep_output": "1KiB"}})
    user("run")
    assert user.one(
        "SELECT is_profiled, list(kind ORDER BY kind) AS kinds FROM runs JOIN kernels USING (run_id) GROUP BY 1"
    ) == {
        "is_profiled": True,
        "kinds": ["communication", "compute", "copy"],
    }
    profiled, plain = user.one("SELECT run_id FROM runs"), run(user, ["true"])
    user.configure(benchmarks={"train": {"command": command}})
    user("run")
    baselines = {row["candidate_runs"]: row["baseline_runs"] for row in user("compare", "--format", "json").json()}
    assert sorted(baselines.values()) == [f'["{profiled}"]', "[]"] and baselines[f'["{plain}"]'] == "[]"


def test_imported_traces_land_once_and_are_compared_for_a_step(user):
    for name, sizes in (("usual", {}), ("slow", {"loader": 400})):
        for _ in range(2):
            user("import", save_trace(user.folder / f"{name}.json.gz", **sizes), "--name", name)
    ids = user.pairs("SELECT benchmark, run_id FROM runs")
    (first, *_) = user("why", ids["slow"], "--against", ids["usual"], "--format", "json").json()
    assert (first["cause"], first["seconds"], first["per"]) == ("host", pytest.approx(2e-4), "step")
    assert "the GPU waited for the loader" in first["evidence"]
    (user.folder / "cut.json").write_text('{"traceEvents": [{"ph": "X", "cat": "ker')
    assert "is cut short or damaged. Nothing was imported." in user("import", "cut.json", code=2).err
