"""Capacity by model and over time, replicas, and rolling advice out: a synthetic cluster through a real Prometheus."""

import json
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import yaml

from gpulake.base.text import GIB
from gpulake.base.times import HOUR, MINUTE
from gpulake.demo.synthetic import H100, Deployment, Gpu, deployment_series, free_gpu_series, node_series
from tests.support.fleet import collect, series
from tests.support.series import hours_ago, iso

pytestmark = pytest.mark.slow

START = hours_ago(7)
END = START + 4 * HOUR
TS = np.arange(START - 5 * MINUTE, END + 5 * MINUTE, 60_000) + 3000
L4 = "NVIDIA L4"
SETTINGS = {"owner_labels": ["team"], "advise": {"opt_out": ["kube-*/*"]}}


def cluster():
    machine = {"cpu": 64, "memory": 512 * GIB, "nvidia_com_gpu": 8}
    yield from (found for node in ("fast", "cheap") for found in node_series(node, machine, TS))
    chat = Gpu(5, lambda ts: np.where(ts < START + HOUR, 0.2, 0.02))  # The engine's activity is 1.5 times that.
    plain = Deployment("", node="fast")
    deployments = [
        replace(plain, name="chat", gpu=chat, replicas=8, team="ml"),
        replace(plain, name="video", gpu=Gpu(5, 0.4, L4), replicas=3, node="cheap", starts=[START + 2 * HOUR] * 2),
        replace(plain, name="web", namespace="shop", team="retail", requests={"cpu": 8, "memory": 4 * GIB}),
        replace(plain, name="new", namespace="shop", starts=[END - 2 * HOUR]),
        replace(plain, name="pinned", namespace="shop"),
        replace(plain, name="dns", namespace="kube-system"),
    ]
    yield from (found for deployment in deployments for found in deployment_series(deployment, TS))
    yield from (found for number in range(5) for found in free_gpu_series(f"spare-{number}", L4, "cheap", TS))
    pinned = {"namespace": "shop", "pod": "pinned-7c9d8f6b5-x2k4b", "uid": "pinned"}
    yield series("kube_pod_labels", TS, 1, label_gpulake_advise="false", **pinned)
    queue = {"cluster_queue": "research", "flavor": "h100", "resource": "nvidia.com/gpu"}
    yield series("kueue_cluster_queue_nominal_quota", TS, 8, **queue)
    yield series("kueue_cluster_queue_resource_usage", TS, np.where(TS < START + HOUR, 6, 2), **queue)


@pytest.fixture(scope="module")
def collected(tmp_path_factory):
    profiles = ("cadvisor", "kube-state", "dcgm", "kueue")
    return collect(tmp_path_factory.mktemp("fleet"), cluster(), START, END, profiles)


@pytest.fixture
def owner(collected, user):
    user.configure(lake=str(collected.folder / "lake"), **SETTINGS)
    return user


def advice(owner, *flags):
    return {(row["workload"], row["resource"]): row for row in owner("recommend", *flags, "--format", "json").json()}


def test_room_on_one_model_is_kept_apart_from_anothers(owner):
    rows = [row for row in owner("capacity", "--format", "json").json() if row["resource"] == "gpu"]
    room = {(row["scheduler"], row["pool"]): (row["allocatable"], row["requested"], row["headroom"]) for row in rows}
    assert room == {
        ("kubernetes", "all"): (16, 11, 5),
        ("kubernetes-models", H100): (8, 8, 0),
        ("kubernetes-models", L4): (8, 3, 5),
        ("kueue", "research/h100"): (8, 2, 6),
    }
    forecasts = {row["gpu_model"]: row["forecast"] for row in rows if row["gpu_model"]}
    assert forecasts == {H100: "It has run out.", L4: "No date: it has 0 days of history, and needs 7."}


def test_a_period_has_its_means_and_peaks_right_after_a_backfill(owner):
    rows = owner("capacity", "--since", iso(START), "--format", "json").json()
    names = ("mean_requested", "peak_requested", "mean_used", "peak_used")
    found = {(row["pool"], row["resource"]): [row[name] for name in names] for row in rows}
    assert found[L4, "gpu"] == pytest.approx([2, 3, 1.2, 1.8], rel=0.01)
    assert found[H100, "gpu"] == pytest.approx([8, 8, 8 * (0.3 + 3 * 0.03) / 4, 2.4], rel=0.01)
    assert found["all", "gpu"][:2] == pytest.approx([10, 11], rel=0.01)
    assert found["all", "cpu"] == pytest.approx([33, 36, 6.75, 7.5], rel=0.01)
    assert found["research/h100", "gpu"] == [pytest.approx(3, rel=0.03), 6, None, None]


def test_fewer_replicas_are_advised_first_where_the_summed_peak_is_far_below_what_is_held(owner):
    rows = advice(owner)
    first = next(iter(rows.values()))
    assert (first["workload"], first["resource"], first["replicas_needed"]) == ("chat", "gpu", 3)
    assert first["reason"].startswith("Run fewer replicas first: its 8 replicas hold 8 GPUs, and did the work of 2.4 ")
    assert rows["video", "gpu"]["replicas_needed"] is None
    owner("report")
    assert "synthetic/chat: run 3 of its 8 replicas" in (owner.folder / "report.html").read_text()


@pytest.mark.parametrize(
    ("flags", "workloads"),
    [
        (["--namespace", "shop"], {"web", "new", "pinned"}),
        (["--owner", "team=retail"], {"web"}),
        (["--resource", "gpu"], {"chat", "video"}),
        (["--resource", "cpu", "--min-saving", "5"], {"chat", "web"}),
        (["--namespace", "shop", "--min-history", "3h"], {"web", "pinned"}),
    ],
)
def test_advice_can_be_narrowed(owner, flags, workloads):
    assert {workload for workload, _ in advice(owner, *flags)} == workloads


def test_a_filter_that_leaves_nothing_or_names_no_label_says_so(owner):
    assert "The filters leave none of" in owner("recommend", "--namespace", "shpo").err
    assert '"squad" is not one of `owner_labels`' in owner("recommend", "--owner", "squad=a", code=2).err


def test_rows_carry_their_owners_and_a_workload_can_opt_out(owner):
    rows = advice(owner)
    assert json.loads(rows["web", "cpu"]["owner_labels"]) == {"team": "retail"}
    for name, how in (("pinned", "the label gpulake/advise"), ("dns", "advise.opt_out")):
        row = rows[name, "cpu"]
        assert (row["status"], row["saving"], row["reason"]) == (
            "declined",
            None,
            f"It has opted out of advice, by {how}.",
        )


def test_patches_are_a_file_a_workload_and_outdated_ones_go(owner):
    folder = owner.folder / "advice"
    owner("recommend", "--output-dir", folder)
    (folder / "mine.yaml").write_text("a: 1")
    owner("recommend", "--namespace", "shop", "--output-dir", folder)
    patches = ["shop_deployment_new.yaml", "shop_deployment_web.yaml"]
    assert sorted(path.name for path in folder.iterdir()) == ["kustomization.yaml", "mine.yaml", *patches]
    assert yaml.safe_load((folder / "kustomization.yaml").read_text())["patches"] == [
        {"path": name} for name in patches
    ]

    (folder / "kustomization.yaml").write_text("resources: []")
    assert "was not written by gpulake" in owner("recommend", "--output-dir", folder, code=2).err
    assert (folder / "kustomization.yaml").read_text() == "resources: []"


@pytest.mark.skipif(not shutil.which("kubectl"), reason="kubectl is not installed")
def test_kustomize_applies_the_patches(owner):
    container = {"name": "main", "image": "chat", "resources": {"limits": {"nvidia.com/gpu": 1}}}
    base = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "chat", "namespace": "synthetic"}}
    base["spec"] = {"template": {"spec": {"containers": [container]}}}
    (owner.folder / "chat.yaml").write_text(yaml.safe_dump(base))
    (owner.folder / "kustomization.yaml").write_text("resources: [chat.yaml]\ncomponents: [advice]")
    owner("recommend", "--owner", "team=ml", "--output-dir", "advice")
    built = subprocess.run(["kubectl", "kustomize", "."], capture_output=True, check=True, text=True)
    (patched,) = yaml.safe_load(built.stdout)["spec"]["template"]["spec"]["containers"]
    gpus = [name for name in patched["resources"]["limits"] if name.startswith("nvidia.com/")]
    assert (patched["image"], gpus) == ("chat", [f"nvidia.com/mig-{advice(owner)['chat', 'gpu']['mig_profile']}"])
