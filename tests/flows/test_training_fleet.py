"""The demo's synthetic Slurm cluster, and others like it, through a real Prometheus."""

import json
import os
import shutil

import numpy as np
import pytest
import s3fs

from benchmarks.training import judge
from gpulake.base.times import DAY, HOUR, MINUTE, SECOND, Window, now
from gpulake.demo import remote_write, slurm, training
from gpulake.flows.advise import advise
from gpulake.flows.runtime.start import start_flow
from gpulake.schemas.config.file import load_config
from gpulake.tasks.exporter.advice import landed_days
from gpulake.tasks.launch.slurm import client
from tests.support import servers
from tests.support.fleet import H100, collect, gpu, pod_state, series
from tests.support.http import Answer, serve
from tests.support.series import iso

pytestmark = pytest.mark.slow

END = (now() - 2 * HOUR) // HOUR * HOUR
THE_DAY = Window(END - DAY, END)
LISTING = training.listing(slurm.jobs_of(THE_DAY), END)


@pytest.fixture(scope="module")
def collected(tmp_path_factory):
    return (
        collect(tmp_path_factory.mktemp("slurm"), slurm.slurm_series(THE_DAY), THE_DAY.start, END, ["dcgm"]).folder
        / "lake"
    )


@pytest.fixture
def admin(collected, user):
    shutil.copytree(collected, user.folder / "lake")
    (user.folder / "jobs.txt").write_bytes(LISTING.replace("\n", "\r\n").encode("utf-16"))
    return user


def by(user, grouping, column="held_gpu_hours"):
    rows = user("waste", "--by", grouping, "--format", "json").json()
    return {row[grouping]: row[column] for row in rows if not row["is_unallocated"]}


def test_jobs_hold_gpus_without_accounting_and_gain_their_owners_with_it(admin):
    before = admin("waste", "--by", "account", "--land")
    assert "are unknown" in before.err and "KUBERNETES" not in before.err + admin("recommend").err
    assert by(admin, "job")["1001"] == pytest.approx(192, rel=0.001)
    assert [room["pending"] for room in admin("capacity", "--format", "json").json()] == [None]

    admin("import", "jobs.txt")
    assert "0 are new" in admin("import", "jobs.txt").err
    assert by(admin, "account") == pytest.approx({"language": 272, "vision": 104, "physics": 24}, rel=0.001)
    assert by(admin, "partition") == pytest.approx({"h100": 344, "a100": 56}, rel=0.001)
    rooms = admin("capacity", "--format", "json").json()
    assert [(room["pool"], room["allocatable"], room["requested"], room["pending"]) for room in rooms] == [
        ("all", 20, 8, 8),
        ("a100", None, 0, 0),
        ("h100", None, 8, 8),
    ]
    assert "#SBATCH --gres=gpu:1\n#SBATCH --time=02:30:00" in admin("recommend").out


def test_an_older_listing_or_a_bad_one_loses_nothing(admin):
    admin("import", "jobs.txt")
    landed = admin.rows("FROM jobs ORDER BY job_id")
    (admin.folder / "older.txt").write_text(training.listing(slurm.jobs_of(THE_DAY), END - HOUR))
    (admin.folder / "cut.txt").write_text(LISTING.replace("user1", "other")[:-60])
    admin("import", "older.txt")
    assert "Line 11 of cut.txt" in admin("import", "cut.txt", code=2).err
    assert admin.rows("FROM jobs ORDER BY job_id") == landed


def test_a_job_shows_its_gpus_what_was_wrong_and_what_to_ask_for(admin):
    assert "are unknown without" in admin("job", "1001").out
    admin("import", "jobs.txt")
    hung = admin("job", "1001", "--format", "json")
    assert [gpu["stalled_gpu_hours"] for gpu in hung.json()] == pytest.approx([6] * 8, abs=0.1)
    assert "of user user1" in hung.err and "It stalled at" in hung.err
    held_back = admin("job", "1002", "--format", "json").json()
    assert [gpu["findings"] for gpu in held_back] == [["lagging_clocks"]] * 4 + [[]] * 4
    assert "#SBATCH --gres=gpu:1" in admin("job", "1013").out
    assert "It has not run." in admin("job", "1030").out
    assert "waste --by job" in admin("job", "999", code=2).err


def test_on_s3_a_stalled_job_notifies_once_whoever_landed_its_hours(admin, s3):
    s3fs.S3FileSystem(skip_instance_cache=True).put(str(admin.folder / "lake"), s3.lake, recursive=True)
    posted = []
    with serve(lambda asked: posted.append(json.loads(asked.body)) or Answer("")) as url:
        for price in (1, 2):
            admin.configure(lake=s3.lake, notify={"webhook": url}, advise={"prices": {"gpu": price}})
            admin("import", "jobs.txt")
            admin("waste", "--land")
            start_flow(advise, load_config(), False)
    (message,) = posted
    stalls = [raised["resource"] for raised in message["alerts"] if raised["event"] == "gpulake.job.stalled"]
    assert stalls == ["gpulake.job.default.1001"]
    assert by(admin, "user", "stalled_gpu_hours")["user1"] == pytest.approx(48, abs=1)
    assert {point.labels.get("workload") for point in landed_days(load_config())} <= {"slurm", None}
    admin("verify")


@pytest.mark.parametrize(
    ("script", "cause"), [("echo slurmdbd is down >&2; exit 1", "is down"), ("exec sleep 60", "no answer")]
)
def test_an_sacct_that_fails_or_hangs_keeps_no_hour_from_landing(user, monkeypatch, script, cause):
    (user.folder / "sacct").write_text(f"#!/bin/sh\n{script}\n")
    (user.folder / "sacct").chmod(0o755)
    monkeypatch.setenv("PATH", f"{user.folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(client, "_TIMEOUT_SECONDS", 2)
    with servers.prometheus(user.folder / "prometheus") as url:
        remote_write.write(url, gpu("a", "n1", np.arange(END - HOUR, END, MINUTE), 1, hpc_job="7"))
        user.configure(prometheus={"url": url}, collect={"profiles": ["dcgm"], "sacct": True})
        assert cause in user("collect", "--start", iso(END - HOUR), "--end", iso(END), code=1).err
        assert cause in user("doctor", code=1).out
    assert list(by(user, "job")) == ["7"]


def test_shared_gpus_jobstats_and_a_job_of_many_pods(user):
    ts = np.arange(END - HOUR - 5 * MINUTE, END + 5 * MINUTE, 30 * SECOND)
    is_early = ts < END - 23 * MINUTE

    def jobstats(uuid, ts, **labels):
        labels |= {"uuid": f"GPU-{uuid}", "name": H100, "instance": "della1:9445"}
        return [
            series("nvidia_gpu_duty_cycle", ts, 50, **labels),
            series("nvidia_gpu_memory_used_bytes", ts, 1e9, **labels),
        ]

    written = [
        *(one for job in "12" for one in gpu("shared", "n1", ts, 1, hpc_job=job)),
        *gpu("in-turn", "n1", ts[is_early], 1, hpc_job="3"),
        *gpu("in-turn", "n1", ts[~is_early], 1, hpc_job="4"),
        *jobstats("labelled", ts, jobid="5"),
        *jobstats("numbered", ts),
        series("nvidia_gpu_jobId", ts, 51234567, uuid="GPU-numbered", instance="della1:9445"),
        series("nvidia_gpu_duty_cycle", ts, 50, uuid="MIG-a", jobid="6"),
    ]
    for rank in range(2):
        written += [
            *gpu(f"k{rank}", "k1", ts, 1, f"ml/llm-worker-{rank}"),
            *pod_state(f"ml/llm-worker-{rank}", "k1", ts),
        ]
        owner = {"namespace": "ml", "pod": f"llm-worker-{rank}", "owner_kind": "PyTorchJob", "owner_name": "llm"}
        written.append(series("kube_pod_owner", ts, 1, **owner))
    collect(user.folder, written, END - HOUR, END, ["dcgm", "jobstats", "kube-state"])
    expected = {"1": 0.5, "2": 0.5, "3": 37 / 60, "4": 23 / 60, "5": 1, "51234567": 1, "llm": 2}
    assert by(user, "job") == pytest.approx(expected, abs=0.005)
    assert by(user, "node")["della1"] == pytest.approx(2)
    assert by(user, "workload", "gpus_needed")["llm"] == 2
    assert [len(user("job", name, "--format", "json").json()) for name in ("llm", "ml/llm")] == [2, 2]


def test_stuck_counters_get_no_slice(user):
    ts = np.arange(END - 3 * HOUR, END, MINUTE)
    labels = {"UUID": "GPU-a", "modelName": H100, "namespace": "ml", "pod": "web-0", "container": "main"}
    levels = {"DEV_GPU_UTIL": 99, "DEV_POWER_USAGE": 620, "DEV_FB_USED": 4000, "DEV_FB_FREE": 77000}
    levels |= dict.fromkeys(("PROF_GR_ENGINE_ACTIVE", "PROF_SM_ACTIVE", "PROF_DRAM_ACTIVE"), 0)
    collect(
        user.folder,
        [series(f"DCGM_FI_{name}", ts, level, **labels) for name, level in levels.items()],
        END - 3 * HOUR,
        END,
        ["dcgm"],
    )
    assert [row["mig_profile"] for row in user("recommend", "--resource", "gpu", "--format", "json").json()] == [
        "whole"
    ]


def test_each_planted_fault_is_found_and_no_look_alike_is(tmp_path):
    judged = judge(tmp_path, jobs_a_conduct=3, seed=7)
    assert [
        job.conduct for job, is_found, is_accused in judged if is_accused or is_found == (job.conduct in training.SOUND)
    ] == []
