"""Pods that hold a fraction of a GPU, or hold one through a claim."""

import json
from collections import Counter

import pytest

from tests.support.models import at, busy, given, of_gpu, of_pod, offer, phase, read, request, rows

GIB = 1 << 30


def asking(pod, gpu=1, **more):
    amounts = {"gpu": gpu, **more}
    requests = [row for name, value in amounts.items() for row in request(pod, [value] * 12, f"nvidia_com_{name}")]
    return requests + phase(pod, "Running", [1] * 12)


def hours(*series, column="held_gpu_hours"):
    totals = Counter()
    for pod, value in read(given(*series), "held_hours", f"pod, {column}"):
        totals[pod] += value
    return {pod: round(value, 3) for pod, value in totals.items()}


def labelled(*pods, load=0.4):
    if len(pods) < 2:
        return busy("a", [load] * 12, *pods)
    return busy("a", [load] * 12, shared_with=json.dumps([f"ml/{pod}/main" for pod in pods]))


@pytest.mark.parametrize("named", [(), ("big",), ("small",), ("big", "small")])
def test_hamis_pods_hold_their_fractions_whichever_the_gpu_names(named):
    fleet = labelled(*named), offer("n1", [10] * 12), asking("big", gpucores=70), asking("small", gpucores=10)
    assert hours(*fleet) == {"big": 0.7, "small": 0.1, None: 0.2}


def test_a_gpus_work_is_its_holders_as_far_as_their_parts_go():
    pods = offer("n1", [10] * 12), asking("big", gpucores=70), asking("small", gpucores=10)
    assert hours(labelled("big", "small"), *pods, column="busy_gpu_hours") == {"big": 0.35, "small": 0.05, None: 0}
    assert hours(labelled("big", "small", load=1), *pods, column="busy_gpu_hours") == {
        "big": 0.7,
        "small": 0.1,
        None: 0.2,
    }
    assert read(given(labelled("big", "small"), *pods), "named_fractions", "DISTINCT pod, part, taken") == [
        ("big", 0.7, 0.8),
        ("small", 0.1, 0.8),
    ]


@pytest.mark.parametrize(
    ("asked", "held"),
    [({"gpumem": 20480}, 0.25), ({"gpumem": 20480, "gpucores": 40}, 0.4), ({"gpumem_percentage": 30, "gpu": 2}, 0.6)],
)
def test_a_fraction_is_the_larger_of_compute_and_memory_on_each_device(asked, held):
    memory = of_gpu("a", "gpu_memory_used_bytes", [30 * GIB] * 12) + of_gpu(
        "a", "gpu_memory_free_bytes", [50 * GIB] * 12
    )
    assert hours(memory, labelled(), busy("b", [0] * 12), offer("n1", [20] * 12), asking("web", **asked))["web"] == held


def test_fractions_that_promise_too_much_share_the_gpu():
    pods = asking("big", gpucores=90), asking("small", gpucores=30)
    assert hours(labelled("big", "small"), offer("n1", [10] * 12), *pods) == {"big": 0.75, "small": 0.25}


@pytest.mark.parametrize("named", [(), ("left",), ("left", "right")])
def test_replicas_that_take_turns_have_equal_parts_and_those_of_mps_fixed_ones(named):
    fleet = labelled(*named), offer("n1", [10] * 12), asking("left"), asking("right")
    assert hours(*fleet) == {"left": 0.5, "right": 0.5}
    mps = rows("node_labels_info", [1] * 12, labels={"label_nvidia_com_gpu_sharing_strategy": "mps"}, node="n1")
    assert hours(*fleet, mps) == {"left": 0.1, "right": 0.1, None: 0.8}


def test_kais_pods_hold_their_fractions_in_place_of_the_pod_that_reserves_the_gpu():
    reservation = busy("a", [0.4] * 12, "holder") + asking("holder")
    fleet = [row | {"namespace": "kai-resource-reservation"} for row in reservation], offer("n1", [1] * 12)
    guest = (
        of_pod("guest", "pod_annotations_info", [1] * 12, labels={"annotation_gpu_fraction": "0.25"})
        + of_pod("guest", "pod_info", [1] * 12, node="n1")
        + phase("guest", "Running", [1] * 12)
    )
    assert hours(*fleet, guest) == {"guest": 0.25, None: 0.75}
    assert read(given(*fleet, guest), "pod_fractions", "DISTINCT pod, part") == [("guest", 0.25), ("holder", 0)]
    assert hours(*fleet) == {"holder": 1}


def test_a_claimed_device_counts_once_and_has_its_claims_name():
    def memory(uuid, pod=None, claim=None, **options):
        return of_gpu(uuid, "gpu_memory_used_bytes", [1], pod, labels={"dra_claim_name": claim or ""}, **options)

    fleet = given(
        memory("a", "web-0", "own"), memory("b", None, "both", shared_with='["ml/x/c","ml/y/c"]'), memory("c")
    )
    assert read(fleet, "device_claims", "pod, claim") == [("web-0", "own"), (None, "both")]
    assert read(fleet, "claimed_devices", "start, value", nodes=["n1"], step_ms=300_000) == [(at(0), 2)]
