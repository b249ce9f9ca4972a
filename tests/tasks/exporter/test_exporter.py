"""The exporter, with the stand-in driver, a real Prometheus and promtool."""

import json
import re
import shutil
import subprocess

import pytest
import requests

from gpulake.base.times import HOUR, now
from gpulake.demo import remote_write
from gpulake.demo.programs import find_program
from gpulake.schemas.telemetry.catalogue import Catalogue
from gpulake.tasks.exporter import pipeline
from gpulake.tasks.exporter.server import Family
from tests.support.metrics_page import scrape, values
from tests.support.series import hours_ago, iso
from tests.support.servers import ROOT
from tests.support.user import until

pytestmark = pytest.mark.slow


def promtool(*words, page=None):
    return subprocess.run([find_program("promtool"), *map(str, words)], input=page, capture_output=True, text=True)


def test_gpus_instances_and_links_have_dcgm_exporters_names_units_and_labels(exporter, pod_resources, monkeypatch):
    monkeypatch.setenv("NODE_NAME", "node-1")
    holders = [("a", "main", ["GPU-standin-0"]), ("b", "main", ["MIG-standin-1-9"])]
    holders += [("c", "main", ["GPU-standin-2::0"]), ('d"\\', "main", ["GPU-standin-2::3"])]
    url = exporter("h100,mig,h100,old", "--interval", "300ms", "--pod-resources", pod_resources(lambda: holders))
    assert values(url, "DCGM_FI_DEV_FB_USED", "gpu", "GPU_I_PROFILE", "pod", "vgpu") == {
        ("0", None, "a", None): 1024,
        ("1", "3g.40gb", None, None): 30000,
        ("1", "1g.10gb", "b", None): 1000,
        ("2", None, "c", "0"): 3072,
        ("2", None, 'd"\\', "3"): 3072,
        ("3", None, None, None): 4596,
    }
    power = values(url, "DCGM_FI_DEV_POWER_USAGE", "UUID", "GPU_I_ID", "Hostname")
    assert power["GPU-standin-1", "2", "node-1"] == power["GPU-standin-1", "9", "node-1"] == 200
    links = until(lambda: values(url, "DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL", "gpu_uuid", "nvlink"))
    assert sorted(link for uuid, link in links if uuid == "GPU-standin-0") == ["0", "1"]
    assert until(lambda: values(url, "DCGM_FI_PROF_NVLINK_TX_BYTES", "gpu")[("0",)] == pytest.approx(1.024e9, rel=0.05))
    assert until(
        lambda: max(values(url, "DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL").values()) == pytest.approx(1e6 / 1024, rel=0.05)
    )

    # promtool's style rules dislike two things about dcgm-exporter's own names, and nothing else.
    checked = promtool("check", "metrics", page=requests.get(url, timeout=30).text)
    remarks = {re.sub(r"^(DCGM|gpulake_gpu)_\w+ ", "", line) for line in checked.stderr.splitlines()}
    assert remarks == {
        "label names should be written in 'snake_case' not 'camelCase'",
        'counter metrics should have "_total" suffix',
    }


@pytest.mark.parametrize("fault", ["lost", "hang", "crash"])
def test_a_failing_gpu_vanishes_instead_of_going_stale_and_the_others_go_on(exporter, fault):
    url = exporter(f"h100:{fault},h100", "--interval", "300ms")
    assert values(url, "DCGM_FI_DEV_POWER_USAGE", "gpu") == {("0",): 100, ("1",): 200}
    exporter.trigger.touch()
    if fault == "hang":
        until(lambda: scrape(url) == [("gpulake_exporter_up", {"collector": "nvml"}, 0)])
    until(lambda: values(url, "gpulake_gpu_readable", "gpu") == {("0",): 0, ("1",): 1})
    assert until(lambda: values(url, "DCGM_FI_DEV_POWER_USAGE", "gpu")) == {("1",): 200}


def test_without_the_kubelet_gpus_name_no_pods_and_that_shows(exporter, tmp_path):
    url = exporter("h100", "--pod-resources", tmp_path / "none.sock")
    assert (values(url, "gpulake_pod_resources_up"), values(url, "DCGM_FI_DEV_FB_USED", "pod")) == (
        {(): 0},
        {(None,): 1024},
    )


def test_through_prometheus_and_collect_the_values_are_those_of_direct_sampling(
    user, exporter, start_prometheus, proxy_to
):
    target = exporter("h100,mig,h100", "--interval", "300ms").split("/")[2]
    job = {"job_name": "gpus", "scrape_interval": "500ms", "static_configs": [{"targets": [target]}]}
    url = start_prometheus(config=json.dumps({"scrape_configs": [job]}))
    began = now()
    user("run", "--name", "direct", "--", "sleep", "3")
    enough = {"query": "count_over_time(DCGM_FI_PROF_SM_ACTIVE[1m]) > 5"}
    until(lambda: requests.get(f"{url}/api/v1/query", enough, timeout=30).json()["data"]["result"], pause=0.3)

    def two_hours_later(asked):
        answer = proxy.forward(asked)
        if asked.fields.get("query") == "vector(time())":
            (body := answer.json())["data"]["result"][0]["value"][1] = str((now() + 2 * HOUR) / 1000)
            answer.body = body
        return answer

    (proxy := proxy_to(url)).fault = two_hours_later  # so that this hour has settled
    user("collect", "--prometheus", proxy.url, "--profile", "dcgm", "--start", iso(began), "--end", iso(now()))
    key = "signal || ' ' || gpu_uuid || ' ' || coalesce(gpu_instance, '')"
    direct = user.pairs(f"SELECT {key}, mean_value FROM summaries WHERE source = 'nvml' AND kind = 'gauge'")
    collected = user.pairs(
        f"SELECT {key}, avg(mean_value) FROM usage WHERE kind = 'gauge' AND unit <> 'bytes_per_second' "
        "AND signal <> 'gpu_memory_recent_peak_bytes' GROUP BY 1"
    )
    assert len(collected) > 40
    assert collected == pytest.approx({name: direct[name] for name in collected})
    energy = """SELECT gpu_uuid, sum(mean_value * seconds) / sum(seconds) FROM usage
        WHERE signal = 'gpu_energy_joules_per_second' GROUP BY 1"""
    assert user.pairs(energy) == pytest.approx({f"GPU-standin-{i}": 100 * (i + 1) for i in range(3)}, rel=0.25)


def test_the_pipelines_health_follows_the_lake_and_promtool_accepts_it(user, exporter, prometheus):
    remote_write.write(prometheus, [({"__name__": "x"}, [hours_ago(5) + 1, hours_ago(5) + 2], [1, float("nan")])])
    benchmarks = {"good": {"command": ["true"]}, "bad": {"command": ["false"], "repeats": 2}}
    config = {
        "prometheus": {"url": prometheus},
        "profiles": {"mine": {"queries": {"x": "x"}}},
        "benchmarks": benchmarks,
    }
    user.configure(**config, collect={"profiles": ["mine"]})
    user("run", code=1)
    for hour in (5, 3):
        user("collect", "--start", iso(hours_ago(hour)), "--end", iso(hours_ago(hour - 1)))
    user("run", "good", "--lake", "gpulake.yaml/lake", code=4)
    url = exporter(None)
    assert values(url, "gpulake_last_success_timestamp_seconds", "benchmark") == {
        ("good",): user.one("SELECT epoch(ended_at) FROM runs WHERE benchmark = 'good'"),
        ("bad",): 0,
    }
    runs = values(url, "gpulake_recent_runs", "benchmark", "status")
    assert {key: count for key, count in runs.items() if count} == {("good", "succeeded"): 1, ("bad", "failed"): 2}
    assert 2 * 3600 <= values(url, "gpulake_collect_behind_seconds")[()] < 3.1 * 3600
    assert values(url, "gpulake_collect_missing_slots") == values(url, "gpulake_spool_entries") == {(): 1}
    assert values(url, "gpulake_recent_flagged_rows", "profile")[("mine",)] == 1
    assert values(url, "gpulake_spool_bytes")[()] > 1000
    checked = promtool("check", "metrics", page=requests.get(url, timeout=30).text)
    assert (checked.returncode, checked.stderr) == (0, "")


def test_a_lake_that_cannot_be_read_gives_no_figures(exporter):
    url = exporter(None, "--part", "pipeline")
    assert values(url, "gpulake_exporter_up", "collector") == {("lake",): 0, ("spool",): 1}


def test_the_alert_rules_are_valid_name_real_metrics_and_fire(tmp_path):
    assert promtool("check", "config", ROOT / "deployments/prometheus.yml").returncode == 0
    rules = shutil.copy(ROOT / "deployments/alerts.yaml", tmp_path)
    offered = {one.name for one in vars(pipeline).values() if isinstance(one, Family)}
    named = set(re.findall(r"gpulake_\w+", (ROOT / "deployments/alerts.yaml").read_text()))
    assert named - offered == {"gpulake_exporter_up", "gpulake_gpu_readable"}
    firing = "count(ALERTS{alertstate='firing', alertname!='GpulakeExporterAbsent'})"
    series = {
        'gpulake_last_success_timestamp_seconds{benchmark="a", nightly="true"}': 0,
        'gpulake_last_success_timestamp_seconds{benchmark="b", nightly="false"}': 0,
        'gpulake_spool_entries{instance="a"}': 0,
    }
    case = {
        "interval": "1m",
        "input_series": [{"series": name, "values": f"{value}x1700"} for name, value in series.items()],
        "promql_expr_test": [
            {"expr": firing, "eval_time": "25h", "exp_samples": []},
            {"expr": firing, "eval_time": "27h", "exp_samples": [{"labels": "{}", "value": 1}]},
        ],
    }
    (tmp_path / "test.json").write_text(json.dumps({"rule_files": [rules], "tests": [case]}))
    checked = promtool("test", "rules", tmp_path / "test.json")
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_the_shipped_dcgm_counters_are_in_the_catalogue_and_include_sm_activity():
    fields = re.findall(
        r"(DCGM_\w+), (?:gauge|counter)", (ROOT / "deployments/kubernetes/dcgm-counters.yaml").read_text()
    )
    assert "DCGM_FI_PROF_SM_ACTIVE" in fields and set(fields) <= Catalogue().known.keys()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "There is nothing to export"),
        (["--part", "pipeline", "--listen", "9400"], "is not HOST:PORT"),
        (["--interval", "1ms"], "at least 200ms"),
    ],
)
def test_wrong_flags_are_explained(user, gpus, flags, words):
    gpus("unloaded")
    assert words in user("exporter", *flags, code=2).err
