"""What Slurm leaves in a job's logs, in the forms of releases and cgroups that the test cluster does not have."""

import pytest

from gpulake.tasks.launch.slurm.client import ending_by_slurm
from gpulake.tasks.launch.slurm.job_folder import JobFolder

PREFIXES = ["slurmstepd: error: ", "slurmstepd-node1: error: ", "[2026-03-02T02:00:00.123] error: "]
CANCELLED = "*** JOB 7 ON node1 CANCELLED AT 2026-03-02T02:00:00"


def ending_of_forgotten_job(tmp_path, log_name, line, has_succeeded=False):
    (tmp_path / "logs").mkdir()
    (tmp_path / log_name).write_text(f"{line}\n")
    return ending_by_slurm(None, JobFolder(tmp_path), has_succeeded)


@pytest.mark.parametrize("prefix", PREFIXES)
@pytest.mark.parametrize("log_name", ["slurm.log", "logs/command.log"])
@pytest.mark.parametrize("events", ["1 oom-kill event(s)", "1 oom_kill event", "12 oom_kill events"])
def test_a_kill_by_the_kernel_is_out_of_memory(tmp_path, prefix, log_name, events):
    ending = ending_of_forgotten_job(tmp_path, log_name, f"{prefix}Detected {events} in StepId=7.0.")
    assert (ending.status, ending.is_oom_killed) == ("failed", True)


@pytest.mark.parametrize("prefix", PREFIXES)
@pytest.mark.parametrize("what", ["job", "step"])
def test_a_kill_by_polling_is_out_of_memory(tmp_path, prefix, what):
    assert ending_of_forgotten_job(tmp_path, "slurm.log", f"{prefix}Exceeded {what} memory limit").is_oom_killed


@pytest.mark.parametrize("line", ["RuntimeError: exceeded GPU memory limit", "error: Exceeded device memory limit"])
def test_a_commands_own_words_about_memory_are_not_taken_for_slurms(tmp_path, line):
    assert ending_of_forgotten_job(tmp_path, "logs/command.log", line) is None


def test_a_command_that_outlived_a_killed_step_has_succeeded(tmp_path):
    line = f"{PREFIXES[0]}Detected 1 oom_kill event in StepId=7.0."
    assert ending_of_forgotten_job(tmp_path, "logs/command.log", line, has_succeeded=True) is None


@pytest.mark.parametrize("prefix", PREFIXES)
@pytest.mark.parametrize(
    ("cause", "status"),
    [("", "cancelled"), (" DUE to SIGNAL Terminated", "cancelled"), (" DUE TO TIME LIMIT", "timed_out")],
)
def test_a_job_that_was_ended_says_why(tmp_path, prefix, cause, status):
    assert ending_of_forgotten_job(tmp_path, "slurm.log", f"{prefix}{CANCELLED}{cause} ***").status == status
