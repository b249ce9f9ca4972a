"""Trainers' logs and profilers' traces, as figures and rows."""

import json
import shutil
from datetime import UTC
from types import SimpleNamespace

import numpy as np
import pytest

from gpulake.base.times import Window
from gpulake.tasks.lake.arrivals import line_times, note_arrivals
from gpulake.tasks.results.document import Document
from gpulake.tasks.results.read import candidates
from gpulake.tasks.results.training import read_training, trace_file
from gpulake.tasks.results.training.logged import Logged, TrainingLog
from gpulake.tasks.results.training.phases import Occasion
from gpulake.tasks.results.training.step_figures import of_trainer
from tests.support.results import read, save
from tests.support.servers import ROOT
from tests.support.training import save_trace
from tests.support.user import SHARED, needs_shared_data

FIXTURES = ROOT / "tests/fixtures/training"
T0 = 1_770_000_000_000


def easy(parsed):
    values = {
        f"{own.case_name} {own.metric} {own.stat}".removesuffix(" value").strip(): own.value for own in parsed.results
    }
    return SimpleNamespace(**vars(parsed), values=values, rows=parsed.tool_rows)


def attempt(path):
    return read_training([Document(file, UTC) for file in candidates(path)], Occasion())


def trained(path):
    training = attempt(path)
    assert training.problems == []
    return easy(training.parsed)


def launched(seconds, ends, lifetime, warmup=0):
    """`ends` are when the steps' lines arrived, in seconds since the launch."""
    steps = [Logged(place + 1, {"step_seconds": own} if own else {}, None, place) for place, own in enumerate(seconds)]
    log = TrainingLog(steps, T0 + 1000 * np.array(ends, float))
    return easy(of_trainer(log, Occasion(Window(T0, T0 + 1000 * lifetime), warmup)))


def phases(run):
    return [run.values[f"{name}_seconds"] for name in ("startup", "steady", "pause", "ending")]


def test_slow_first_steps_are_start_up_and_the_phases_add_up_to_the_run():
    seconds = [9, 3, *[1] * 20]
    ends = 5 + np.cumsum(seconds) + 6 * (np.arange(22) >= 12)
    run = launched(seconds, ends, lifetime=45)
    assert phases(run) == pytest.approx([17, 20, 6, 2])
    assert [run.values[name] for name in ("step_seconds mean", "time_to_first_step_seconds", "steady_steps")] == [
        1,
        14,
        20,
    ]
    assert [(row.step, row.pause_seconds) for row in run.rows if row.pause_seconds] == [(13, pytest.approx(6))]
    assert [row.is_startup for row in run.rows[:3]] == [True, True, False]


def test_lines_that_a_buffer_held_back_make_no_pause():
    run = launched([1] * 20, np.repeat([12, 22], 10), lifetime=23)
    assert phases(run) == pytest.approx([2, 20, 0, 1])


def test_steps_that_are_often_slow_are_steps_and_a_warm_up_is_left_out():
    seconds = [0.06 if number % 4 == 3 else 0.02 for number in range(100)]
    run = launched(seconds, 1 + np.cumsum(seconds), lifetime=5)
    assert [run.values[f"step_seconds {stat}"] for stat in ("p50", "mean", "p99")] == pytest.approx([0.02, 0.03, 0.06])
    assert phases(run)[2] == 0
    assert launched([1.2] * 5 + [1] * 5, np.cumsum([1.2] * 5 + [1] * 5), 11, 6000).values["step_seconds mean"] == 1


def test_without_logged_times_arrivals_give_them_and_quick_steps_have_only_a_mean():
    assert launched([None] * 5, [3, 4, 5, 6, 7], lifetime=8).values["step_seconds p50"] == 1
    quick = launched([None] * 101, 1 + np.arange(101) // 4 * 0.02, lifetime=2)
    assert (quick.values["step_seconds mean"], "step_seconds p50" in quick.values) == (pytest.approx(0.005), False)


def test_a_line_arrives_when_its_end_does(tmp_path):
    (log := tmp_path / "log").write_bytes("é\r\nbar\rlast".encode())
    note_arrivals(tmp_path / "journal", {10: 2, 20: 8, 30: 12})
    assert line_times(log, tmp_path / "journal").tolist() == [20, 20, 30]


LOGS = {
    "megatron": " [2026-01-05 10:00:{second:02}] iteration {step:8}/ 100 | consumed samples: {samples} | "
    "elapsed time per iteration (ms): 500.0 | throughput per GPU (TFLOP/s/GPU): 400.0 | "
    "global batch size: 8 | lm loss: {loss:E} |",
    "nemo": "Training epoch 0, iteration {step}/99 | lr: 1e-05 | global_batch_size: 8 | global_step: {step} | "
    "reduced_train_loss: {loss} | train_step_timing in s: 0.5 | tokens_per_sec_per_gpu: 1.24e+04",
    "nemo's bar": "Epoch 0: :  10%|#| {step}/99 [00:10<01:30, reduced_train_loss={loss}, global_step={step}.0, "
    "consumed_samples={samples}, train_step_timing in s=0.500]",
    "torchtitan": "[titan] 2026-01-05 10:00:{second:02},000 - root - INFO - \x1b[31mstep: {step:2}  "
    "\x1b[32mloss: {loss}  memory: 39.12GiB(49.50%)  tps: 12,400  tflops: 400.00  mfu: 41.30%\x1b[39m",
    "json": '{{"step": {step}, "loss": {loss}, "step_seconds": 0.5, "samples": 8}}',
}
RATES = {
    "megatron": {"samples_per_second": 16, "flops_per_second_per_gpu": 4e14},
    "nemo": {"samples_per_second": 16, "tokens_per_second_per_gpu": 12_400},
    "torchtitan": {"tokens_per_second_per_gpu": 12_400, "mfu_ratio": 0.413},
}


@pytest.mark.parametrize("name", LOGS)
def test_each_trainers_log_gives_its_steps_once_for_all_ranks(tmp_path, name):
    lines = [
        f"{rank}: " + LOGS[name].format(step=2 * number, second=number, samples=16 * number, loss=6 - number)
        for number in range(1, 6)
        for rank in range(2)
    ]
    others = ["validate step: 4  loss: 9.0  memory: 1GiB", '{"event": "done"}']
    run = trained(save(tmp_path / "train.log", "\n".join([*lines, *others])))
    assert [(row.step, row.loss) for row in run.rows] == [(2, 5), (4, 4), (6, 3), (8, 2), (10, 1)]
    expected = {"step_seconds p50": 0.5, "loss": 1} | RATES.get(name, {"samples_per_second": 16})
    assert {key: run.values[key] for key in expected} == pytest.approx(expected)


def test_a_loss_that_turns_nan_is_flagged(tmp_path):
    lines = (json.dumps({"step": step, "loss": loss}) for step, loss in enumerate([2, 1, np.nan, np.nan]))
    run = trained(save(tmp_path / "steps.jsonl", "\n".join(lines) + '\n{"step": 4, "lo'))
    assert [row.flag for row in run.rows] == [None, None, "not_finite", "not_finite"]
    assert (run.results[0].flag, run.shortfall) == ("not_finite", "The loss was not finite at step 2.")


def test_a_users_pattern_gives_a_series_and_its_last_value(tmp_path):
    lines = [f"took {60 if step % 4 == 3 else 20} ms, 12,400 tok/s, mfu 41.3%" for step in range(100)]
    figures = {"step": {"at": r"took (\S+)", "unit": "ms"}, "speed": {"at": r"(\S+) tok/s", "unit": "tok/s"}}
    run = read(save(tmp_path / "log", "\n".join(["took 900 ms", *lines])), "regex", **figures, mfu=r"mfu (\S+)")
    expected = {"step value": 0.06, "step mean": 0.03, "step p50": 0.02, "speed mean": 12_400, "mfu value": 0.413}
    assert {name: run.values[name] for name in expected} == pytest.approx(expected)
    assert (len(run.tool_rows), json.loads(run.tool_rows[1].figures)["speed"]) == (101, 12_400)


def test_json_lines_of_another_kind_and_a_path_that_is_not_found_cost_nothing_else(tmp_path):
    records = [*({"step": 10 * step, "t": {"ms": 20}} for step in (1, 1, 2, 3)), {"event": "done"}]
    path = save(tmp_path / "log.jsonl", "\n".join(map(json.dumps, records)) + '\n{"step": 4')
    run = read(path, "json", time={"at": "t.ms", "unit": "ms"}, gone="gone")
    assert (run.values["time mean"], [row.step for row in run.tool_rows]) == (0.02, [10, 20, 30])
    assert 'finds no "gone"' in run.shortfall


@pytest.mark.parametrize("name", ["trainer_state.json", "trainer.log", "events.out.tfevents.1"])
def test_what_a_real_hugging_face_trainer_left_agrees(name):
    entries = json.loads((FIXTURES / "transformers/trainer_state.json").read_text())["log_history"]
    run = trained(FIXTURES / "transformers" / name)
    assert [row.step for row in run.rows] == list(range(5, 41, 5))
    assert [row.loss for row in run.rows] == pytest.approx([own["loss"] for own in entries if "loss" in own], rel=1e-3)
    so_far = [own["train_runtime"] for own in entries if "loss" in own]
    mean = entries[-1]["train_runtime"] / 40 if name == "trainer.log" else (so_far[-1] - so_far[0]) / 35
    assert run.values["step_seconds mean"] == pytest.approx(mean, rel=0.01)


def test_what_real_lightning_and_a_real_profiler_on_a_cpu_left():
    lightning, tiny = trained(FIXTURES / "lightning"), trained(FIXTURES / "tiny")
    assert [row.step for row in lightning.rows] == list(range(4, 40, 5))
    assert lightning.values["samples_per_second"] * lightning.values["step_seconds mean"] == pytest.approx(
        128, rel=0.01
    )
    operators = {row.name: row.count for row in tiny.rows if getattr(row, "kind", None) == "operator"}
    assert (tiny.values["steady_steps"], tiny.values["trace_steps"], operators["aten::addmm"]) == (99, 4, 8)
    assert tiny.values["trace_loader_seconds"] > 4 * 0.002 and "trace_compute_seconds" not in tiny.values


def test_an_event_file_that_is_cut_short_gives_what_it_holds(tmp_path):
    whole = (FIXTURES / "transformers/events.out.tfevents.1").read_bytes()
    (path := tmp_path / "events.out.tfevents.1").write_bytes(whole[:-700])
    run = trained(path)
    assert (0 < len(run.rows) <= 8, "is cut short" in run.shortfall) == (True, True)
    path.write_bytes(whole[:30])
    assert "cut short or damaged before its first step" in attempt(path).problems[0]


@pytest.mark.parametrize("name", ["trace.json", "trace.json.gz"])
def test_a_trace_is_divided_so_that_each_moment_counts_once_however_it_is_cut_into_pieces(tmp_path, monkeypatch, name):
    monkeypatch.setattr(trace_file, "_PIECE_BYTES", 333)
    run = trained(save_trace(tmp_path / name, rank=3))
    parts = {"compute": 1200, "communication": 450, "copy": 30, "idle": 300}
    parts |= {"idle_loader": 200, "idle_launch": 60, "idle_waiting": 40}
    assert {part: run.values[f"trace_{part}_seconds"] * 1e6 for part in parts} == pytest.approx(parts)
    rows = [(row.rank, row.kind, row.count, round(row.seconds * 1e6)) for row in run.rows]
    assert (run.values["trace_steps"], rows) == (
        3,
        [(3, "compute", 3, 1200), (3, "communication", 3, 600), (3, "copy", 3, 30)],
    )


def test_the_rank_that_spends_least_in_collectives_is_the_one_waited_for(tmp_path):
    for rank in range(3):
        save_trace(
            tmp_path / f"host{rank}.pt.trace.json", rank=rank, **({"gemm": 500, "collective": 100} if rank == 1 else {})
        )
    run = trained(tmp_path)
    assert (run.values["rank 1 trace_slowest_rank"], run.values["rank 2 trace_compute_seconds"]) == (
        1,
        pytest.approx(12e-4),
    )
    save_trace(tmp_path / "host1.pt.trace.json", rank=1)
    assert trained(tmp_path).notes == []


@pytest.mark.parametrize("name", ["trace.json", "trace.json.gz"])
def test_a_trace_that_is_cut_short_is_flagged_and_one_too_large_is_refused(tmp_path, monkeypatch, name):
    path = save_trace(tmp_path / name, steps=500)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    run = trained(path)
    assert ({own.flag for own in run.results}, 150 < run.values["trace_steps"] < 300) == ({"incomplete"}, True)
    monkeypatch.setattr(trace_file, "LARGEST_BYTES", 100)
    assert "Profile fewer steps" in attempt(path).problems[0]


@needs_shared_data
@pytest.mark.parametrize(
    ("name", "microseconds", "steps"),
    [
        ("rank-0", [210_320, 336_983, 353, 675_191], 2),
        ("rank-1", [271_973, 303_523, 4_554, 651_136], 2),
        ("a100-five-steps", [210_998, 185_317, 42_109, 793_037], 5),
        ("alexnet-no-steps", [10_630, 0, 55_511, 12_854_103], 0),
        ("mi250-toy", [111, 0, 38, 8_763], 1),
    ],
)
def test_real_traces_give_their_known_figures(name, microseconds, steps):
    values = trained(SHARED / f"traces/{name}.json.gz").values
    found = [1e6 * values[f"trace_{part}_seconds"] for part in ("compute", "communication", "copy", "idle")]
    assert (found, values["trace_steps"]) == (pytest.approx(microseconds, rel=0.005), steps)


@needs_shared_data
def test_real_ranks_a_real_cpu_trace_and_real_logs(tmp_path):
    for rank in (0, 1):
        shutil.copy(SHARED / f"traces/rank-{rank}.json.gz", tmp_path)
    assert trained(tmp_path).values["rank 1 trace_slowest_rank"] == 1
    assert {row.kind for row in trained(SHARED / "traces/cpu-only.json.gz").rows} == {"operator"}
    steps = {path.name: [row.step for row in trained(path).rows] for path in (SHARED / "training").iterdir()}
    assert steps == {
        "megatron-2021.log": list(range(10, 100, 10)),
        "megatron-excerpt.log": [25, 26, 27, 1, 2, 3],
        "torchtitan-excerpt.log": [1990],
        "trainer_state.json": list(range(401, 12_031, 401)),
    }
