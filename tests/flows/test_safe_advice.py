"""Replicas of several pods, and workloads that change: a synthetic day and a quarter through a real Prometheus."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import yaml

from gpulake.base.text import GIB
from gpulake.base.times import HOUR, MINUTE
from gpulake.demo.synthetic import H100, Deployment, Gpu, deployment_series, pod_series
from gpulake.flows.advise import advise
from gpulake.flows.runtime.start import start_flow
from gpulake.schemas.config.file import load_config
from tests.support.fleet import collect, series
from tests.support.series import hours_ago, iso

pytestmark = pytest.mark.slow

START = hours_ago(32)
CUT, END = START + 24 * HOUR, START + 30 * HOUR
TS = np.arange(START - 4 * MINUTE, END + 5 * MINUTE, 2 * MINUTE) + 3000
BEFORE, AFTER = TS[TS < CUT + MINUTE], TS[TS > CUT]
SETTINGS = {"advise": {"prices": {"gpu": 2.5, "cpu": 0.05, "memory": 0.01}}}
LIGHT = Deployment("", gpu=Gpu(5, 0.05))


def labelled(pod, **labels):
    return series("kube_pod_labels", TS, 1, namespace="synthetic", pod=pod, uid=pod, **labels)


def leader_worker_set(name, groups, has_labels):
    for group in range(groups):
        leader = f"{name}-{group}"
        for pod, owner in ((leader, name), *((f"{leader}-{worker}", leader) for worker in (1, 2, 3))):
            yield from pod_series(LIGHT, pod, ("StatefulSet", owner), TS)
            if has_labels:
                prefix = "label_leaderworkerset_sigs_k8s_io"
                yield labelled(pod, **{f"{prefix}_name": name, f"{prefix}_group_index": str(group)})


def of_several_pods():
    yield from leader_worker_set("lone", 1, has_labels=True)
    yield from leader_worker_set("pair", 2, has_labels=False)
    for number in range(2):
        yield from pod_series(LIGHT, f"unknown-{number}", ("StatefulSet", "unknown"), TS)
    yield from deployment_series(replace(LIGHT, name="wide", replicas=2, gpu=Gpu(5, 0.05, count=4)), TS)
    large = {"cpu": 48, "memory": 4 * GIB}
    for group, template in (("gpus", Deployment("", 2, gpu=Gpu(5, 0))), ("cpus", Deployment("", 40))):
        for ending in ("bcdfg", "hjklm"):
            yield from pod_series(replace(template, requests=large), f"ray-{group}-{ending}", ("RayCluster", "ray"), TS)


def changed(name, before, **after):
    yield from deployment_series(replace(before, name=name, revision="5f6d7c8b9"), BEFORE)
    yield from deployment_series(replace(before, name=name, **after), AFTER)


def that_change():
    busy = Gpu(5, lambda ts: np.where(ts < CUT, 0.1, 0.6) / 1.5)
    owner = ("ReplicaSet", "six-7c9d8f6b5")
    yield from deployment_series(Deployment("six", gpu=busy), TS)
    for ending in "cdfgh":
        yield from pod_series(Deployment("", gpu=Gpu(5, 0.1 / 1.5)), f"six-7c9d8f6b5-x2k4{ending}", owner, BEFORE)
    roomy = Deployment("", 2, 3, {"cpu": 8, "memory": 8 * GIB}, {"memory": 8 * GIB}, replicas=2)
    yield from changed("lean", roomy, requests={"cpu": 2.2, "memory": 8 * GIB})
    small = {"requests": {"cpu": 8, "memory": 2 * GIB}, "limits": {"memory": 2 * GIB}, "memory_gib": 1.9}
    kills = [CUT + number * 40 * MINUTE for number in range(1, 8)]
    yield from changed("starved", replace(roomy, replicas=1), **small, oom_kills=kills)
    yield from changed("sliced", Deployment("", gpu=Gpu(5, 0.3)), gpu=Gpu(5, 1, H100, "1g.10gb"))
    yield from deployment_series(replace(LIGHT, name="old-revision"), BEFORE)
    yield from deployment_series(replace(LIGHT, name="three", replicas=3), TS)
    yield from deployment_series(Deployment("spiky", lambda ts: np.where(ts > END - 56 * MINUTE, 6, 1)), TS)


@pytest.fixture(scope="module")
def collected(tmp_path_factory):
    written = sorted([*of_several_pods(), *that_change()], key=lambda found: found[1][:1].tolist())
    profiles = ("cadvisor", "kube-state", "dcgm")
    user = collect(tmp_path_factory.mktemp("safe"), written, START, END, profiles, **SETTINGS)
    user("recommend", "--as-of", iso(CUT), "--land", "--config", user.folder / "gpulake.yaml")
    return user


def ask(collected, *words):
    return collected(*words, "--config", collected.folder / "gpulake.yaml")


@pytest.fixture(scope="module")
def advised(collected):
    """The rows by workload, group and resource, and the patches by workload."""
    folder = collected.folder / "patches"
    rows = ask(collected, "recommend", "--format", "json", "--output-dir", folder).json()
    patches = {path.stem.split("_")[-1]: path.read_text() for path in folder.iterdir()}
    return {(row["workload"], row["pod_group"], row["resource"]): row for row in rows}, patches


@pytest.fixture(scope="module")
def changes(collected):
    return ask(collected, "savings", "--format", "json").json()


def gpu_advice(row):
    return row["mig_profile"], row["current_replicas"], row["replicas_needed"], row["saving"]


def test_a_group_of_shards_is_one_replica_and_gets_no_slice(advised):
    rows, patches = advised
    of_sets = {key[:2]: gpu_advice(row) for key, row in rows.items() if key[2] == "gpu" and key[0][:4] in "lone pair"}
    assert of_sets == {
        ("lone", "leader"): (None, 1, None, None),
        ("lone", "worker"): (None, 1, None, None),
        ("pair", "leader"): (None, 2, 1, 1),
        ("pair", "worker"): (None, 2, 1, 3),
    }
    assert rows["pair", "worker", "cpu"]["saving"] == pytest.approx(6 * (2 - 0.55), abs=0.01)
    assert not [name for name in patches if name[:4] in "lone pair"]
    assert "Set this in the LeaderWorkerSet pair by hand: in " in patches["kustomization"]


def test_pods_that_may_be_shards_get_no_slice_and_no_advice_on_replicas(advised):
    assert gpu_advice(advised[0]["unknown", None, "gpu"]) == (None, 2, None, None)
    assert "nvidia.com" not in advised[1]["unknown"]


def test_needs_are_whole_replicas(collected, advised):
    needs = {row["workload"]: row["gpus_needed"] for row in ask(collected, "waste", "--format", "json").json()}
    assert [needs[name] for name in ("wide", "lone", "pair", "unknown", "three")] == [4, 4, 4, None, 1]
    assert gpu_advice(advised[0]["wide", None, "gpu"]) == (None, 2, 1, 4)


def test_each_group_of_a_ray_cluster_is_sized_by_itself(advised):
    rows, _ = advised
    assert [rows["ray", group, "cpu"]["request_value"] for group in ("gpus", "cpus")] == pytest.approx([2.2, 44], 0.01)
    assert gpu_advice(rows["ray", "gpus", "gpu"]) == ("idle", 2, None, 2)


def test_after_a_cut_the_replica_that_is_left_is_sized_and_priced_as_it_runs_now(advised):
    rows, patches = advised
    assert gpu_advice(rows["six", None, "gpu"]) == ("whole", 1, None, 0)
    smallest = json.loads(rows["six", None, "gpu"]["options"])[0]
    assert (smallest["mig_profile"], smallest["slowdown"]) == ("1g.10gb", pytest.approx(0.4 * 132 / 16, rel=0.01))
    assert rows["six", None, "cpu"]["saving"] == pytest.approx(2 - 0.55, abs=0.02)
    assert "nvidia.com" not in patches["six"]


def test_what_has_stopped_is_near_enough_or_fell_short_is_no_patch_and_no_saving(advised):
    rows, patches = advised
    assert [rows["old-revision", None, name]["saving"] for name in ("cpu", "memory", "gpu")] == [None] * 3
    assert "old-revision" not in patches
    assert rows["lean", None, "cpu"]["saving"] == 0
    assert (rows["spiky", None, "cpu"]["held_out_breached"], rows["spiky", None, "cpu"]["saving"]) == (True, None)
    for name in ("lean", "spiky"):
        (container,) = yaml.safe_load(patches[name])["spec"]["template"]["spec"]["containers"]
        assert list(container["resources"]["requests"]) == ["memory"]
    assert "the advice fell short" in patches["spiky"]


def test_each_option_has_its_own_saving_and_the_row_has_the_advised_ones(advised):
    row = advised[0]["three", None, "gpu"]
    fewer, smallest, *_ = json.loads(row["options"])
    assert (row["saving"], row["saving_per_month"], row["slowdown_high"]) == (2, 3650, 1.26)
    assert (fewer["replicas"], fewer["saving_per_month"], fewer["slowdown_high"]) == (1, 3650, 1.26)
    assert (smallest["mig_profile"], smallest["saving"]) == ("1g.10gb", pytest.approx(18 / 7))
    assert next(iter(advised[0])) == ("starved", None, "memory")


def test_each_change_has_its_saving_and_harm_comes_first(changes):
    found = [(row["workload"], row["resource"], row["followed_advice"], bool(row["harm"])) for row in changes]
    assert found == [
        ("sliced", "gpu", False, True),
        ("starved", "memory", False, True),
        ("six", "replicas", True, False),
        ("lean", "cpu", True, False),
    ]
    hourly = [6 / 7 * 2.5, 6 * 0.01, 5 * (2.5 + 2 * 0.05 + 4 * 0.01), 2 * 5.8 * 0.05]
    assert [row["saved_cost"] for row in changes] == pytest.approx([6 * amount for amount in hourly], abs=0.006)
    assert {row["changed_at"] for row in changes} == {iso(CUT).replace("+00:00", ".000Z")}
    assert changes[1]["harm"].startswith("It was OOM-killed 7 times")


def test_a_patch_undoes_each_harm(collected):
    patches = yaml.safe_load_all(ask(collected, "savings", "--format", "patches").out)
    sizes = {own["metadata"]["name"]: own["spec"]["template"]["spec"]["containers"][0]["resources"] for own in patches}
    devices = {"nvidia.com/mig-1g.10gb": None, "nvidia.com/gpu": "1"}
    assert sizes == {
        "sliced": {"requests": devices, "limits": devices},
        "starved": {"requests": {"memory": "8192Mi"}, "limits": {"memory": "8192Mi"}},
    }


@pytest.mark.real
def test_on_s3_the_night_lands_the_changes_notifies_of_harm_once_and_the_report_shows_it(collected, user, s3, webhook):
    s3.put(str(collected.folder / "lake"), s3.lake, recursive=True)
    user.configure(lake=s3.lake, notify={"webhook": webhook.url}, **SETTINGS)
    for _ in range(2):
        start_flow(advise, load_config(), False)
    (message,) = webhook.messages
    hurt = [alert["resource"] for alert in message["alerts"] if alert["event"] == "gpulake.change.hurt"]
    assert [name.split(".")[-1] for name in hurt] == ["sliced", "starved"]
    assert user.one("SELECT sum(saved_cost) FROM latest_savings") == pytest.approx(95.9, abs=0.01)
    user("report")
    assert "synthetic/starved/main changed its memory" in (user.folder / "report.html").read_text()


def test_the_folder_of_patches_is_laid_out_by_the_lakes_clusters_whatever_matches(collected, user):
    written = deployment_series(Deployment("web", namespace="shop"), TS[TS > END - 125 * MINUTE])
    shutil.copytree(collected.folder / "lake", user.folder / "lake")
    collect(user.folder, written, END - 2 * HOUR, END, ("cadvisor", "kube-state"), cluster="east")
    for flags in ([], ["--namespace", "shop"]):
        user("recommend", "--output-dir", "out", *flags)
    files = sorted(str(path.relative_to(user.folder / "out")) for path in (user.folder / "out").rglob("*.yaml"))
    assert files == ["default/kustomization.yaml", "east/kustomization.yaml", "east/shop_deployment_web.yaml"]
