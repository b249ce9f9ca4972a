"""Slurm's accounting, joined to what the GPUs did."""

from dataclasses import replace

import pytest

from gpulake.schemas.records.job import SlurmJob
from gpulake.tasks.advise.jobs import advise_jobs
from gpulake.tasks.models.values import Sql
from tests.support.models import at, busy, given, read, spinning, under_slurm, with_hours


def attempt(job_id, submitted, started, ended, **fields):
    times = [None if interval is None else at(interval) for interval in (submitted, started, ended)]
    usual = {"listed_id": job_id, "user": "u1", "partition": "p", "gpus": 1, "state": "COMPLETED", "job_name": "train"}
    if started is not None:
        usual |= {"wait_seconds": 300 * (started - submitted), "elapsed_seconds": 300 * ((ended or 12) - started)}
    return SlurmJob(
        job_id=job_id,
        submitted_at=times[0],
        started_at=times[1],
        ended_at=times[2],
        known_until=times[2] or at(12),
        **usual | fields,
    )


def waste(fleet, columns, name="job", target=0.8):
    arguments = {
        "grouping": Sql(f'["{name}"]'),
        "holder": Sql(name if name in ("job", "workload") else "NULL::VARCHAR"),
        "is_whole": True,
        "target_utilization": target,
    }
    return read(with_hours(fleet), "waste", columns.replace("name,", "names[1],", 1), **arguments)


def test_hours_go_to_the_attempt_that_ran_them_by_either_id():
    fleet = given(
        under_slurm("a", "1", [1] * 3),
        under_slurm("b", "1", [1] * 6, first=6),
        under_slurm("c", "2_0", [1] * 12),
        under_slurm("d", "4", [1] * 12),
        jobs=[
            attempt("1", 0, 0, 3, partition="first", state="REQUEUED"),
            attempt("1", 3, 6, 12, partition="second"),
            attempt("3", 0, 0, 12, listed_id="2_0", user="u2"),
        ],
    )
    assert len(read(fleet, "job_attempts", "job_id")) == 3
    assert read(with_hours(fleet), "job_hours", 'job, "user", "partition", held_gpu_hours') == [
        ("1", "u1", "first", 0.25),
        ("1", "u1", "second", 0.5),
        ("2_0", "u2", "p", 1),
        ("4", None, None, 1),
    ]
    assert waste(fleet, "name, held_gpu_hours", "user") == [("u1", 0.75), ("u2", 1), (None, 1)]
    assert read(with_hours(fleet), "cluster_hours", "slurm_gpu_hours, unlisted_gpu_hours") == [(2.75, 1)]
    assert read(fleet, "accounted_hours", "*") == [(1.75,)]
    assert read(with_hours(fleet), "job_gpus", "gpu_uuid, held_gpu_hours")[:2] == [("a", 0.25), ("b", 0.5)]


def test_a_saturated_job_needs_what_it_holds_and_a_service_more():
    fleet = given(
        *(
            busy(f"t{n}", [1] * 12, f"llm-worker-{n}", labels={"training_kubeflow_org_job_name": "llm"})
            for n in range(8)
        ),
        *(busy(f"w{n}", [1] * 12, f"web-{n}") for n in range(8)),
    )
    assert waste(fleet, "name, gpus_needed", "workload") == [("llm", 8), ("web", 10)]


def test_a_job_is_stalled_since_a_stall_that_no_work_followed():
    fleet = given(
        under_slurm("a", "1", [1] * 3),
        spinning("a", first=3, intervals=9),
        spinning("b", job="2", intervals=6),
        under_slurm("b", "2", [1] * 6, first=6),
    )
    assert waste(fleet, "name, stalled_gpu_hours, stalled_since, idle_since") == [
        ("1", 0.75, at(3), None),
        ("2", 0.5, None, None),
    ]


def test_a_partition_has_what_runs_what_waits_and_how_long_that_took():
    fleet = given(
        jobs=[
            attempt("1", 0, 2, None, gpus=8),
            attempt("2", 0, 0, 6, gpus=4),
            attempt("3", 5, None, None, gpus=2, task_count=3, partition="p,q"),
            attempt("4", 5, None, 6, gpus=64),
            attempt("5", 5, None, None, gpus=None, partition="r"),
            attempt("6", 0, 0, None, gpus=0, partition="cpu"),
        ]
    )
    columns = "pool, requested, pending, waiting_jobs, median_wait_seconds, "
    columns += "longest_wait_seconds, mean_requested, peak_requested"
    assert read(fleet, "partitions", columns) == [
        ("p", 8, 6, 3, 300, 600, 8.6667, 12),
        ("r", 0, None, 1, None, None, None, None),
    ]


def test_slurm_has_the_gpus_that_no_pod_holds():
    fleet = given(under_slurm("a", "1", [0.5]), busy("b", [0]), busy("c", [1], "web-0"))
    assert read(fleet, "slurm_gpus", "allocatable, requested, used") == [(2, 1, 0.5)]


def runs(second_gpu=0, **last):
    series = [
        under_slurm(uuid, str(run + 1), [load] * 4, first=4 * run)
        for run in range(3)
        for uuid, load in (("a", 1), ("b", second_gpu))
    ]
    jobs = [
        attempt(str(run + 1), 0, 4 * run, 4 * run + 4, gpus=2, gpu_type="h100", time_limit_seconds=86400)
        for run in range(3)
    ]
    return with_hours(given(*series, jobs=[*jobs[:2], replace(jobs[2], **last)]))


@pytest.mark.parametrize(
    ("changes", "least_runs", "directives"),
    [
        ({}, 3, ["--gres=gpu:h100:1", "--time=00:30:00"]),
        ({"second_gpu": 0.3}, 3, ["--time=00:30:00"]),
        ({"second_gpu": None}, 3, ["--time=00:30:00"]),
        ({"state": "TIMEOUT"}, 2, ["--gres=gpu:h100:1"]),
        ({"time_limit_seconds": 1800}, 3, ["--gres=gpu:h100:1"]),
        ({"job_name": "other"}, 3, None),
        ({"gpus": 1}, 2, None),
    ],
)
def test_a_recurring_job_is_advised_only_as_far_as_every_run_bears_it_out(changes, least_runs, directives):
    advised = [advice.directives for advice in advise_jobs(runs(**changes), least_runs)]
    assert advised == ([[f"#SBATCH {line}" for line in directives]] if directives else [])


def test_jobs_with_a_name_that_says_nothing_are_not_one_job():
    assert read(runs(), "recurring_jobs", "job_name", least_runs=3, nameless_jobs=["train"]) == []


def test_a_job_that_always_holds_one_gpu_too_many_saves_one():
    assert [advice.saving for advice in advise_jobs(runs())] == pytest.approx([1])
    assert [advice.saving for advice in advise_jobs(runs(second_gpu=0.3))] == [0]
