"""Plans that choose their runs, and what flows return."""

import shlex
import subprocess

import pytest

from gpulake import Lake
from gpulake.flows.benchmark import benchmark
from gpulake.flows.compare import compare
from gpulake.flows.steps.batch import Batch, run_batch
from gpulake.schemas.config.file import load_config
from gpulake.schemas.tables import RUNS, VERDICTS
from gpulake.tasks.lake.store import open_store
from gpulake.tasks.launch.cancel import Cancellation
from gpulake.tasks.launch.plan import PlannedRun, RunPlan
from tests.support.user import COMMAND

SQUARE = {
    "command": ["sh", "-c", "echo square $(({{ n }} * {{ n }}))"],
    "params": {"n": 1},
    "results": {"reader": "regex", "metrics": {"square": {"at": r"square (\d+)", "better": "higher"}}},
}


def square_of(run):
    return next(result.value for result in run.results if result.metric == "square")


class DoubleUntilTen(RunPlan):
    def next_run(self, made):
        if made and square_of(made[-1]) > 10:
            return None
        return PlannedRun({"n": 2 ** len(made)}, 0)


def test_a_plan_chooses_each_run_from_the_results_so_far(user):
    user.configure(benchmarks={"square": SQUARE})
    config = load_config()
    batch = Batch(config, "square", {}, "regular")
    landed = list(run_batch(batch, DoubleUntilTen(), open_store(config.lake), Cancellation()))
    assert [square_of(run.details) for run in landed] == [1, 4, 16]
    assert user.one("SELECT count(DISTINCT batch_id) AS batches, count(*) AS runs FROM runs") == {
        "batches": 1,
        "runs": 3,
    }


def test_flows_return_what_they_landed(user):
    user.configure(benchmarks={"square": SQUARE})
    (run,) = benchmark(parameters={"n": 3}).result
    assert square_of(run) == 9
    assert RUNS.to_records(Lake().sql("SELECT * FROM runs")) == [run.row]
    verdicts = compare().result
    assert verdicts and VERDICTS.to_records(Lake().sql("SELECT * FROM verdicts")) == verdicts


@pytest.mark.slow
def test_a_sweep_goes_on_when_the_reader_of_its_output_has_left(user):
    user.configure(benchmarks={"b": {"command": ["true", "{{ n }}"], "matrix": {"n": [1, 2, 3]}}})
    script = f"{shlex.join(COMMAND)} run 2>&1 | head -1"
    subprocess.run(["bash", "-o", "pipefail", "-c", script], check=True, capture_output=True)
    assert user.one("SELECT count(*) FROM runs WHERE status = 'succeeded'") == 3
