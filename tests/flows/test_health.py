"""Faults injected into real exporters' pages, and into synthetic GPUs: from a real Prometheus to `gpulake health`."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import s3fs
from prometheus_client.parser import text_string_to_metric_families

from gpulake.base.times import HOUR, MINUTE, Window
from gpulake.demo.synthetic import node_series
from gpulake.flows.advise import advise
from gpulake.flows.runtime.start import start_flow
from gpulake.flows.steps.checkups import examine_fleet, examine_week
from gpulake.schemas.config.file import load_config
from gpulake.tasks.exporter.advice import landed_days
from tests.support.fleet import H100, collect, series
from tests.support.http import Answer, serve
from tests.support.series import hours_ago, iso
from tests.support.user import SHARED, needs_shared_data

pytestmark = pytest.mark.slow

START = hours_ago(5)
ONSET, END = START + HOUR, START + 2 * HOUR
TS = np.arange(START - 5 * MINUTE, END + 5 * MINUTE, 60_000) + 4000
AFTER = TS >= ONSET
SINCE_ONSET = np.maximum(TS - ONSET, 0) // 1000

# What each case's first GPU shows in place of its own values, and the findings with their severity.
FAULTS = {
    "sound": ({}, {}),
    "off-the-bus": ({"XID_ERRORS": 79 * AFTER}, {"hardware_xid": "critical"}),
    "buggy": ({"XID_ERRORS": 31 * AFTER}, {"application_xid": "info"}),
    "unknown-xid": ({"XID_ERRORS": 999 * AFTER}, {"hardware_xid": "warning"}),
    "ecc": ({"ECC_DBE_VOL_TOTAL": 2 * AFTER}, {"uncorrectable_ecc": "critical"}),
    "corrected-ecc": ({"ECC_SBE_VOL_TOTAL": 2 * AFTER}, {}),
    "remap": ({"UNCORRECTABLE_REMAPPED_ROWS": 1 * AFTER}, {"row_remap": "warning"}),
    "remap-failed": ({"ROW_REMAP_FAILURE": 1 * AFTER}, {"row_remap_failure": "critical"}),
    "pcie": ({"PCIE_REPLAY_COUNTER": SINCE_ONSET}, {"pcie_errors": "warning"}),
    "one-replay": ({"PCIE_REPLAY_COUNTER": 1 * AFTER}, {}),
    "nvlink": ({"NVLINK_RECOVERY_ERROR_COUNT_TOTAL": 3 * AFTER}, {"nvlink_errors": "warning"}),
    "crc": ({"NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL": 500 * SINCE_ONSET}, {"nvlink_errors": "warning"}),
    "hot": ({"GPU_TEMP": 60 + 33 * AFTER}, {"overheating": "warning"}),
    "heat": ({"CLOCK_THROTTLE_REASONS": 0x48 * AFTER}, {"thermal_slowdown": "warning"}),
    "violation": ({"THERMAL_VIOLATION": 5e8 * SINCE_ONSET}, {"thermal_slowdown": "warning"}),
    "brake": ({"CLOCK_THROTTLE_REASONS": 0x88 * AFTER}, {"hardware_slowdown": "critical"}),
    "a-change-of-clock": ({"CLOCK_THROTTLE_REASONS": np.where(SINCE_ONSET == 604, 0x8, 0x4)}, {}),
    "slowdown": ({"CLOCK_THROTTLE_REASONS": 0x8 * (SINCE_ONSET % 180 > 60)}, {"hardware_slowdown": "critical"}),
    "pending": ({"ROW_REMAP_PENDING": 1}, {"row_remap": "warning"}),
    "old-remaps": ({"ROW_REMAP_PENDING": 0, "UNCORRECTABLE_REMAPPED_ROWS": 3, "RETIRED_DBE": 2}, {}),
    "retired": ({"RETIRED_DBE": 1 + 2 * AFTER}, {"retired_pages": "warning"}),
    "nvlink-5": ({"XID_ERRORS": 149 * AFTER}, {"hardware_xid": "warning"}),
    "capped": ({"CLOCK_THROTTLE_REASONS": 0x4 * AFTER, "POWER_VIOLATION": 9e8 * SINCE_ONSET}, {}),
}
LOADED = {"GPU_UTIL": 95, "POWER_USAGE": 500, "SM_CLOCK": 1980}
OF_SIBLINGS = {
    "silent": (None, {"stopped_reporting": "critical"}),
    "lagging": ({"SM_CLOCK": np.where(AFTER, 1200, 1980)}, {"lagging_clocks": "warning"}),
    "harder-work": ({"SM_CLOCK": 1400, "POWER_USAGE": 700}, {}),
    "resting": ({"SM_CLOCK": 345, "GPU_UTIL": 0}, {}),
}
CAPTURES = sorted(path.stem.removeprefix("dcgm-") for path in SHARED.glob("exposition/dcgm-*.prom"))
EIGHT_GPUS = "h100x8-pod-partial"


def page_of(name):
    """As (metric, labels, value)."""
    if name == "synthetic":
        pod = {"namespace": "ml", "pod": "trainer-0", "container": "main", "modelName": H100}
        return [("DCGM_FI_DEV_FB_USED", {"UUID": f"GPU-{index}"} | pod, 1000) for index in range(3)]
    text = (SHARED / f"exposition/dcgm-{name}.prom").read_text()
    untyped = "\n".join(line for line in text.splitlines() if not line.startswith("#"))
    samples = [sample for family in text_string_to_metric_families(untyped) for sample in family.samples]
    return [
        (sample.name, {key: text for key, text in sample.labels.items() if text}, sample.value) for sample in samples
    ]


def replayed(page, node, fault, of_all=()):
    """The page as a node of its own. With no `fault`, its first GPU falls silent."""
    rows = {}
    first = page_of(page)[0][1]["UUID"]
    for metric, labels, value in page_of(page):
        own = labels | {"UUID": f"{labels['UUID']}-{node}", "Hostname": node}
        changes = dict(of_all) | ((fault or {}) if labels["UUID"] == first else {})
        ts = TS[~AFTER] if fault is None and labels["UUID"] == first else TS
        rows.setdefault((metric, json.dumps(own)), series(metric, ts, value, **own))
        for field, values in changes.items():
            name = f"DCGM_FI_DEV_{field}"
            rows[name, json.dumps(own)] = series(name, ts, values, **own)
    return rows.values()


def cases():
    for page in ("synthetic", *CAPTURES):
        for case, (fault, _) in FAULTS.items():
            if page in ("synthetic", "l4-full", "a100-mig-4-slices") or case == "sound":
                yield from replayed(page, f"{page}.{case}", fault)
        for case, (fault, _) in OF_SIBLINGS.items():
            if page in ("synthetic", EIGHT_GPUS):
                yield from replayed(page, f"{page}.{case}", fault, LOADED)
    for node, listed in (("exporter-down", TS), ("scaled-down", TS[~AFTER])):
        yield from node_series(node, {"nvidia_com_gpu": 1}, listed)
        yield series("DCGM_FI_DEV_FB_USED", TS[~AFTER], 0, UUID=f"GPU-{node}", Hostname=node)
    burst = np.select([SINCE_ONSET == 64, SINCE_ONSET == 124, SINCE_ONSET > 124], [62, 154, 45])
    for node in ("burst", "window", "total"):
        yield series("DCGM_FI_DEV_GPU_UTIL", TS, 90 * ~AFTER, UUID=f"GPU-{node}", Hostname=node)
        yield series("DCGM_FI_DEV_XID_ERRORS", TS, burst if node == "burst" else 45 * AFTER, UUID=f"GPU-{node}")
    yield series(
        "DCGM_EXP_XID_ERRORS_COUNT", TS[AFTER][:5], 1, UUID="GPU-window", xid="119", window_size_in_ms="300000"
    )
    yield series("DCGM_EXP_XID_ERRORS_TOTAL", TS[AFTER], 1, UUID="GPU-total", xid="119")
    yield series("DCGM_FI_DEV_GPU_UTIL", TS, 90, UUID="GPU-recurring", Hostname="recurring")
    yield series("DCGM_FI_DEV_XID_ERRORS", TS, 31 * (SINCE_ONSET % 1800 > 900), UUID="GPU-recurring")
    for node, busy in (("dead", 90 * (TS < START + 20 * MINUTE)), ("recovered", 90)):
        yield series("DCGM_FI_DEV_GPU_UTIL", TS, busy, UUID=f"GPU-{node}", Hostname=node)
        yield series("DCGM_FI_DEV_XID_ERRORS", TS[TS > START + 20 * MINUTE], 48, UUID=f"GPU-{node}", Hostname=node)


@pytest.fixture(scope="module")
def collected(tmp_path_factory):
    return collect(tmp_path_factory.mktemp("health"), cases(), START, END)


def ask(collected, *flags):
    return collected("health", "--lake", collected.folder / "lake", "--format", "json", *flags).json()


@pytest.fixture(scope="module")
def findings(collected):
    return ask(collected)


def found_on(findings, node):
    return {row["finding"]: row["severity"] for row in findings if row["node"] == node}


@pytest.mark.parametrize("case", FAULTS)
@pytest.mark.parametrize(
    "page",
    [
        "synthetic",
        *(pytest.param(name, marks=needs_shared_data) for name in ("l4-full", "a100-mig-4-slices")),
    ],
)
def test_each_fault_gives_its_finding_once_and_no_other(findings, page, case):
    assert found_on(findings, f"{page}.{case}") == FAULTS[case][1]
    assert sum(row["node"] == f"{page}.{case}" for row in findings) == len(FAULTS[case][1])


@pytest.mark.parametrize("case", OF_SIBLINGS)
@pytest.mark.parametrize("page", ["synthetic", pytest.param(EIGHT_GPUS, marks=needs_shared_data)])
def test_a_gpu_is_judged_against_its_siblings(findings, page, case):
    assert found_on(findings, f"{page}.{case}") == OF_SIBLINGS[case][1]


@pytest.mark.parametrize("page", CAPTURES)
def test_a_capture_as_it_is_gives_no_finding(collected, findings, page):
    assert collected.rows("FROM usage WHERE node = ? LIMIT 1", f"{page}.sound", lake=collected.folder / "lake")
    assert found_on(findings, f"{page}.sound") == {}


def test_a_finding_has_its_times_its_pods_and_a_next_step(findings):
    (row,) = (row for row in findings if row["node"] == "synthetic.off-the-bus")
    assert [row["first_seen"][:16], row["last_seen"][:16]] == [iso(ONSET)[:16], iso(END)[:16]]
    assert (row["xid"], json.loads(row["pods"]), row["model"]) == (79, ["ml/trainer-0"], H100)
    assert (row["detail"][:39], row["next_step"][:17]) == (
        "XID 79: the GPU has fallen off the bus.",
        "Drain and restart",
    )


@pytest.mark.parametrize(("node", "code"), [("burst", 62), ("window", 119), ("total", 119)])
def test_a_code_that_others_follow_is_not_hidden(findings, node, code):
    (row,) = (row for row in findings if row["node"] == node and row["severity"] != "info")
    assert (row["xid"], row["is_open"], row["lost_gpu_hours"]) == (code, True, 1)


def test_an_applications_xid_that_recurs_on_one_gpu_is_the_hardwares(findings):
    assert found_on(findings, "recurring") == {"hardware_xid": "warning"}


def test_a_node_that_left_the_cluster_is_not_sick(findings):
    assert found_on(findings, "exporter-down") == {"stopped_reporting": "warning"}
    assert found_on(findings, "scaled-down") == {}


def test_an_older_xid_counts_only_while_its_gpu_does_no_work(collected, findings):
    assert found_on(findings, "recovered") == found_on(findings, "dead") == {"hardware_xid": "critical"}
    later = ask(collected, "--since", iso(ONSET))
    assert (found_on(later, "recovered"), found_on(later, "dead")) == ({}, {"hardware_xid": "critical"})


def test_nothing_after_as_of_is_looked_at(collected, findings):
    pending = {row["node"] for row in findings if row["node"].endswith(".pending")}
    assert {row["node"] for row in ask(collected, "--as-of", iso(ONSET - 5 * MINUTE))} == {
        "dead",
        "recovered",
        *pending,
    }


def test_what_the_exporter_does_not_publish_is_named(user, tmp_path_factory):
    plain = collect(tmp_path_factory.mktemp("plain"), replayed("synthetic", "n", {}, LOADED), START, END, ["dcgm"])
    finished = user("health", "--lake", plain.folder / "lake")
    assert finished.out == ""
    assert (
        "3 GPUs checked, none with findings. Not checked, since the exporter does not publish them: ECC" in finished.err
    )


def test_a_hardware_finding_notifies_once_though_its_day_lands_again(collected, user):
    shutil.copytree(collected.folder / "lake", user.folder / "lake")
    posted = []
    with serve(lambda asked: posted.append(json.loads(asked.body)) or Answer("")) as url:
        for price in (1, 2):
            user.configure(notify={"webhook": url}, advise={"prices": {"gpu": price}})
            start_flow(advise, load_config(), False)
    (message,) = posted
    texts = [raised["text"] for raised in message["alerts"] if raised["event"] == "gpulake.gpu.sick"]
    assert [sum(f"on synthetic.{case}," in text for text in texts) for case in ("off-the-bus", "buggy")] == [1, 0]
    assert user.one("SELECT count(DISTINCT finding) FROM gpu_health") == 13
    gauges = [point.labels for point in landed_days(load_config()) if point.labels.get("xid") == "79"]
    assert {labels["severity"] for labels in gauges} == {"critical"}


@pytest.mark.real
def test_on_s3_a_night_lands_both_tables_and_mends_a_damaged_day(collected, user, s3):
    bucket = s3fs.S3FileSystem(skip_instance_cache=True, use_listings_cache=False)
    bucket.put(str(collected.folder / "lake"), s3.lake, recursive=True)
    user.configure(lake=s3.lake)
    start_flow(advise, load_config(), False)
    whole = [user.one(f"SELECT count(*) FROM {table}") for table in ("gpu_hours", "gpu_health")]
    for key in bucket.glob(f"{s3.lake}/gpu_h*/*/*/*.parquet"):
        bucket.pipe(key, b"damaged")
    user("verify", code=1)
    start_flow(advise, load_config(), False)
    assert [user.one(f"SELECT count(*) FROM {table}") for table in ("gpu_hours", "gpu_health")] == whole
    assert min(whole) > 0
    assert user("health", "--format", "json").json() == ask(collected)


def test_the_report_shows_sick_gpus_though_no_night_has_landed_them(collected, user):
    user("report", "--lake", collected.folder / "lake")
    assert "the GPU has fallen off the bus" in (user.folder / "report.html").read_text()


def test_the_weeks_findings_are_kept_for_the_report_until_the_hour_or_the_lake_changes(collected, user, monkeypatch):
    shutil.copytree(collected.folder / "lake", user.folder / "lake")
    config, week = load_config(), Window(START - HOUR, END)
    checkup = examine_week(config, week, keeps=True)
    assert checkup == examine_fleet(config, week) and checkup.findings

    monkeypatch.setattr("gpulake.flows.steps.checkups.examine", lambda _: replace(checkup, findings=[]))
    assert examine_week(config, Window(week.start + 10 * MINUTE, week.end + 10 * MINUTE)) == checkup
    assert examine_week(config, Window(week.start + HOUR, week.end + HOUR)).findings == []
    min(user.folder.glob("lake/harvests/*/*/*/*.parquet")).unlink()
    assert examine_week(config, week).findings == []
