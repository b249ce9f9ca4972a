"""Every name of a metric, a resource or a card means the same, on synthetic samples with known answers."""

import csv
from pathlib import Path

import numpy as np
import pytest
import yaml

from gpulake.base.text import GIB
from gpulake.base.times import MINUTE, Window
from gpulake.schemas.gpu.nvidia.mig import card_of, cards
from gpulake.schemas.resources import resource_name
from gpulake.schemas.telemetry.catalogue import Catalogue
from gpulake.schemas.telemetry.profiles import built_in_profiles
from gpulake.tasks.advise.node_layouts import pack
from gpulake.tasks.prometheus.promql import parse_selector
from gpulake.tasks.summarize.usage import Usage
from tests.support.series import T0, a_run, block, derive

ONLY_GPULAKES = {"gpulake_gpu_memory_peak_bytes"}
COUNTERS_FILE = Path(__file__).parents[3] / "deployments/kubernetes/dcgm-counters.yaml"
SECONDS = np.arange(-60, 361, 30)
GPU = {"UUID": "GPU-a"}
KNOWN = Catalogue().known

# An older field and its value, then its newer name and the same reading as that one gives it.
RENAMED = [
    ("DEV_GPU_UTIL", 85, "DEV_GPU_UTIL_RATIO", 85),
    ("DEV_GPU_UTIL", 85, "DEV_GPU_UTIL_RATIO", 0.85),
    ("DEV_GPU_UTIL", 100, "DEV_GPU_UTIL_RATIO", 1),
    ("DEV_MEM_COPY_UTIL", 40, "DEV_MEMORY_UTIL_RATIO", 0.4),
    ("DEV_ENC_UTIL", 85, "DEV_ENC_UTIL_RATIO", 0.85),
    ("DEV_DEC_UTIL", 20, "DEV_DEC_UTIL_RATIO", 0.2),
    ("DEV_FB_USED", 2048, "DEV_FB_USED_BYTES", 2 * GIB),
    ("DEV_FB_FREE", 4096, "DEV_FB_FREE_BYTES", 4 * GIB),
    ("DEV_FB_RESERVED", 512, "DEV_FB_RESERVED_BYTES", GIB / 2),
    ("DEV_SM_CLOCK", 1980, "DEV_SM_CLOCK_HERTZ", 1.98e9),
    ("DEV_MEM_CLOCK", 2619, "DEV_MEMORY_CLOCK_HERTZ", 2.619e9),
    ("DEV_MEMORY_TEMP", 60, "DEV_MEMORY_TEMP_CELSIUS", 60),
    ("DEV_ENFORCED_POWER_LIMIT", 700, "DEV_BOARD_POWER_LIMIT_ENFORCED_WATTS", 700),
    ("DEV_ROW_REMAP_FAILURE", 1, "DEV_ROW_REMAP_FAILED", 1),
    ("PROF_SM_OCCUPANCY", 0.3, "PROF_SM_OCCUPANCY_RATIO", 0.3),
    ("DEV_TOTAL_ENERGY_CONSUMPTION", (SECONDS + 99) * 3e5, "DEV_GPU_ENERGY_JOULES_TOTAL", (SECONDS + 99) * 300),
    ("DEV_POWER_VIOLATION", (SECONDS + 99) * 5e8, "DEV_GPU_POWER_THROTTLE_SECONDS_TOTAL", (SECONDS + 99) / 2),
    ("DEV_THERMAL_VIOLATION", (SECONDS + 99) * 5e8, "DEV_GPU_THERMAL_THROTTLE_SECONDS_TOTAL", (SECONDS + 99) / 2),
    ("DEV_PCIE_REPLAY_COUNTER", SECONDS + 99, "DEV_PCIE_REPLAY_TOTAL", SECONDS + 99),
    ("DEV_CORRECTABLE_REMAPPED_ROWS", SECONDS + 99, "DEV_ROW_REMAP_CORRECTABLE_TOTAL", SECONDS + 99),
    ("DEV_UNCORRECTABLE_REMAPPED_ROWS", SECONDS + 99, "DEV_ROW_REMAP_UNCORRECTABLE_TOTAL", SECONDS + 99),
]


def fetched_by(profile):
    """The names in the catalogue that a built-in profile asks for."""
    selectors = [parse_selector(query.expr) for query in built_in_profiles()[profile].queries.values()]
    return {
        name
        for name in KNOWN
        for selector in selectors
        if selector.name == name or (selector.has_name_pattern and list(selector.for_each_name([name])))
    }


def usage(*series):
    rows = Usage(Catalogue(), 2 * MINUTE)
    rows.add("q", block(*series), Window(T0, T0 + 5 * MINUTE))
    return rows.table().to_pylist()


@pytest.mark.parametrize(("old_name", "old_value", "new_name", "new_value"), RENAMED, ids=[row[2] for row in RENAMED])
def test_a_renamed_dcgm_field_gives_the_same_figure_once(old_name, old_value, new_name, new_value):
    old = (f"DCGM_FI_{old_name}", GPU, SECONDS, old_value)
    new = (f"DCGM_FI_{new_name}", GPU, SECONDS, new_value)
    (expected,) = usage(old)
    for series in ([new], [old, new]):
        (row,) = usage(*series)
        assert (row["signal"], row["unit"], row["scope"]) == (expected["signal"], expected["unit"], expected["scope"])
        assert row["mean_value"] == pytest.approx(expected["mean_value"])


def test_each_gpu_of_a_fleet_in_mid_upgrade_is_read_in_its_own_unit(tmp_path):
    name = "DCGM_FI_DEV_GPU_UTIL_RATIO"
    in_percent = (name, {"UUID": "GPU-4.6"}, SECONDS, np.where(SECONDS == 120, 30, 1))
    as_ratio = (name, {"UUID": "GPU-4.7"}, SECONDS, np.where(SECONDS == 120, 0.3, 1))
    # dcgm-exporter adds up a pod's processes, which can pass 1.
    summed = (name, {"UUID": "GPU-summed"}, SECONDS, np.where(SECONDS == 120, 1.25, 1))
    summaries = derive(tmp_path, a_run(300), prometheus=block(in_percent, as_ratio, summed))["summaries"]
    for rows in (summaries, usage(in_percent, as_ratio, summed)):
        extremes = {row["gpu_uuid"]: (row["min_value"], row["max_value"]) for row in rows}
        assert extremes == {"GPU-4.6": (0.01, 0.3), "GPU-4.7": (0.3, 1), "GPU-summed": (1, 1.25)}


@pytest.mark.parametrize("profile", ["dcgm", "vllm", "sglang", "llamacpp", "kueue"])
def test_a_profile_that_fetches_one_name_of_a_signal_fetches_all_of_its_exporters(profile):
    fetched = fetched_by(profile)
    signals = {KNOWN[name].signal for name in fetched}
    of_exporter = [name for name in KNOWN if name.lower().startswith(profile)]
    assert {name for name in of_exporter if KNOWN[name].signal in signals} == fetched - ONLY_GPULAKES


def test_the_shipped_dcgm_counters_give_every_signal_that_the_profile_reads():
    text = yaml.safe_load(COUNTERS_FILE.read_text())["data"]["dcgm-metrics.csv"]
    kinds = {field: kind for field, kind, _ in csv.reader(text.splitlines(), skipinitialspace=True) if kind != "label"}
    shipped = sorted(KNOWN[field].signal for field in kinds)
    # A field that only the newest exporters have would stop older ones. Others stand in for these.
    too_new = {"gpu_nvlink_bytes_per_second", "gpu_xid_code_count"}
    read = {KNOWN[name].signal for name in fetched_by("dcgm") - ONLY_GPULAKES} - too_new
    assert shipped == sorted(read)
    assert {"gpu_encoder_busy_ratio", "gpu_decoder_busy_ratio", "gpu_xid_code", "gpu_energy_joules"} <= read
    assert all((kind == "counter") == (KNOWN[field].kind == "counter") for field, kind in kinds.items())


@pytest.mark.parametrize("replica", range(4))  # Its label changes which of the copies stands for the others.
def test_a_latency_under_three_names_is_one_histogram_with_its_mean(tmp_path, replica):
    series = []
    for name in ("sglang:time_per", "sglang:request_time_per", "sglang_request_time_per"):
        family, labels = f"{name}_output_token_seconds", {"replica": str(replica)}
        series += [(f"{family}_bucket", labels | {"le": bound}, [0, 50, 100], [0, 50, 100]) for bound in ("1", "+Inf")]
        series.append((f"{family}_sum", labels, [0, 50, 100], [0, 1, 2]))
    rows = derive(tmp_path, a_run(), prometheus=block(*series))["summaries"]
    (row,) = [row for row in rows if row["kind"] == "histogram"]
    assert (row["signal"], row["increase"], row["mean_value"]) == ("time_per_output_token_seconds", 100, 0.02)


@pytest.mark.parametrize(
    "name", ["vllm:generation_tokens_total", "sglang:generation_tokens_total", "llamacpp:tokens_predicted_total"]
)
def test_tokens_count_once_whether_the_name_has_a_colon_or_an_underscore(name):
    with_colon, with_underscore = ((each, {}, SECONDS, (SECONDS + 60) * 50) for each in (name, name.replace(":", "_")))
    for series in ([with_underscore], [with_colon, with_underscore]):
        assert [(row["signal"], row["mean_value"]) for row in usage(*series)] == [("output_tokens_per_second", 50)]


@pytest.mark.parametrize(
    ("name", "resource", "shared"),
    [
        ("nvidia.com/gpu", "gpu", False),
        ("nvidia.com/gpu.shared", "gpu.shared", True),
        ("nvidia.com/mig-1g.10gb", "mig-1g.10gb", False),
        ("nvidia.com/mig-1g.10gb.shared", "mig-1g.10gb.shared", True),
        ("nvidia.com/mig-1g.10gb.me", "mig-1g.10gb.me", False),
        ("nvidia.com/mig-1c.3g.40gb", "mig-1c.3g.40gb", False),
        ("nvidia.com/gpumem", None, False),
    ],
)
def test_a_resource_has_one_name_in_kubernetes_and_in_kube_state_metrics(name, resource, shared):
    for spelling in (name, name.translate(str.maketrans("./-", "___"))):
        assert (resource_name(spelling), (resource_name(spelling) or "").endswith(".shared")) == (resource, shared)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("NVIDIA H20", "H20-96GB"),
        ("NVIDIA H200", "H200-141GB"),
        ("NVIDIA H20-3e", None),
        ("NVIDIA H800", "H800-80GB-SXM"),
        ("NVIDIA-H800-PCIe", "H800-80GB-PCIe"),
        ("NVIDIA H800 NVL", "H800-94GB"),
        ("A800-SXM4-80GB", "A800-80GB"),
        ("NVIDIA A800 40GB Active", "A800-40GB"),
        ("NVIDIA RTX A800", None),
        ("NVIDIA B300 SXM6 AC", "B300-269GB"),
        ("NVIDIA GB300", "GB300-278GB"),
    ],
)
def test_a_card_is_known_by_its_whole_name(model, expected):
    assert card_of(model) is cards().get(expected)


@pytest.mark.parametrize("name", ["H20-96GB", "B300-269GB", "GB300-278GB"])
def test_a_card_holds_as_many_slices_as_nvidia_says_and_none_is_larger_than_its_name(name):
    card = cards()[name]
    assert [card.most_instances(profile) for profile in card.profiles] == [7, 4, 3, 2, 1, 1]
    for profile in card.profiles:
        assert len(pack(card, {profile.name: card.most_instances(profile)})) == 1
        assert (profile.usable_bytes or 0) <= profile.nominal_gigabytes * GIB
