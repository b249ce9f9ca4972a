"""From a real Prometheus with a synthetic cluster, through `collect`, to advice and capacity."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import requests
import yaml

from gpulake.base.text import GIB
from gpulake.base.times import HOUR, MINUTE
from gpulake.demo import remote_write
from gpulake.demo.synthetic import Deployment, Gpu, deployment_series, node_series
from tests.support import servers
from tests.support.series import hours_ago, iso
from tests.support.user import until

pytestmark = pytest.mark.slow

START, END = hours_ago(8), hours_ago(4)
TS = np.arange(START - 5 * MINUTE, END + 5 * MINUTE, 30_000) + 3000
PLAIN = Deployment("plain", cores=lambda ts: 0.5 + (ts // HOUR % 2), memory_gib=2)
DEPLOYMENTS = [
    PLAIN,
    replace(PLAIN, name="doubled"),
    Deployment("quiet", gpu=Gpu(30, 0.1), replicas=2),
    Deployment("h200", gpu=Gpu(17, 0.02, "NVIDIA H200"), node="n2"),
    Deployment("saturated", gpu=Gpu(20, 0.95)),
    Deployment("chat", gpu=Gpu(72e9 / GIB, 0.1, cache_used=0.1)),
    Deployment("vllm-blind", gpu=Gpu(72e9 / GIB, 0.1)),
    Deployment("trainer", gpu=Gpu(10, 0.1, count=2)),
    Deployment("cramped", gpu=Gpu(9.5, 0.2, profile="1g.10gb"), node="n2"),
    Deployment("forgotten", gpu=Gpu(1, 0)),
    Deployment("killed", memory_gib=1, oom_kills=[START + HOUR]),
    Deployment("waiting", gpu=Gpu(0, 0, count=4), node=""),
    Deployment("drained", node="cordoned"),
]


def series(metric, value, ts=TS, /, **labels):
    return {"__name__": metric} | labels, ts, np.broadcast_to(value, len(ts))


def pod(name, ts, memory, owner=None, container="main"):
    labels = {"namespace": "synthetic", "pod": name}
    yield series("container_memory_working_set_bytes", memory, ts, container=container, **labels)
    if owner:
        yield series("kube_pod_owner", 1, ts, owner_kind="Job", owner_name=owner, **labels)
        yield series(
            "kube_job_owner", 1, ts, namespace="synthetic", job_name=owner, owner_kind="CronJob", owner_name="report"
        )


def meshed_pod():
    """The scheduler counts 5 cores for it: the sidecar's one, and the 4 of its largest init container."""
    own = {"namespace": "synthetic", "pod": "meshed-0", "uid": "m"}
    place = own | {"node": "synthetic-1", "resource": "cpu"}
    yield series("kube_pod_status_phase", 1, phase="Running", **own)
    yield series("kube_pod_owner", 1, owner_kind="StatefulSet", owner_name="meshed", **own)
    yield series("kube_pod_container_resource_requests", 2, container="main", **place)
    for name, cores, policy in (("proxy", 1, "Always"), ("fetch", 4, ""), ("unpack", 3, "")):
        yield series("kube_pod_init_container_resource_requests", cores, container=name, **place)
        yield series("kube_pod_init_container_info", 1, container=name, restart_policy=policy, **own)
    own["container"] = "proxy"
    yield series("container_memory_working_set_bytes", GIB, **own)
    yield series("kube_pod_init_container_resource_limits", 2 * GIB, resource="memory", **own)
    yield series("kube_pod_init_container_status_last_terminated_reason", 1, TS[200:], reason="OOMKilled", **own)


def cluster_series():
    big = {"cpu": 64, "memory": 256 * GIB, "nvidia_com_gpu": 8}
    yield from node_series("synthetic-1", big, TS)
    yield from node_series("n2", {"cpu": 6, "memory": 512 * GIB, "nvidia_com_gpu": 4, "nvidia_com_mig_1g_10gb": 7}, TS)
    yield from list(node_series("cordoned", big, TS))[1:]
    yield series("kube_node_spec_unschedulable", 1, node="cordoned")
    yield from node_series("down", big, TS)
    for node, is_ready in (("n2", 1), ("down", 0)):
        yield series("kube_node_status_condition", is_ready, node=node, condition="Ready", status="true")
    for key, effect in (("nvidia.com/gpu", "NoSchedule"), ("spot", "PreferNoSchedule")):
        yield series("kube_node_spec_taint", 1, node="n2", key=key, effect=effect)
    yield from meshed_pod()
    for one in DEPLOYMENTS:
        for labels, ts, values in deployment_series(one, TS):
            yield labels, ts, values
            if one.name == "doubled":  # from a second kubelet endpoint, and a second kube-state-metrics
                yield labels | {"job": "again"}, ts + 700, values
    # A CronJob's runs, pods of no known owner, and a pod that finished long ago and still reports its request.
    yield from pod("report-29000001-bcdfg", TS[20:50], GIB, "report-29000001")
    yield from pod("report-29000002-hjklm", TS[300:330], 3 * GIB, "report-29000002")
    yield from pod("ownerless-5d9c7b6f4-bcdfg", TS[:200], 5 * GIB)
    yield from pod("ownerless-6f8d9c7b5-hjklm", TS[200:], GIB)
    done = {"namespace": "synthetic", "pod": "done", "uid": "d"}
    yield series("kube_pod_status_phase", 1, phase="Succeeded", **done)
    yield series("kube_pod_container_resource_requests", 30, container="c", node="n2", resource="cpu", **done)
    # A replica that was OOM-killed before cAdvisor saw it.
    brief = {"namespace": "synthetic", "pod": "forgotten-7c9d8f6b5-zzzzz", "container": "main", "uid": "z"}
    yield series("kube_pod_container_status_terminated_reason", 1, TS[200:204], reason="OOMKilled", **brief)
    yield series("kube_pod_container_resource_limits", 8 * GIB, TS[200:204], resource="memory", **brief)
    # An OOM kill that is long past, and a time-sliced GPU.
    old = {"namespace": "synthetic", "pod": "plain-7c9d8f6b5-x2k4b", "container": "main", "uid": "p"}
    yield series("kube_pod_container_status_last_terminated_reason", 1, reason="OOMKilled", **old)
    for name in ("share-a", "share-b"):
        device = {"UUID": "GPU-shared", "modelName": "NVIDIA H100 80GB HBM3", "Hostname": "n2", "vgpu": name}
        for metric, value in (("DCGM_FI_DEV_FB_USED", 2048), ("DCGM_FI_PROF_SM_ACTIVE", 0)):
            yield series(metric, value, namespace="synthetic", pod=name, container="main", **device)


def scheduler_series():
    for role in ("leader", "follower"):
        queue = {"cluster_queue": "team", "flavor": "h100", "replica_role": role}
        for resource, quota, usage, borrowing in (("cpu", 100, 20, np.inf), ("nvidia.com/gpu", 8, 6, 4)):
            for name, value in (("nominal_quota", quota), ("resource_usage", usage), ("borrowing_limit", borrowing)):
                yield series(f"kueue_cluster_queue_{name}", value, resource=resource, **queue)
        for status, count in (("active", 2), ("inadmissible", 1)):
            yield series("kueue_pending_workloads", count, cluster_queue="team", status=status, replica_role=role)
    yield series("mcad_allocatable_capacity_cpu", 48_500)
    yield from (series("mcad_capacity_gpu", 8, node=node) for node in "ab")
    yield from (series("mcad_requested_gpu", 3, priority=priority) for priority in "01")
    yield from (
        series(f"cue_procs_{name}", count)
        for name, count in (("total", 900), ("usable_total", 800), ("used_total", 200))
    )
    yield from (
        series("cue_limits", count, name="nuke", value=which) for which, count in (("max", 10), ("current_running", 9))
    )
    yield from (
        series("cue_frames", count, show="film", status=state)
        for state, count in (("running", 9), ("pending", 40), ("dead", 2))
    )


@pytest.fixture(scope="module")
def collected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    profiles = [f"--profile={name}" for name in ("cadvisor", "kube-state", "dcgm", "vllm", "kueue", "mcad", "opencue")]
    with servers.prometheus(folder) as url:
        remote_write.write(url, [*cluster_series(), *scheduler_series()])
        window = ["--start", iso(START), "--end", iso(END), "--prometheus", url]
        (folder / "gpulake.yaml").write_text("spool: spool")
        subprocess.run([sys.executable, "-m", "gpulake", "collect", *profiles, *window], cwd=folder, check=True)
    return folder / "lake"


@pytest.fixture
def lake(user, collected):
    user.configure(lake=str(collected), advise={"prices": {"gpu": 2, "cpu": 0.04}})


@pytest.fixture
def advice(user, lake):
    return {(row["workload"], row["resource"]): row for row in user("recommend", "--format", "json").json()}


def test_each_gpu_gets_its_slice_or_the_reason_why_not(advice):
    gpus = {name: row for (name, resource), row in advice.items() if resource == "gpu"}
    assert {name: row["mig_profile"] for name, row in gpus.items()} == {
        "quiet": "3g.40gb",
        "h200": "1g.35gb",
        "saturated": "whole",
        "chat": "3g.40gb",
        "cramped": "1g.20gb",
        "forgotten": "idle",
        **dict.fromkeys(["vllm-blind", "trainer", "share-a", "share-b", "waiting"]),
    }
    assert gpus["chat"]["setting"].startswith("--gpu-memory-utilization=0.9")
    assert "cache metrics are missing" in gpus["vllm-blind"]["reason"]
    assert ("uses 2 devices" in gpus["trainer"]["reason"], gpus["trainer"]["peak_value"]) == (True, 10 * GIB)
    assert ("time-sliced" in gpus["share-a"]["reason"], gpus["share-a"]["saving"]) == (True, None)
    assert (gpus["quiet"]["saving"], gpus["quiet"]["saving_per_month"]) == (1, 1460)
    killed, _, _, largest, *_ = advice.values()
    assert (json.loads(killed["evidence"])["oom_kills"], largest["saving_per_month"]) == (1, 1460)


def test_doubled_series_change_nothing(advice):
    for resource in ("cpu", "memory"):
        one, other = (advice[name, resource] for name in ("plain", "doubled"))
        for column in ("request_value", "limit_value", "current_request", "mean_replicas", "saving", "coverage"):
            assert one[column] == pytest.approx(other[column], abs=0.002)
    assert (advice["plain", "cpu"]["request_value"], advice["plain", "cpu"]["current_request"]) == (1.95, 2)


def test_an_oom_kill_raises_the_limit_and_one_from_before_the_data_does_not(advice):
    killed, plain = (advice[name, "memory"] for name in ("killed", "plain"))
    assert (killed["current_limit"], killed["limit_value"]) == (4 * GIB, pytest.approx(5.2 * GIB, rel=1e-3))
    assert advice["forgotten", "memory"]["request_value"] == 8 * GIB
    assert plain["limit_value"] == pytest.approx(2.8 * GIB, rel=1e-3)


def test_pods_are_grouped_by_their_owner_or_else_by_name(advice):
    report, ownerless = (advice[name, "memory"] for name in ("report", "ownerless"))
    assert (report["workload_kind"], report["status"], report["peak_value"]) == ("CronJob", "ok", 3 * GIB)
    assert (report["mean_replicas"], report["current_replicas"]) == (pytest.approx(29 / 240), 0)
    assert (ownerless["workload_kind"], ownerless["peak_value"], ownerless["current_request"]) == (None, 5 * GIB, None)


def test_as_of_and_term_choose_what_is_looked_at(user, lake):
    early = user("recommend", "--as-of", iso(START + 2 * HOUR), "--policy", "cost", "--format", "json").json()
    assert {row["peak_value"] for row in early if row["workload"] == "report"} == {GIB}
    assert {row["status"] for row in user("recommend", "--term", "7d", "--format", "json").json()} == {"declined"}
    assert "There is nothing to size" in user("recommend", "--as-of", iso(START - HOUR)).err
    assert "synthetic/quiet/main" in user("recommend").out


def test_a_sidecar_is_sized_beside_its_own_limit_and_patched_as_an_init_container(user, advice):
    proxy = advice["meshed", "memory"]
    assert (proxy["current_limit"], proxy["limit_value"]) == (2 * GIB, pytest.approx(2.6 * GIB, rel=1e-3))
    patches = {one["metadata"]["name"]: one for one in yaml.safe_load_all(user("recommend", "--format", "patches").out)}
    assert [one["name"] for one in patches["meshed"]["spec"]["template"]["spec"]["initContainers"]] == ["proxy"]


def test_kruizes_policy_gets_the_further_columns_that_it_looks_at(user, lake):
    rows = user("recommend", "--policy", "kruize", "--format", "json").json()
    plain = {row["resource"]: row["request_value"] for row in rows if row["workload"] == "plain"}
    assert plain == {"cpu": pytest.approx(1.5), "memory": 2 * GIB}  # Its memory has no spike to allow for.


def test_gpus_that_name_no_pod_are_pointed_out(user, lake, tmp_path):
    assert "has a pod label" not in user("recommend").err
    with servers.prometheus(tmp_path / "bare") as url:
        remote_write.write(url, [series("DCGM_FI_DEV_FB_USED", 2048, UUID="GPU-0", modelName="NVIDIA H200")])
        user.configure(prometheus={"url": url})
        user("collect", "--profile", "dcgm", "--start", iso(START), "--end", iso(END))
    assert "No GPU of the cluster default has a pod label, so none is sized." in user("recommend").err


def test_capacity_is_in_one_set_of_units_and_names_what_binds(user, lake):
    rows = {
        (row["scheduler"], row["pool"], row["resource"]): row for row in user("capacity", "--format", "json").json()
    }
    columns = ("allocatable", "requested", "pending", "headroom", "largest_free", "is_binding")
    assert {key: tuple(row[name] for name in columns) for key, row in rows.items()} == {
        ("kubernetes-models", "NVIDIA H100 80GB HBM3", "gpu"): (8, 8, None, 0, 0, False),
        ("kubernetes-models", "NVIDIA H100 80GB HBM3 + NVIDIA H200", "gpu"): (4, 1, None, 3, 3, False),
        ("kubernetes-models", "NVIDIA H100 80GB HBM3 + NVIDIA H200", "mig-1g.10gb"): (7, 1, None, 6, 6, False),
        ("kubernetes", "all", "cpu"): (70, 29, 2, 41, 39, False),
        ("kubernetes", "all", "memory"): (768 * GIB, 48 * GIB, 4 * GIB, 720 * GIB, 504 * GIB, False),
        ("kubernetes", "all", "gpu"): (12, 9, 4, 3, 3, True),
        ("kubernetes", "all", "mig-1g.10gb"): (7, 1, 0, 6, 6, False),
        ("kueue", "team/h100", "cpu"): (100, 20, None, 80, None, False),
        ("kueue", "team/h100", "gpu"): (8, 6, None, 2, None, True),
        ("kueue", "team", "workloads"): (None, None, 3, None, None, False),
        ("mcad", "all", "cpu"): (48.5, None, None, None, None, False),
        ("mcad", "all", "gpu"): (16, 6, None, 10, None, True),
        ("opencue", "all", "cpu"): (800, 200, None, 600, None, False),
        ("opencue", "all", "limit:nuke"): (10, 9, None, 1, None, True),
        ("opencue", "show:film", "frames"): (None, 9, 40, None, None, False),
    }
    gpu = rows["kubernetes", "all", "gpu"]
    assert gpu["detail"] == (
        "Node n2 has the most free. It also has 2 cores and 504 GiB free. "
        "Tainted nodes have 3 of the room (nvidia.com/gpu). "
        "Some of the advice is provisional."
    )
    # Five whole GPUs and a sliced one become two H100s of slices and an H200.
    assert gpu["advice_frees"] == 3
    assert rows["kubernetes", "all", "memory"]["used"] == 16 * GIB
    assert "Binds first." in user("capacity").out


def test_the_layout_packs_the_running_replicas_and_leaves_a_nodes_other_gpus_whole(user, lake):
    configs = yaml.safe_load(user("recommend", "--format", "mig-parted").out)["mig-configs"]
    *sliced, rest = configs["gpulake-default-h100-80gb-sxm-1"]
    assert sorted((one["mig-devices"] for one in sliced), key=len) == [{"3g.40gb": 2}, {"1g.20gb": 1, "3g.40gb": 1}]
    assert rest == {"devices": [2, 3, 4, 5, 6, 7], "mig-enabled": False}
    assert configs["gpulake-default-h200-141gb-1"] == [
        {"devices": [0], "mig-enabled": True, "mig-devices": {"1g.35gb": 1}}
    ]


def test_a_real_api_server_takes_the_patches(user, lake, cluster):
    text = user("recommend", "--format", "patches").out
    assert "# No patch for synthetic/ownerless" in text and "also set --gpu-memory-utilization" in text
    patches = {one["metadata"]["name"]: one for one in yaml.safe_load_all(text)}
    assert "jobTemplate" in patches["report"]["spec"]
    sizes = {"cpu": "2", "memory": "4Gi", "nvidia.com/gpu": "1"}
    pod = {"containers": [{"name": "main", "image": "i", "resources": {"requests": sizes, "limits": sizes}}]}
    spec = {"selector": {"matchLabels": {"a": "b"}}, "template": {"metadata": {"labels": {"a": "b"}}, "spec": pod}}
    cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "synthetic"}})
    cluster.create(patches["quiet"] | {"spec": spec})
    patched = cluster("PATCH", "/apis/apps/v1/namespaces/synthetic/deployments/quiet", patches["quiet"])
    assert patched["spec"]["template"]["spec"]["containers"][0]["resources"] == {
        "requests": {"cpu": "650m", "memory": "1280Mi", "nvidia.com/mig-3g.40gb": "1"},
        "limits": {"cpu": "2", "memory": "1434Mi", "nvidia.com/mig-3g.40gb": "1"},
    }


def test_advice_lands_once_the_latest_is_safe_to_sum_and_the_exporter_publishes_it(
    user, lake, exporter, cluster, monkeypatch
):
    user("recommend")
    assert user.one("SELECT count(*) FROM recommendations") == 0
    for at in (END - HOUR, END, END):
        said = user("capacity", "--land", "--as-of", iso(at)).err
    assert "already" in said
    assert user.one("SELECT count(DISTINCT advice_id) FROM recommendations") == 2
    assert user.one("SELECT sum(saving) FROM latest_recommendations WHERE workload = 'quiet' AND resource = 'gpu'") == 1
    assert user.one("SELECT sum(allocatable) FROM latest_capacity WHERE scheduler = 'kueue' AND resource = 'gpu'") == 8

    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig("exporter", cluster.token_of("gpulake-exporter"))))
    url = exporter(None, "--part", "advice", "--part", "cluster")
    page = until(lambda: "} 0\n" not in (text := requests.get(url, timeout=30).text).rpartition("# TYPE")[2] and text)
    assert 'container="main",resource="gpu",mig_profile="3g.40gb"} 0.5\n' in page
    for resource, size in (("cpu", 8), ("memory", 32 * GIB), ("gpu", 2), ("mig-1g.10gb", 7)):
        assert f'gpulake_cluster_allocatable{{resource="{resource}"}} {size}\n' in page
