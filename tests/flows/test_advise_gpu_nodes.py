"""Synthetic clusters that slice, share and name their GPUs in other ways, from a real Prometheus to patches."""

import subprocess
import sys

import numpy as np
import pytest
import yaml

from gpulake.base.text import GIB
from gpulake.base.times import HOUR, MINUTE
from gpulake.demo import remote_write
from gpulake.demo.synthetic import Deployment, Gpu, deployment_series, node_series
from gpulake.flows.steps.adviser import Adviser
from gpulake.schemas.config.settings import Config
from gpulake.tasks.report.mig_layouts import mig_parted
from gpulake.tasks.report.patches import patches
from tests.support import http, servers
from tests.support.google_prometheus import like_google
from tests.support.series import hours_ago, iso

pytestmark = pytest.mark.slow

START = hours_ago(6)
END = START + 2 * HOUR
TS = np.arange(START - 5 * MINUTE, END + 5 * MINUTE, 60_000) + 3000
H20, H200 = "NVIDIA H20", "NVIDIA H200"
# The name that the newest exporters give each metric, and the factor to its unit.
NEWEST = {
    "DCGM_FI_DEV_FB_USED": ("DCGM_FI_DEV_FB_USED_BYTES", 2**20),
    "DCGM_FI_DEV_FB_FREE": ("DCGM_FI_DEV_FB_FREE_BYTES", 2**20),
    "DCGM_FI_PROF_SM_ACTIVE": ("DCGM_FI_PROF_SM_UTIL_RATIO", 1),
    "vllm:kv_cache_usage_perc": ("vllm_kv_cache_usage_perc", 1),
    "vllm:cache_config_info": ("vllm_cache_config_info", 1),
}


def series(metric, value, /, **labels):
    return {"__name__": metric} | labels, TS, np.broadcast_to(value, len(TS))


def node(name, allocatable, **labels):
    yield from node_series(name, {f"nvidia_com_{resource}": size for resource, size in allocatable.items()}, TS)
    yield series("kube_node_labels", 1, node=name, **{f"label_nvidia_com_{key}": text for key, text in labels.items()})


def workload(name, gpu, on, asks_for=None, replicas=1):
    for labels, ts, values in deployment_series(Deployment(name, gpu=gpu, node=on, replicas=replicas), TS):
        if asks_for and labels.get("resource", "").startswith("nvidia"):
            labels = labels | {"resource": asks_for}
        metric, factor = NEWEST.get(labels["__name__"], (labels["__name__"], 1))
        yield labels | {"__name__": metric}, ts, values * factor


def cluster_series():
    # H100s under `single`, which only the pods' requests show.
    yield from node("h100-sliced", {"gpu": 14, "mig_1g_10gb": 0})
    yield from workload("cramped", Gpu(9.5, 0.2, profile="1g.10gb"), "h100-sliced", "nvidia_com_gpu")
    yield from node("h100-whole", {"gpu": 4})
    yield from workload("chat", Gpu(72e9 / GIB, 0.1, cache_used=0.1), "h100-whole", replicas=2)
    # H20s under `mixed`.
    yield from node("h20", {"gpu": 3, "mig_3g_48gb": 2})
    yield from workload("small", Gpu(5, 0.02, H20), "h20")
    # A100s that only their labels describe.
    yield from node("a100", {"gpu": 56}, gpu_product="NVIDIA-A100-SXM4-80GB-MIG-1g.10gb", gpu_count="56")
    yield from node(
        "a100-replicas", {"gpu": 8}, mig_strategy="single", gpu_product="NVIDIA-A100-SXM4-80GB-SHARED", gpu_count="2"
    )
    # An H200 that is time-sliced, where dcgm-exporter names one of its users.
    yield from node("h200", {"gpu_shared": 4, "gpu": 0})
    yield from workload("sharer", Gpu(5, 0.1, H200), "h200", "nvidia_com_gpu_shared")
    # T4s that are time-sliced under the name of whole GPUs, as only dcgm-exporter shows.
    yield from node("t4", {"gpu": 4})
    for pod in ("a", "b"):
        device = {"UUID": "GPU-t4", "modelName": "Tesla T4", "Hostname": "t4", "vgpu": pod}
        yield series("DCGM_FI_DEV_FB_USED", 2048, namespace="synthetic", pod=pod, container="main", **device)
    queue = {"cluster_queue": "team", "flavor": "h100", "resource": "nvidia.com/gpu"}
    for name, value in (("nominal_quota", 8), ("resource_usage", 2), ("resource_reservation", 7)):
        yield series(f"kueue_cluster_queue_{name}", value, **queue)
    for name, value in (("4.6", 85), ("4.7", 0.85)):
        yield series("DCGM_FI_DEV_GPU_UTIL_RATIO", value, UUID=f"GPU-{name}", Hostname="h200")


@pytest.fixture(scope="module")
def collected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nodes")
    profiles = [f"--profile={name}" for name in ("kube-state", "dcgm", "vllm", "kueue")]
    with servers.prometheus(folder) as url, http.serve(like_google(http.Proxy(url))) as google:
        remote_write.write(url, list(cluster_series()))
        window = ["--start", iso(START), "--end", iso(END), "--prometheus", google]
        (folder / "gpulake.yaml").write_text("spool: spool")
        subprocess.run([sys.executable, "-m", "gpulake", "collect", *profiles, *window], cwd=folder, check=True)
    return folder / "lake"


@pytest.fixture(scope="module")
def adviser(collected):
    return Adviser(Config(lake=str(collected), advise={"target_utilization": 0.2}))  # No replica is spare.


@pytest.fixture(scope="module")
def advice(adviser):
    return adviser.advice().preferred


def test_each_nodes_strategy_and_number_of_cards_are_read_from_whatever_shows_them(adviser):
    found = {node.name: (node.gpu_count, node.strategy, node.is_time_sliced) for node in adviser.gpu_nodes["default"]}
    assert found == {
        "h100-sliced": (2, "single", False),
        "h100-whole": (4, None, False),
        "h20": (4, "mixed", False),
        "a100": (8, "single", False),
        "a100-replicas": (2, "single", True),
        "h200": (1, None, True),
        "t4": (1, None, True),
    }


def test_the_newest_names_are_sized_and_a_replica_of_a_gpu_is_not(advice):
    gpus = {row.workload: row for row in advice if row.resource == "gpu"}
    profiles = {name: row.mig_profile for name, row in gpus.items()}
    assert profiles == {
        "cramped": "1g.20gb",
        "chat": "3g.40gb",
        "small": "1g.12gb",
        "sharer": None,
        "a": None,
        "b": None,
    }
    assert (gpus["sharer"].current_request, gpus["sharer"].saving) == (None, None)


def test_patches_follow_the_strategy_of_each_cards_nodes(adviser, advice):
    documents = yaml.safe_load_all(patches(advice, adviser.gpu_nodes))
    pods = {patch["metadata"]["name"]: patch["spec"]["template"]["spec"] for patch in documents}
    found = {name: (pod.get("nodeSelector"), pod["containers"][0]["resources"]["limits"]) for name, pod in pods.items()}
    assert found == {
        "cramped": ({"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3-MIG-1g.20gb"}, {"nvidia.com/gpu": "1"}),
        "chat": ({"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3-MIG-3g.40gb"}, {"nvidia.com/gpu": "1"}),
        "small": (None, {"nvidia.com/gpu": None, "nvidia.com/mig-1g.12gb": "1"}),
    }


def test_layouts_fit_the_nodes_that_there_are(adviser, advice):
    text = mig_parted(advice, adviser.gpu_nodes)
    assert yaml.safe_load(text)["mig-configs"] == {
        "gpulake-default-h100-80gb-sxm-1": [{"devices": "all", "mig-enabled": True, "mig-devices": {"1g.20gb": 4}}],
        "gpulake-default-h100-80gb-sxm-2": [{"devices": "all", "mig-enabled": True, "mig-devices": {"3g.40gb": 2}}],
        "gpulake-default-h20-96gb-1": [
            {"devices": [0], "mig-enabled": True, "mig-devices": {"1g.12gb": 1}},
            {"devices": [1, 2, 3], "mig-enabled": False},
        ],
    }
    assert "sxm-2 is for the node h100-whole, which has 4 GPUs." in text
    assert "assumed" not in text


def test_capacity_tells_slices_and_replicas_from_whole_gpus(adviser):
    rooms = {(room.scheduler, room.resource): room for room in adviser.capacity}
    gpu, shared, queue = rooms["kubernetes", "gpu"], rooms["kubernetes", "gpu.shared"], rooms["kueue", "gpu"]
    assert gpu.detail.startswith("70 of these are MIG slices, not whole GPUs. 12 of these are replicas of shared GPUs")
    assert gpu.used == pytest.approx(0.3 + 2 * 0.15 + 0.03)
    # A sliced node of two H100s and two whole ones become two sliced nodes, of six.
    assert gpu.advice_frees == -2
    assert (shared.allocatable, shared.requested, shared.headroom, shared.used) == (4, 1, 3, None)
    assert (queue.requested, queue.headroom) == (7, 1)
    assert queue.detail == "Workloads that are not admitted yet have reserved 5."


def test_the_view_of_gpus_reads_both_units_of_time_busy(user, collected):
    user.configure(lake=str(collected))
    query = "SELECT gpu_uuid, max(gpu_busy_ratio) FROM gpu_snapshots WHERE gpu_busy_ratio > 0 GROUP BY ALL"
    assert user.pairs(query) == {"GPU-4.6": 0.85, "GPU-4.7": 0.85}
