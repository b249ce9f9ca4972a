"""Synthetic lakes for other engines to read."""

import json
import shutil

import numpy as np
import pytest

from gpulake.base.times import HOUR, Window, now
from gpulake.demo import remote_write, training
from gpulake.demo.synthetic import Deployment, Gpu, deployment_series, gpu_series, node_series
from gpulake.flows.advise import advise
from gpulake.flows.runtime.start import start_flow
from gpulake.schemas.config.file import load_config
from gpulake.schemas.records.change import Change
from gpulake.schemas.records.job import StalledJob
from gpulake.schemas.records.measurements import Result
from gpulake.schemas.tables import CAPACITY, RECOMMENDATIONS, SAVINGS, STALLED_JOBS
from gpulake.tasks.lake.advice import AdviceStamp, land_advice
from gpulake.tasks.lake.parquet import write_table
from gpulake.tasks.lake.store import open_store
from tests.support import servers
from tests.support.history import SECONDS, land_run, noisy, serving_telemetry
from tests.support.series import hours_ago, iso
from tests.support.servers import ROOT
from tests.support.user import User

START = hours_ago(30)
ODD_LABEL = "it's a\\ \"label`"
ODD_TEAM = 'é\'s "team"\\'


def fill(folder):
    """Every table has rows, and one run and one hour have lost their commit."""
    user = User(folder)
    ts = np.arange(START - 300_000, START + 3 * HOUR + 300_000, 60_000)
    fleet = [Deployment("busy", gpu=Gpu(30, 0.2), throttled=0.25), Deployment("idle", gpu=Gpu(1, 0))]
    series = [series for deployment in fleet for series in deployment_series(deployment, ts)]
    series.append(({"__name__": "kube_namespace_labels", "namespace": "synthetic", "label_team": "ml"}, ts, ts * 0 + 1))
    series.append(({"__name__": "DCGM_FI_DEV_GPU_TEMP", "UUID": "GPU-odd"}, ts[9:10], [2147483632]))
    series.append(gpu_series("DCGM_FI_DEV_GPU_TEMP", fleet[0], 0, ts, 93))
    series += [*node_series("synthetic-1", {"cpu": 8}, ts), *_pods_of_every_kind(ts)]
    hung = training.Job(7, "a|b", "hung", [("slurm-1", 0)], Window(START, START + HOUR), START)
    (folder / "jobs.txt").write_text(training.listing([hung], START + 2 * HOUR))
    with pytest.MonkeyPatch.context() as patch, servers.prometheus(folder / "prometheus") as url:
        patch.chdir(folder)
        user.configure(spool="spool", owner_labels=["team"], advise={"prices": {"gpu": 2}}, prometheus={"url": url})
        remote_write.write(url, series)
        profiles = [f"--profile={name}" for name in ("cadvisor", "kube-state", "dcgm")]
        user("collect", *profiles, "--start", iso(START), "--end", iso(START + 3 * HOUR))
        for days_ago, seconds in enumerate([2, *noisy(1, 7)]):
            land_run(days_ago, {"request_latency_seconds": seconds}, series=serving_telemetry(1980), git_commit="abc")
        land_run(3, {"speed": 1}, "other", series=serving_telemetry(1000))
        min(folder.glob("lake/runs/*/*/*")).unlink()
        max(folder.glob("lake/harvests/*/*/profile=dcgm/*")).unlink()
        user("import", "jobs.txt")
        user("compare", "--land", code=3)
        start_flow(advise, load_config(), False)
        stall = StalledJob(
            cluster="", namespace=None, job="7", stalled_gpu_hours=1, stalled_since=START, stalled_until=START + HOUR
        )
        write_table(min(folder.glob("lake/stalled_jobs/*/*/*")), STALLED_JOBS.from_records([stall]), {})
        change = Change(
            cluster="",
            namespace="ml",
            workload="busy",
            workload_kind="Deployment",
            resource="replicas",
            changed_at=START,
            before_value=2,
            after_value=1,
            followed_advice=True,
        )
        land_advice(open_store(load_config().lake), SAVINGS, [change], AdviceStamp.of(now(), "a change"))
        first_run = user.one("SELECT min(run_id) FROM runs WHERE benchmark = 'other'")
        user("exclude", first_run, "--reason", "a test")
        user("import", _results_with_requests(folder), "--name", "detailed")
        user("import", ROOT / "tests/fixtures/training/tiny", "--name", "trained")
    return user


def _pods_of_every_kind(ts):
    """In the namespace `kinds`."""

    def series(metric, when=ts, **labels):
        return {"__name__": metric, "namespace": "kinds"} | labels, when, when * 0 + 1

    owners = {
        "nightly-29000000-x2k4b": ("Job", "nightly-29000000"),
        "once-x2k4b": ("Job", "once"),
        "db-0": ("StatefulSet", "db"),
        "bare-1": ("<none>", "<none>"),
        "orphan-7c9d8f6b5-x2k4b": ("ReplicaSet", "orphan-7c9d8f6b5"),
    }
    for pod, (kind, name) in owners.items():
        yield series("kube_pod_owner", pod=pod, owner_kind=kind, owner_name=name, owner_is_controller="true")
    yield series("kube_pod_owner", pod="db-0", owner_kind="Watcher", owner_name="zoo", owner_is_controller="false")
    yield series("kube_job_owner", job_name="nightly-29000000", owner_kind="CronJob", owner_name="nightly")
    yield series("kube_job_owner", job_name="once", owner_kind="<none>", owner_name="<none>")
    yield series("kube_namespace_labels", label_team="platform")
    yield series("kube_pod_labels", ts[:60], pod="db-0", label_team="then")
    yield series("kube_pod_labels", ts[60:], pod="db-0", label_team=ODD_TEAM, label_workload="storage")
    for team in ("a", "b"):  # Neither is the later one.
        yield series("kube_pod_labels", pod="bare-1", label_team=team)
    for pod in (*owners, "unseen-3", "plain"):
        yield series("container_memory_working_set_bytes", pod=pod, container="main")


def _results_with_requests(folder):
    """As vLLM writes them with --save-detailed."""
    totals = {"date": "20260301-120000", "backend": "vllm", "duration": 2.0, "completed": 2, "request_throughput": 1.0}
    each = {
        "input_lens": [8, 8],
        "output_lens": [2, 2],
        "ttfts": [0.1, 0.2],
        "itls": [[0.1], [0.1]],
        "errors": ["", ""],
    }
    path = folder / "detailed.json"
    path.write_text(json.dumps(totals | each | {"output_throughput": 2.0, "mean_ttft_ms": 150.0}))
    return path


def add_awkward_cases(user, lake):
    """To a filled lake: files of the first release, flagged rows, MIG, an undone exclusion, rollups and stray files."""
    shutil.copytree(servers.ROOT / "tests/fixtures/lake-1", lake, dirs_exist_ok=True)
    on_a_slice = {"UUID": "GPU-sliced", "GPU_I_ID": "1", "GPU_I_PROFILE": "1g.10gb"}
    series = [
        ("prometheus", "DCGM_FI_DEV_POWER_USAGE", on_a_slice, SECONDS, 300),
        ("prometheus", "DCGM_FI_PROF_SM_ACTIVE", on_a_slice, SECONDS, np.where(SECONDS > 5, 0.25, 40)),
        ("prometheus", "DCGM_FI_DEV_FB_USED", on_a_slice, SECONDS, np.where(SECONDS == 5, np.nan, 1024)),
    ]
    not_finite = Result(metric="speed", value=float("inf")).validated()
    run = land_run(1, {}, "Sliced.v2", series=series, results=[not_finite], git_branch="main")
    user("exclude", run.run_id, "--reason", "by mistake")
    user("exclude", run.run_id, "--undo")
    user("maintain")
    for table in ("runs", "usage", "capacity"):
        original = max(lake.glob(f"{table}/**/*.parquet"))
        shutil.copy(original, original.with_stem(f"{original.stem} copy"))


def land_empty_advice():
    """As when the last workload has gone."""
    stamp = AdviceStamp.of(now(), "nothing")
    for table in (RECOMMENDATIONS, CAPACITY, SAVINGS):
        land_advice(open_store(load_config().lake), table, [], stamp)
