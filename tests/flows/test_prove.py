"""Advice for benchmarks, and proving it."""

import json

import numpy as np
import pytest

from gpulake.base.text import MIB
from gpulake.base.times import HOUR, now
from gpulake.demo import remote_write
from tests.support.series import hours_ago, iso
from tests.support.user import python, until

pytestmark = pytest.mark.slow

SCORE = {"reader": "regex", "metrics": {"score": {"at": r"score (\d+)", "better": "higher"}}}
WORK = """
import os, time
held = b"x" * (int(open("mib").read()) << 20)
time.sleep(0.7)
print("score", {score}, "on", len(os.sched_getaffinity(0)), "CPUs")
"""


def advice(user, *flags, code=0):
    return {row["resource"]: row for row in user("recommend", "--format", "json", *flags, code=code).json()}


def run_usually(user, score="100"):
    (user.folder / "mib").write_text("200")
    user.configure(benchmarks={"b": {"command": python(WORK.format(score=score)), "results": SCORE, "repeats": 2}})
    user("run")


def test_a_start_up_peak_before_the_measured_phase_sets_the_size(user, gpus):
    gpus("h100")
    code = "import time; held = b'x' * (300 << 20); time.sleep(0.5); del held; time.sleep(3)"
    user.configure(benchmarks={"b": {"command": python(code), "warmup": "2.5s", "interval": "200ms"}})
    user("run")
    assert user.figures()["memory_peak_bytes"] < 50 * MIB < 300 * MIB < user.figures()["memory_startup_peak_bytes"]
    rows = advice(user)
    assert rows["memory"]["limit_value"] == pytest.approx(1.2 * user.figures()["memory_startup_peak_bytes"], abs=MIB)
    assert user.one("SELECT run_id FROM runs") in rows["memory"]["reason"]
    assert (rows["gpu"]["status"], rows["gpu"]["peak_value"]) == ("declined", 1024 * MIB)  # No real card has its name.


def test_advice_that_holds_is_recorded_as_proven_with_how_it_was_enforced(user):
    run_usually(user)
    before = advice(user)
    rows = advice(user, "--prove", "b")
    assert {name: row["proof"] for name, row in rows.items()} == {"cpu": "proven", "memory": "proven"}
    assert "affinity to 1 whole CPU, and watching resident memory" in rows["cpu"]["proof_detail"]
    assert user("show", "latest", "--log").out == "score 100 on 1 CPUs\n"
    assert user.pairs("SELECT purpose, count(*) FROM runs GROUP BY 1") == {"regular": 2, "proof": 3}
    assert json.loads(rows["memory"]["evidence"]) == json.loads(before["memory"]["evidence"])
    assert user.one("SELECT list(DISTINCT proof) FROM latest_recommendations") == ["proven"]
    # It holds for a larger size, and says nothing about a smaller one.
    assert [advice(user, "--policy", name)["memory"]["proof"] for name in ("performance", "cost")] == ["proven", None]


def test_a_run_that_outgrows_the_cap_is_stopped_and_refutes_the_advice(user):
    run_usually(user)
    (user.folder / "mib").write_text("400")
    row = advice(user, "--prove", "b", code=1)["memory"]
    assert row["proof"] == "refuted" and "over its cap of" in row["proof_detail"]


def test_worse_results_refute_it(user):
    run_usually(user, "80 if os.path.exists('slow') else 100")
    (user.folder / "slow").touch()
    assert "score was 20.0% worse than usual" in advice(user, "--prove", "b", code=1)["cpu"]["proof_detail"]


def test_what_cannot_be_proven_is_refused(user):
    user.configure(
        benchmarks={"new": {"command": ["true"]}, "far": {"command": ["true"], "target": {"labels": {"a": "b"}}}}
    )
    user("run", "far")
    assert 'There is no advice for "new"' in user("recommend", "--prove", "new", code=2).err
    assert "resizes nothing that it did not launch" in user("recommend", "--prove", "far", code=2).err


def run_job_on_an_h100(user, cluster, prometheus):
    job = {"image": "runs", "resources": {"cpu": "4", "memory": "8Gi", "nvidia.com/gpu": "1"}}
    script = f"sleep 3; until [ -e {user.folder}/go ]; do sleep 0.1; done; cat {user.folder}/score"
    (user.folder / "score").write_text("score 100")
    benchmark = {"command": ["sh", "-c", script], "kubernetes": job, "results": SCORE, "profiles": ["cadvisor", "dcgm"]}
    user.configure(
        benchmarks={"b": benchmark}, prometheus={"url": prometheus, "wait": "1s"}, advise={"max_slowdown": 9}
    )
    process = user.start("run")
    pod = {
        "namespace": "bench",
        "pod": until(lambda: cluster.kubelet.started)[0]["metadata"]["name"],
        "container": "benchmark",
    }
    gpu, ts = (
        pod | {"UUID": "GPU-0", "modelName": "NVIDIA H100 80GB HBM3"},
        np.arange(now() - 20_000, now() + 60_000, 500),
    )
    series = [({"__name__": "container_cpu_usage_seconds_total"} | pod, ts, (ts - ts[0]) / 2000)]
    for metric, labels, value in (
        ("container_memory_working_set_bytes", pod, 1000 * MIB),
        ("DCGM_FI_DEV_FB_USED", gpu, 4000),
        ("DCGM_FI_PROF_SM_ACTIVE", gpu, 0.05),
    ):
        series.append(({"__name__": metric} | labels, ts, [value] * len(ts)))
    remote_write.write(prometheus, series)
    (user.folder / "go").touch()
    user.finish(process)


def test_a_job_is_sized_from_prometheus_and_proven_with_its_resources_and_slice(user, cluster, prometheus):
    run_job_on_an_h100(user, cluster, prometheus)
    (user.folder / "score").write_text("score 25")
    rows = advice(user, "--prove", "b")
    assert {name: row["proof"] for name, row in rows.items()} == dict.fromkeys(["cpu", "memory", "gpu"], "proven")
    assert [rows["gpu"][name] for name in ("slowdown", "slowdown_high", "measured_slowdown")] == [1, 8.25, 4]
    assert (rows["cpu"]["current_request"], rows["memory"]["current_limit"]) == (4, 8192 * MIB)
    assert cluster.kubelet.started[-1]["spec"]["containers"][0]["resources"] == {
        "requests": {"cpu": "550m", "memory": "1050Mi", "nvidia.com/mig-1g.10gb": "1"},
        "limits": {"cpu": "550m", "memory": "1200Mi", "nvidia.com/mig-1g.10gb": "1"},
    }


@pytest.mark.real
def test_under_the_single_strategy_a_proof_selects_a_node_with_its_slice(user, cluster, prometheus, stack):
    start = hours_ago(3)
    ts = np.arange(start, start + HOUR, 60_000)
    labels = {"__name__": "kube_node_labels", "node": "node-1", "label_nvidia_com_mig_strategy": "single"}
    remote_write.write(prometheus, [(labels, ts, [1] * len(ts))])
    run_job_on_an_h100(user, cluster, prometheus)
    user("collect", "--profile=kube-state", "--start", iso(start), "--end", iso(start + HOUR))

    product = {"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3-MIG-1g.10gb"}
    cluster("PATCH", "/api/v1/nodes/node-1", {"metadata": {"labels": product}})
    stack.callback(cluster, "PATCH", "/api/v1/nodes/node-1", {"metadata": {"labels": dict.fromkeys(product)}})
    assert advice(user, "--prove", "b")["gpu"]["proof"] == "proven"
    pod = cluster.kubelet.started[-1]["spec"]
    assert pod["nodeSelector"] == product
    assert pod["containers"][0]["resources"]["limits"] == {"cpu": "550m", "memory": "1200Mi", "nvidia.com/gpu": "1"}
