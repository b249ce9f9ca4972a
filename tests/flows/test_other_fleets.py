"""One cluster of both vendors, with whole, fractional and claimed GPUs: from a real Prometheus to each answer."""

import time
from collections import Counter

import numpy as np
import pytest

from gpulake.base.times import HOUR, MINUTE
from gpulake.demo.synthetic import node_series
from tests.support.amd import MI300X, amd_gpu, amd_labels, amd_partition
from tests.support.fleet import collect, gpu, pod_state
from tests.support.http import Answer, serve
from tests.support.series import hours_ago, iso

pytestmark = pytest.mark.slow

START = hours_ago(5)
END = START + 2 * HOUR
TS = np.arange(START - 5 * MINUTE, END + 5 * MINUTE, 60_000) + 4000
LATER = TS >= START + HOUR
PERIOD = ["--since", iso(START), "--as-of", iso(END)]
LOADS = np.random.default_rng(3).integers(20, 90, 4) / 100
AMD = "amd_com_gpu"


def amd_nodes():
    yield from node_series("mi", {AMD: 8}, TS)
    for place, load in enumerate(LOADS):  # With and without the prefix, and with and without a UUID.
        uuid = {"gpu_uuid": f"ccff74a1-{place}"} if place % 2 else {}
        yield from pod_state(f"ml/serve{place}-0", "mi", TS, AMD)
        yield from amd_gpu(amd_labels("mi", place, f"ml/serve{place}-0", **uuid), TS, load, "amd_" * (place < 2))
    yield from amd_gpu(amd_labels("mi", 4, namespace="kube-amd-gpu", pod="default-metrics-exporter-vvvkm"), TS, 0)
    yield from amd_gpu(amd_labels("mi", 5), TS, 0, gpu_ecc_uncorrect_total=2 * LATER, gpu_health=1 - LATER)
    yield from amd_gpu(amd_labels("mi", 6), TS, 0, gpu_violation_socket_thermal_residency_percentage=30 * LATER)
    yield from pod_state("ml/notebook-0", "mi", TS, AMD)
    yield from amd_gpu(amd_labels("mi", 7, "ml/notebook-0"), TS, 0)

    yield from node_series("cut", {"amd_com_qpx_nps1": 4}, TS)
    for number, (holder, load) in enumerate(
        [("ml/first-0", 0.8), ("ml/second-0", 0.2), ("ml/blind-0", None), (None, 0)]
    ):
        yield from amd_partition(
            amd_labels("cut", 0, holder, partition=("qpx", number), gpu_uuid=f"u{number}"), TS, load
        )
        if holder:
            yield from pod_state(holder, "cut", TS, "amd_com_qpx_nps1")

    yield from node_series("recut", {"amd_com_dpx_nps1": 2}, TS)
    is_whole = TS < START + 62 * MINUTE  # Then it is partitioned, and goes by its serial number in place of its UUID.
    yield from amd_gpu(amd_labels("recut", 0, gpu_uuid="ccff74a1-recut"), TS[is_whole], 0)
    for number in range(2):
        labels = amd_labels("recut", 0, partition=("dpx", number), gpu_uuid=f"half{number}")
        yield from amd_partition(labels, TS[~is_whole], 0)

    for place in range(2):  # Under Slurm: one job hangs after an hour, and one has a slow GPU.
        hung = {"gpu_umc_activity": 40 * ~LATER} | dict.fromkeys(
            ("gpu_power_usage", "gpu_package_power"), 700 - 510 * LATER
        )
        yield from amd_gpu(amd_labels("slurm", place, job="41"), TS, 1, **hung)
        yield from amd_gpu(amd_labels("slurm", place + 2, job="42"), TS, 1, megahertz=(2100, 1300)[place])


def nvidia_nodes():
    yield from node_series("gb200", {"nvidia_com_mig_3g_95gb": 1}, TS)
    yield from pod_state("ml/embed-0", "gb200", TS, "nvidia_com_mig_3g_95gb")
    yield from gpu("gb200", "gb200", TS, 0.05, "ml/embed-0", "NVIDIA GB200", GPU_I_ID="1", GPU_I_PROFILE="3g.95gb")

    yield from node_series("whole", {"nvidia_com_gpu": 2}, TS)
    for number in range(2):  # A pod's own label of that name is no Slurm job.
        yield from pod_state(f"ml/chat-{number}", "whole", TS)
        yield from gpu(f"whole-{number}", "whole", TS, 0.7, f"ml/chat-{number}", job_id="a-label")

    yield from node_series("hami", {"nvidia_com_gpu": 10}, TS)
    yield from gpu("hami", "hami", TS, 0.5)
    for pod, cores in (("ml/large-0", 70), ("ml/little-0", 10)):
        yield from pod_state(pod, "hami", TS)
        yield list(pod_state(pod, "hami", TS, "nvidia_com_gpucores", cores))[-1]

    yield from node_series("dra", {"cpu": 64}, TS)
    claims = [*((f"claimer{number}", number) for number in range(5)), ("left", 5), ("right", 5)]
    for name, number in claims:
        yield from pod_state(f"ml/{name}-0", "dra", TS, "cpu")
        yield from gpu(f"dra-{number}", "dra", TS, 0.05, f"ml/{name}-0", dra_claim_name=f"claim-{number}")
    for number in (6, 7):
        yield from gpu(f"dra-{number}", "dra", TS, 0)


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    prices = {"gpu": 2, "gpu_models": {"MI300X": 3}}
    written, profiles = [*amd_nodes(), *nvidia_nodes()], ("dcgm", "amd", "kube-state")
    user = collect(tmp_path_factory.mktemp("fleets"), written, START, END, profiles, advise={"prices": prices})
    return lambda *words, form="json": user(*words, "--config", user.folder / "gpulake.yaml", "--format", form)


@pytest.fixture(scope="module")
def by_workload(ask):
    return {row["workload"]: row for row in ask("waste", *PERIOD).json()}


def test_the_hours_add_up_to_each_nodes_gpus(ask):
    held = Counter()
    for row in ask("waste", *PERIOD, "--by", "node").json():
        held[row["node"]] += row["held_gpu_hours"]
    gpus = {"mi": 8, "cut": 1, "recut": 1, "slurm": 4, "whole": 2, "hami": 1, "gb200": 1, "dra": 8}
    assert held == pytest.approx({node: 2 * count for node, count in gpus.items()}, rel=0.01)


@pytest.mark.parametrize(
    ("workload", "held", "busy", "unmeasured", "price"),
    [
        *((f"serve{place}", 2, 2 * load, 0, 3) for place, load in enumerate(LOADS)),
        ("first", 0.5, 0.4, 0, 3),
        ("second", 0.5, 0.1, 0, 3),
        ("blind", 0.5, 0, 0.5, 3),
        ("41", 4, 2, 0, 3),
        ("chat", 4, 2.8, 0, 2),
        ("large", 1.4, 0, 1.4, 2),
        ("little", 0.2, 0, 0.2, 2),
        ("claimer0", 2, 0.1, 0, 2),
        ("left", 1, 0.05, 0, 2),
    ],
)
def test_each_holder_has_its_known_hours_and_cost(by_workload, workload, held, busy, unmeasured, price):
    names = ("held_gpu_hours", "busy_gpu_hours", "unmeasured_gpu_hours", "held_cost")
    assert [by_workload[workload][name] for name in names] == pytest.approx(
        [held, busy, unmeasured, held * price], abs=held / 100
    )


def test_a_hung_job_is_stalled_and_an_unhealthy_gpu_is_not_unused(by_workload):
    assert by_workload["41"]["stalled_gpu_hours"] == pytest.approx(2, rel=0.01)
    between_two_names = 1 / 60  # The card that was partitioned has no sample for a minute.
    assert by_workload[None]["unmeasured_gpu_hours"] == pytest.approx(1 + between_two_names, rel=0.01)


def test_amds_findings_have_nvidias_names(ask):
    assert sorted((row["gpu_uuid"], row["finding"], row["model"]) for row in ask("health", *PERIOD).json()) == [
        ("AMD-mi0005", "failed_health_check", MI300X),
        ("AMD-mi0005", "uncorrectable_ecc", MI300X),
        ("AMD-mi0006", "thermal_slowdown", MI300X),
        ("AMD-slurm0003", "lagging_clocks", MI300X),
    ]
    first, _ = ask("health", *PERIOD, "--by", "node").json()
    assert (first["node"], first["sick_gpus"], first["lost_gpu_hours"]) == ("mi", 2, 1)


def test_capacity_keeps_the_vendors_apart_and_counts_a_shared_claim_once(ask):
    rooms = {
        row["resource"]: row
        for row in ask("capacity", "--since", iso(START)).json()
        if row["scheduler"] == "kubernetes"
    }
    figures = {
        name: [rooms[name][own] for own in ("allocatable", "requested", "headroom")]
        for name in rooms.keys() - {"cpu", "mig-3g.95gb"}
    }
    assert figures == {
        "gpu": [2 + 8 + 10, 2 + 6 + 2, 10],
        "amd.com/gpu": [8, 5, 3],
        "amd.com/dpx_nps1": [2, 0, 2],
        "amd.com/qpx_nps1": [4, 3, 1],
    }
    assert [rooms[name]["used"] for name in ("gpu", "amd.com/qpx_nps1")] == pytest.approx([2.2, 1])
    assert (rooms["gpu"]["forecast"] == "It has run out.", rooms["amd.com/gpu"]["advice_frees"]) == (False, 1)
    assert rooms["gpu"]["mean_requested"] == pytest.approx(10)
    assert "8 of these are given through DRA claims" in rooms["gpu"]["detail"]
    assert (
        "10 of these are on nodes whose exporter lists at most half as many, and may be replicas"
        in rooms["gpu"]["detail"]
    )


def test_a_claims_advice_is_in_its_terms_and_amd_gets_no_slice(ask):
    patches = ask("recommend", form="patches").out
    assert "nvidia.com/mig-" not in patches
    assert "ml/claimer0/main holds its GPU through the DRA claim claim-0." in patches
    assert "device.attributes['gpu.nvidia.com'].profile == '1g.10gb'" in patches
    advice = {row["workload"]: row["mig_profile"] for row in ask("recommend").json() if row["resource"] == "gpu"}
    assert advice["embed"] == "1g.24gb"  # as its node calls it
    assert [advice[name] for name in ("serve0", "first", "notebook", "left", "little")] == [
        None,
        None,
        "idle",
        None,
        None,
    ]


def test_a_run_has_its_figures_from_amds_page(user):
    def page(_):
        labels = ",".join(f'{name}="{value}"' for name, value in amd_labels("mi", 0).items())
        values = {"used_vram": 8192, "free_vram": 188400, "package_power": 500, "energy_consumed": 500e6 * time.time()}
        values |= {"gfx_activity": 80, "violation_ppt_residency_percentage": 25}
        return Answer("".join(f"gpu_{name}{{{labels}}} {value}\n" for name, value in values.items()))

    with serve(page) as url:
        user.configure(benchmarks={"b": {"command": ["sleep", "2"], "scrape": {"gpus": url}, "interval": "200ms"}})
        said = user("run", "b")
    figures = user.pairs("SELECT metric, value FROM results WHERE metric LIKE 'gpu_%'")
    assert (figures["gpu_memory_peak_bytes"], figures["gpu_power_mean_watts"]) == (8 << 30, pytest.approx(500, rel=0.1))
    assert user.one("SELECT hardware FROM runs") == f"1x {MI300X}"
    assert "throttled by its power cap for 25% of the time" in said.out + said.err
