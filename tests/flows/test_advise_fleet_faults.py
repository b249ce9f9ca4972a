"""What real fleets do to their telemetry, on a synthetic cluster: from a real Prometheus to advice."""

import subprocess
import sys

import numpy as np
import pytest

from gpulake.base.text import GIB
from gpulake.base.times import HOUR, MINUTE
from gpulake.demo import remote_write
from gpulake.demo.synthetic import Deployment, Gpu, deployment_series, node_series
from gpulake.flows.steps.adviser import Adviser
from gpulake.schemas.config.settings import Config
from tests.support import fleet, servers
from tests.support.series import hours_ago, iso

pytestmark = pytest.mark.slow

START = hours_ago(7)
END = START + 4 * HOUR
TS = np.arange(START - 5 * MINUTE, END + 5 * MINUTE, 60_000) + 3000
A100, T4 = "NVIDIA A100-SXM4-80GB", "Tesla T4"
POD_LABELS = ("namespace", "pod", "container")


def series(metric, values, ts=TS, /, **labels):
    return {"__name__": metric} | labels, ts, np.broadcast_to(values, len(ts))


def workload(name, without=(), ts=TS, **settings):
    """`without` begins the names of metrics that are missing. kube-prometheus-stack drops throttled seconds too."""
    written = deployment_series(Deployment(name, **settings), ts)
    return [found for found in written if not named(found, without) and not named(found, "container_cpu_cfs")]


def named(found, beginnings):
    return found[0]["__name__"].startswith(beginnings)


def container_of(name):
    return {"namespace": "synthetic", "pod": f"{name}-7c9d8f6b5-x2k4b", "container": "main"}


def gpu_of(name):
    return container_of(name) | {"UUID": f"GPU-synthetic-{name}-7c9d8f6b5-x2k4b-0", "Hostname": "synthetic-1"}


def labelled_only(name, is_labelled, gpu):
    """Its GPU goes on reporting, and at times names no pod."""
    for found in workload(name, gpu=gpu):
        labels, ts, values = found
        if not named(found, "DCGM_"):
            yield found
            continue
        yield labels, ts[is_labelled], values[is_labelled]
        yield (
            {key: text for key, text in labels.items() if key not in POD_LABELS},
            ts[~is_labelled],
            values[~is_labelled],
        )


def gpu_cases():
    yield from workload("blip", gpu=Gpu(1, lambda ts: 0.01 * (ts == TS[100])))
    yield from workload("transcoder", gpu=Gpu(1, 0))
    yield series("DCGM_FI_DEV_ENC_UTIL", 85, **gpu_of("transcoder"))
    yield from workload("dead", gpu=Gpu(1, 0))
    yield series("DCGM_FI_DEV_XID_ERRORS", 79, **gpu_of("dead"))
    yield from workload("buggy", gpu=Gpu(1, 0))
    yield series("DCGM_FI_DEV_XID_ERRORS", 13, **gpu_of("buggy"))
    yield from workload("spiky", gpu=Gpu(1, 0.02, "NVIDIA H200"))
    yield series("gpulake_gpu_memory_peak_bytes", np.where(TS[100] == TS, 40, 1) * GIB, **gpu_of("spiky"))
    yield from labelled_only("vanished", TS < START + 2 * HOUR, Gpu(5, 0.05))
    yield from labelled_only("late", TS > START + 2 * HOUR, Gpu(lambda ts: np.where(ts < START + HOUR, 60, 5), 0.05))
    yield from labelled_only("prompt", TS > START + 2 * MINUTE, Gpu(60, 0.05))
    yield from workload("unreported", "DCGM_", gpu=Gpu(5, 0.05))
    for labels, ts, values in workload("half-named", gpu=Gpu(5, 0, count=2)):
        if not labels.get("UUID", "").endswith("-1"):
            yield labels, ts, values
    # One T4 in four replicas. dcgm-exporter names only one of the two pods on it.
    yield from node_series("sliced", {"nvidia_com_gpu": 4}, TS)
    yield from workload("named-sharer", gpu=Gpu(5, 0, T4), node="sliced")
    yield from workload("hidden-sharer", "DCGM_", gpu=Gpu(5, 0, T4), node="sliced")
    # Three slices of 3g.40gb take two A100s.
    yield from workload("halves", gpu=Gpu(25, 0.2, A100), replicas=3)
    yield from workload("gone", ts=TS[TS < START + 2 * HOUR], gpu=Gpu(5, 0.05, A100), replicas=4)


def container_cases():
    yield from workload("stillborn", "container_", oom_kills=[START + HOUR, START + 2 * HOUR])
    for found in workload("crashing", replicas=3):
        if not named(found, "container_") or found[0]["pod"].endswith("b"):
            yield found
    for name in ("periods", "unmeasured"):
        yield from workload(name, cores=1, limits={"cpu": 1})
    for metric, rate in (("periods", 10), ("throttled_periods", 5)):
        yield series(f"container_cpu_cfs_{metric}_total", rate * (TS - TS[0]) / 1000, **container_of("periods"))


@pytest.fixture(scope="module")
def collected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    profiles = [f"--profile={name}" for name in ("cadvisor", "kube-state", "dcgm")]
    with servers.prometheus(folder) as url:
        node = node_series("synthetic-1", {"cpu": 64, "memory": 512 * GIB, "nvidia_com_gpu": 16}, TS)
        remote_write.write(url, [*node, *gpu_cases(), *container_cases()])
        window = ["--start", iso(START), "--end", iso(END), "--prometheus", url]
        (folder / "gpulake.yaml").write_text("spool: spool")
        subprocess.run([sys.executable, "-m", "gpulake", "collect", *profiles, *window], cwd=folder, check=True)
    return folder / "lake"


@pytest.fixture(scope="module")
def advice(collected):
    return {(row.workload, row.resource): row for row in Adviser(Config(lake=str(collected))).advice().preferred}


@pytest.mark.parametrize("name", ["blip", "buggy"])
def test_neither_a_blip_nor_an_applications_xid_hides_an_idle_gpu(advice, name):
    row = advice[name, "gpu"]
    assert (row.mig_profile, row.is_idle, row.saving) == ("idle", True, 1)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("transcoder", "video encoder, up to 85%"),
        ("dead", "XID 79"),
        ("vanished", "is running, but no GPU's metrics have its label"),
        ("late", "ran for 2h while no GPU's metrics had their labels"),
        ("unreported", "It requests a GPU, but no GPU's metrics have its label"),
        ("half-named", "It requests 2 devices, but its label is on 1 device"),
        ("named-sharer", "time-sliced"),
        ("hidden-sharer", "Under time-slicing"),
    ],
)
def test_a_gpu_whose_use_is_in_doubt_is_declined_and_is_neither_idle_nor_a_saving(advice, name, words):
    row = advice[name, "gpu"]
    assert (row.status, row.saving) == ("declined", None)
    assert not row.is_idle
    assert words in row.reason


def test_a_label_that_is_a_few_minutes_late_raises_no_doubt(advice):
    assert advice["prompt", "gpu"].mig_profile == "whole"


def test_a_peak_between_scrapes_counts_where_the_exporter_saw_it(advice):
    assert (advice["spiky", "gpu"].peak_value, advice["spiky", "gpu"].mig_profile) == (40 * GIB, "3g.71gb")


def test_savings_are_what_packing_frees_of_the_workloads_that_still_run(advice):
    halves, gone = advice["halves", "gpu"], advice["gone", "gpu"]
    assert (halves.mig_profile, halves.saving) == ("3g.40gb", pytest.approx(1))
    assert "It gives up 1.5 GPUs, but packing the advised slices frees 1 GPU" in halves.reason
    assert (gone.status, gone.current_replicas, gone.saving, advice["gone", "cpu"].saving) == ("ok", 0, None, None)
    assert advice["spiky", "gpu"].saving == 0  # A slice that is alone on its card frees nothing.


def test_a_container_that_is_killed_before_cadvisor_sees_it_gets_a_higher_limit(advice):
    row = advice["stillborn", "memory"]
    assert (row.current_limit, row.limit_value) == (4 * GIB, pytest.approx(5.2 * GIB, rel=1e-3))


def test_scrapes_too_far_apart_to_cover_any_time_give_an_unknown_saving_and_not_zero(tmp_path):
    seldom = np.arange(START - 5 * MINUTE, END + 5 * MINUTE, 4 * MINUTE) + 3000
    written = workload("seldom", ts=seldom, memory_gib=1, requests={"cpu": 1, "memory": 4 * GIB})
    fleet.collect(tmp_path, written, START, END, ("cadvisor", "kube-state"))
    rows = Adviser(Config(lake=str(tmp_path / "lake"))).advice().preferred
    (memory,) = (row for row in rows if row.resource == "memory")
    assert (memory.status, memory.saving, memory.mean_replicas) == ("ok", None, None)
    assert "further apart than prometheus.margin" in memory.reason


def test_pods_that_crash_count_as_replicas(advice):
    assert (advice["crashing", "cpu"].current_replicas, advice["crashing", "cpu"].mean_replicas) == (3, 3)


def test_throttling_is_taken_from_periods_or_said_not_to_be_measured(advice):
    periods, unmeasured = advice["periods", "cpu"], advice["unmeasured", "cpu"]
    assert (periods.request_value, unmeasured.request_value) == (1.95, 1.3)
    assert "Throttling was not measured" in unmeasured.reason
    assert "not measured" not in periods.reason


@pytest.mark.real
def test_every_output_says_that_the_advice_is_provisional_and_what_a_slice_costs(user, collected):
    user.configure(lake=str(collected))
    rows = user("recommend", "--format", "json").json()
    assert {row["is_provisional"] for row in rows if row["status"] == "ok"} == {True}
    user("report", "--output", "report.html")
    outputs = {name: user("recommend", "--format", name).out for name in ("table", "patches", "mig-parted")}
    outputs |= {"report": (user.folder / "report.html").read_text(), "capacity": user("capacity").out}
    assert [name for name, text in outputs.items() if "provisional" not in text.lower()] == []
    at_worst = next(row["slowdown_high"] for row in rows if (row["workload"], row["resource"]) == ("halves", "gpu"))
    assert at_worst == pytest.approx(0.05 / 0.075 * 98 / 42, abs=0.01)
    assert [name for name in ("table", "patches", "report") if f"{at_worst:.2g}" not in outputs[name]] == []
