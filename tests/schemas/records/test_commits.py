"""Facts about a run that are columns now, and that older rows have only in their text."""

from dataclasses import replace

from gpulake.schemas.tables import RUNS
from tests.support.series import a_run, derive

OOM = "The container ran out of memory and was killed (OOMKilled). Raise its limit of 1Gi."


def test_an_oom_kill_is_told_by_its_column_and_not_by_a_command_that_prints_the_word(tmp_path):
    killed = derive(tmp_path, a_run(status="failed", reason="Reworded.", is_oom_killed=True))["run"]
    echoed = replace(killed, reason=f"The command exited with code 1. {OOM}", is_oom_killed=False)
    assert (killed.is_oom_killed, echoed.is_oom_killed) == (True, False)


def test_a_row_from_before_the_column_is_told_by_its_reason(tmp_path):
    rows = RUNS.from_records([derive(tmp_path, a_run(status="failed", reason=OOM))["run"]])
    (released,) = RUNS.to_records(
        rows.drop_columns(["is_oom_killed", "is_throttled"]).append_column("benchmark", [["b"]])
    )
    assert (released.is_oom_killed, released.is_throttled) == (True, False)
