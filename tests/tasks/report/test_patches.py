"""Patches and layouts, from synthetic advice."""

from dataclasses import replace

import pytest
import requests
import yaml

from gpulake.schemas.records.recommendation import Evidence, Recommendation
from gpulake.schemas.resources import GpuNode
from gpulake.tasks.report.mig_layouts import mig_parted
from gpulake.tasks.report.patches import patches

H100 = "NVIDIA H100 80GB HBM3"
TO_SLICE = Recommendation(
    cluster="c",
    namespace="default",
    workload="w",
    workload_kind="Deployment",
    container="main",
    term="1d",
    window_end=0,
    is_preferred=True,
    policy="balanced",
    resource="gpu",
    status="ok",
    current_request=1,
    current_limit=None,
    request_value=1 / 7,
    limit_value=None,
    peak_value=None,
    gpu_model=H100,
    current_profile="whole",
    mig_profile="1g.10gb",
    reason="",
    evidence=Evidence(),
    current_replicas=1,
)
CPU = replace(TO_SLICE, resource="cpu", request_value=0.5, gpu_model=None, current_profile=None, mig_profile=None)


def nodes(strategy, *gpu_counts):
    numbered = enumerate(gpu_counts)
    return {"c": [GpuNode(name=f"n{at}", model=H100, gpu_count=count, strategy=strategy) for at, count in numbered]}


def pod_of(text):
    return yaml.safe_load(text)["spec"]["template"]["spec"]


@pytest.mark.parametrize(
    ("row", "remark"),
    [
        (replace(TO_SLICE, mig_profile="whole"), ""),
        (replace(TO_SLICE, current_profile="1g.10gb+me"), ""),
        (replace(CPU, request_value=1), ""),
        (replace(TO_SLICE, mig_profile="idle"), "leaves its GPU idle"),
        (replace(TO_SLICE, container=None), "name no container"),
    ],
)
def test_a_workload_with_nothing_to_patch_gets_no_document(row, remark):
    text = patches([row, replace(CPU, workload="other")], {})
    assert [patch["metadata"]["name"] for patch in yaml.safe_load_all(text)] == ["other"]
    assert remark in text


def test_what_the_lake_does_not_show_is_said_to_be_assumed():
    layout = mig_parted([TO_SLICE], {})
    assert "`mixed` is assumed" in patches([TO_SLICE], {})
    assert "`mixed` is assumed" in layout and "assumed to have 8 GPUs" in layout
    assert "assumed" not in patches([CPU], {}) + patches([TO_SLICE], nodes("mixed", 4))


def test_a_slice_is_given_up_under_the_name_that_the_device_plug_in_has_for_it():
    row = replace(TO_SLICE, current_profile="1g.10gb+me", mig_profile="2g.20gb")
    limits = pod_of(patches([row], nodes("mixed", 4)))["containers"][0]["resources"]["limits"]
    assert (limits["nvidia.com/mig-1g.10gb.me"], limits["nvidia.com/mig-2g.20gb"]) == (None, "1")


def test_under_single_a_workload_that_outgrew_its_slice_selects_a_node_of_whole_gpus():
    row = replace(TO_SLICE, current_profile="3g.40gb", mig_profile="whole")
    assert pod_of(patches([row], nodes("single", 4)))["nodeSelector"] == {
        "nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3"
    }


def test_under_single_no_container_is_dragged_onto_its_neighbours_slice():
    neighbour = replace(TO_SLICE, container="big", status="declined", mig_profile=None)
    text = patches([replace(TO_SLICE, setting="--flag"), neighbour, CPU], nodes("single", 4))
    assert pod_of(text) == {"containers": [{"name": "main", "resources": {"requests": {"cpu": "500m"}}}]}
    assert "need different profiles" in text and "--flag" not in text


def test_each_configuration_has_the_gpus_of_its_own_node():
    text = mig_parted([replace(TO_SLICE, current_replicas=5 * 7)], nodes("mixed", 2, 4))
    configs = yaml.safe_load(text)["mig-configs"].values()
    devices = [[(entry["devices"], entry["mig-enabled"]) for entry in config] for config in configs]
    assert devices == [[([index], True) for index in range(4)], [([0], True), ([1], False)]]


def test_under_single_a_layout_that_leaves_no_whole_gpu_for_those_that_need_one_says_so():
    rows = [TO_SLICE, replace(TO_SLICE, workload="big", mig_profile="whole")]
    assert "takes 5 H100-80GB-SXM GPUs, and the lake shows 4" in mig_parted(rows, nodes("single", 4))
    assert "does not fit" not in mig_parted(rows, nodes("single", 4, 1))


def test_a_configurations_name_fits_in_a_label():
    rows = [replace(TO_SLICE, cluster="c" * 100 + ending) for ending in "ab"]
    names = yaml.safe_load(mig_parted(rows, {}))["mig-configs"]
    assert len(names) == 2 and max(map(len, names)) <= 63


@pytest.mark.slow
def test_a_real_api_server_reads_names_that_look_like_other_things_as_text(control_plane):
    token = yaml.safe_load(control_plane.admin_config.read_text())["users"][0]["user"]["token"]
    rest = "  selector: {matchLabels: {a: b}}\n"
    for name in ("y", "n", "on", "089", "1e3", "0o17", "0x1f", "0b1", "null", "2026-01-01"):
        text = patches([replace(CPU, workload=name, container=name)], {})
        # What a whole Deployment needs besides is added as text, so that the names reach the server as written.
        text = text.replace("  template:\n", rest + "  template:\n    metadata: {labels: {a: b}}\n")
        text = text.replace("        resources:\n", "        image: i\n        resources:\n")
        answer = requests.post(
            f"{control_plane.url}/apis/apps/v1/namespaces/default/deployments?dryRun=All",
            text,
            headers={"Authorization": f"Bearer {token}", "Content-Type": "application/yaml"},
            verify=control_plane.folder / "ca.pem",
            timeout=30,
        )
        assert answer.ok, answer.text
        made = answer.json()
        assert made["metadata"]["name"] == made["spec"]["template"]["spec"]["containers"][0]["name"] == name


@pytest.mark.parametrize(
    ("seen", "names"),
    [
        ((), ["1g.23gb", "3g.93gb"]),
        (("1g.47gb",), ["1g.23gb", "3g.93gb"]),
        (("3g.95gb",), ["1g.24gb", "3g.95gb"]),
        (("1g.24gb+me",), ["1g.24gb", "3g.95gb"]),
    ],
)
def test_a_layout_has_the_names_that_its_node_gives_to_profiles(seen, names):
    node = GpuNode(name="n", model="NVIDIA GB200", gpu_count=4, strategy="mixed", profiles=frozenset(seen))
    rows = [replace(TO_SLICE, gpu_model=node.model, mig_profile=name) for name in ("1g.23gb", "3g.93gb")]
    (config,) = yaml.safe_load(mig_parted(rows, {"c": [node]}))["mig-configs"].values()
    assert sorted(config[0]["mig-devices"]) == names
