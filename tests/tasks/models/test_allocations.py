"""The staging models, holders and allocations."""

import json

from tests.support.models import H100, at, busy, given, of_gpu, of_pod, offer, phase, read, request, rows

A100 = "NVIDIA A100-SXM4-80GB"


def slice_of(instance, profile, values, pod=None):
    place = {"gpu_instance": instance, "model": A100, "labels": {"GPU_I_PROFILE": profile}}
    return of_gpu("a", "gpu_engine_active_ratio", values, pod, **place)


def owner(pod, kind, name):
    return of_pod(pod, "pod_owner_info", [1], labels={"owner_kind": kind, "owner_name": name})


def test_activity_is_the_engines_else_the_kernels_and_video_counts():
    fleet = given(
        of_gpu("engine", "gpu_engine_active_ratio", [0.4], seconds=200),
        busy("engine", [0.9]),
        busy("video", [0]),
        of_gpu("video", "gpu_encoder_busy_ratio", [0.3]),
        of_gpu("blind", "gpu_power_watts", [300]),
        busy("blip", [(0, 0.001, 0.06)]),
        busy("idle", [(0, 0.001, 0.04)]),
    )
    assert read(fleet, "gpu_activity", "gpu_uuid, busy, measured_seconds, is_at_work, activity_signal") == [
        ("blind", 0, 0, None, None),
        ("blip", 0.001, 300, True, "gpu_busy_ratio"),
        ("engine", 0.4, 200, True, "gpu_engine_active_ratio"),
        ("idle", 0.001, 300, False, "gpu_busy_ratio"),
        ("video", 0.3, 300, True, "gpu_busy_ratio"),
    ]


def test_a_board_without_a_node_takes_its_pods():
    fleet = given(busy("a", [1, 1], "web-0", node=None), of_pod("web-0", "pod_info", [1], node="n7"))
    assert read(fleet, "boards", "gpu_uuid, node, model, first, last") == [("a", "n7", H100, at(0), at(1))]


def test_the_schedulers_word_on_nodes_and_pods():
    fleet = given(
        offer("n1", [8]),
        offer("n1", [64], "cpu"),
        request("web-0", [2]),
        request("web-0", [4], "cpu"),
        request("waiting-0", [1], node=None),
        phase("web-0", "Running", [(0, 0.5, 1)]),
        phase("web-0", "Succeeded", [(0, 0.5, 1)]),
    )
    assert read(fleet, "node_time", "*") == [("n1", at(0), 300, 8)]
    assert read(fleet, "gpu_requests", "pod, node, amount") == [("web-0", "n1", 2)]
    assert read(fleet, "pod_phases", "phase, share, is_finished") == [("Running", 0.5, False), ("Succeeded", 0.5, True)]
    assert read(fleet, "running_pods", "pod, seconds") == [("web-0", 150)]


def test_a_holder_belongs_to_its_owners_owner_or_else_goes_by_its_name():
    deployment = {"replicaset": "web-7c9d8f6b5", "owner_kind": "Deployment", "owner_name": "web"}
    fleet = given(
        *(busy(pod, [1], pod) for pod in ("web-7c9d8f6b5-x2k4b", "train-x2k4b", "db-0")),
        owner("web-7c9d8f6b5-x2k4b", "ReplicaSet", "web-7c9d8f6b5"),
        rows("replicaset_owner_info", [1], labels=deployment, namespace="ml"),
        owner("train-x2k4b", "Job", "train"),
    )
    assert len(read(fleet, "pod_metadata", "signal")) == 3
    assert read(fleet, "kubernetes", "holder, workload, workload_kind, job") == [
        ("db-0", "db", None, None),
        ("train-x2k4b", "train", "Job", "train"),
        ("web-7c9d8f6b5-x2k4b", "web", "Deployment", None),
    ]


def test_a_holders_labels_change_over_time_and_overrule_its_namespaces():
    fleet = given(
        busy("a", [1] * 4, "web-0"),
        rows("namespace_labels_info", [1], labels={"label_team": "all", "label_cost": "c1"}, namespace="ml"),
        of_pod("web-0", "pod_labels_info", [1, 1], labels={"label_team": "old"}),
        of_pod("web-0", "pod_labels_info", [1, 1], first=2, labels={"label_team": "new"}),
    )
    assert read(fleet, "holders", "since, until") == [(at(2), None), (None, at(2))]
    labels = [json.loads(text) for _, text in read(fleet, "allocations", "start, labels")]
    assert labels == [{"label_cost": "c1", "label_team": team} for team in ("old", "old", "new", "new")]


def test_pods_that_share_a_gpu_have_equal_parts_of_it():
    fleet = given(busy("a", [0.5], shared_with='["ml/left-0/main","ml/right-0/main"]'))
    assert read(fleet, "allocations", "holder, share, is_shared") == [("left-0", 0.5, True), ("right-0", 0.5, True)]


def test_slices_have_their_share_and_their_board_does_not_count_beside_them():
    fleet = given(slice_of("1", "3g.40gb", [1], "big-0"), slice_of("7", "1g.10gb", [0]), busy("a", [1], model=A100))
    assert read(fleet, "slices", "*") == [(A100, "1g.10gb"), (A100, "3g.40gb")]
    assert read(fleet, "allocations", "holder, share") == [("big-0", 0.5), (None, 0.1429)]
    assert read(fleet, "reported_time", "gpu_instance, held, busy") == [
        ("1", 150, 150),
        ("7", 42.8571, 0),
        (None, 107.1429, 0),
    ]


def test_a_gpu_that_two_pods_name_in_turn_is_held_once():
    fleet = given(busy("a", [1], "first-0", seconds=200), busy("a", [1], "second-0", seconds=200))
    assert read(fleet, "allocations", "holder, share * seconds") == [("first-0", 150), ("second-0", 150)]


def test_pods_have_their_replica_and_group_from_labels_owners_or_names():
    owners = {
        "llm-0": ("StatefulSet", "llm"),
        "llm-0-1": ("StatefulSet", "llm-0"),
        "db-0": ("StatefulSet", "db"),
        "vllm-0": ("StatefulSet", "vllm"),
        "train-worker-3": ("PyTorchJob", "train"),
        "ray-small-worker-x2k4b": ("RayCluster", "ray"),
        "ray-x2k4c": ("RayCluster", "ray"),
    }
    fleet = given(
        *(busy(pod, [1], pod) + owner(pod, *own) for pod, own in owners.items()),
        of_pod("ray-x2k4c", "pod_labels_info", [1], labels={"label_ray_io_group": "large"}),
        of_pod("vllm-0", "kv_cache_used_ratio", [0.1], profile="vllm"),
    )
    assert len(read(fleet, "named_pods", "pod")) == len(owners)
    assert read(fleet, "pod_roles", "pod, workload, workload_kind, replica, pod_group, may_be_shard") == [
        ("db-0", "db", "StatefulSet", "db-0", None, True),
        ("llm-0", "llm", "LeaderWorkerSet", "llm-0", "leader", False),
        ("llm-0-1", "llm", "LeaderWorkerSet", "llm-0", "worker", False),
        ("ray-small-worker-x2k4b", "ray", "RayCluster", "ray-small-worker-x2k4b", "small-worker", False),
        ("ray-x2k4c", "ray", "RayCluster", "ray-x2k4c", "large", False),
        ("train-worker-3", "train", "PyTorchJob", "train-worker-3", "worker", False),
        ("vllm-0", "vllm", "StatefulSet", "vllm-0", None, False),
    ]
