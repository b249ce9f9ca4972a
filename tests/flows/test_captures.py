"""Real exporters' pages, read directly and through a real Prometheus."""

import json
import re
from contextlib import ExitStack
from unittest.mock import ANY

import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families

from gpulake.base.times import now
from gpulake.schemas.telemetry.profiles import built_in_profiles
from tests.support import servers
from tests.support.http import Answer, serve
from tests.support.series import iso
from tests.support.user import SHARED, User, needs_shared_data, until

pytestmark = [pytest.mark.slow, needs_shared_data]

PAGES = {path.stem: path.read_text() for path in sorted(SHARED.glob("exposition/*.prom"))}
MIB = 2**20


@pytest.fixture(scope="module")
def lakes(tmp_path_factory):
    """Every capture landed both ways: as a scrape named after it, and as a job of that name."""
    folder = tmp_path_factory.mktemp("captures")
    # cAdvisor's own times are long past, and Prometheus would refuse them.
    pages = {name: re.sub(r"(?m) \d{13}$", "", text) for name, text in PAGES.items()}
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("XDG_STATE_HOME", str(folder))
        patch.setenv("GPULAKE_LOCK", str(folder / "lock"))
        as_text = {"Content-Type": "text/plain; version=0.0.4"}  # Prometheus 3 refuses a page without it.
        url = stack.enter_context(serve(lambda asked: Answer(pages[asked.target[1:]], headers=as_text)))
        target = {"scrape_interval": "1s", "static_configs": [{"targets": [url.removeprefix("http://")]}]}
        jobs = [target | {"job_name": name, "metrics_path": f"/{name}"} for name in pages]
        prometheus = stack.enter_context(servers.prometheus(folder / "p", config=json.dumps({"scrape_configs": jobs})))

        def scraped(query):
            return len(
                requests.get(f"{prometheus}/api/v1/query", {"query": query}, timeout=30).json()["data"]["result"]
            )

        until(lambda: scraped("sum_over_time(up[1m]) >= 2") == len(pages))
        user = User(folder)
        user.configure(
            prometheus={"url": prometheus},
            profiles={"all": {"queries": {"all": '{__name__!~"up|scrape_.*", job!=""}'}}},
            benchmarks={"direct": {"command": ["sleep", "3"], "scrape": {name: f"{url}/{name}" for name in pages}}},
        )
        start = now()
        user("run", "direct")
        window = ["--start", iso(start), "--end", iso(start + 3000)]
        user("record", "--name", "through", *window, "--profile", "all")
        user("record", "--name", "built-in", *window, *(f"--profile={name}" for name in built_in_profiles()))
        yield user


@pytest.fixture(params=["direct", "through"])
def ask(request, lakes):
    """Rows of one table, for one capture."""

    def ask(capture, columns, where="true", table="summaries"):
        origin = "source" if request.param == "direct" else "(labels ->> 'job')"
        query = (
            f"SELECT DISTINCT {columns} FROM {table} WHERE benchmark = ? AND {origin} = ? AND ({where}) ORDER BY ALL"
        )
        return [tuple(row.values()) for row in lakes.rows(query, request.param, capture, lake=lakes.folder / "lake")]

    return ask


@pytest.mark.parametrize("capture", PAGES)
def test_every_series_lands_with_the_value_that_another_parser_reads(ask, capture):
    def key(labels):
        return sorted((name, value) for name, value in labels.items() if value and name not in ("job", "instance"))

    untyped = re.sub(r"(?m)^#.*$", "", PAGES[capture])  # or prometheus_client would rename counters
    expected = {
        (s.name, str(key(s.labels))): s.value
        for family in text_string_to_metric_families(untyped)
        for s in family.samples
    }
    rows = ask(capture, "metric, labels, coalesce(value, raw_value::DOUBLE)", table="samples")
    assert {(metric, str(key(json.loads(labels)))): value for metric, labels, value in rows} == pytest.approx(
        expected, nan_ok=True
    )


def test_the_four_slice_a100_is_one_board_near_110_watts(ask):
    capture = "dcgm-a100-mig-4-slices"
    assert ask(capture, "mean_value, scope, gpu_instance, pod, node, labels", "signal = 'gpu_power_watts'") == [
        (pytest.approx(110, abs=4), "gpu", None, None, None, ANY)
    ]
    memory = ask(capture, "gpu_instance, mean_value, scope", "signal = 'gpu_memory_used_bytes'")
    assert memory == [
        (instance, used * MIB, "gpu_instance") for instance, used in (("5", 13), ("7", 6), ("8", 4384), ("9", 6))
    ]


def test_a_parent_row_and_its_instance_share_one_board(ask):
    assert len(ask("dcgm-a100-mig-2021", "labels", "signal = 'gpu_power_watts'")) == 1
    assert ask("dcgm-a100-mig-no-instances", "signal", "signal IN ('gpu_busy_ratio', 'gpu_memory_used_bytes')") == []


def test_a_sentinel_and_a_false_zero_are_flagged_rows(ask):
    for capture in ("dcgm-sentinel-2020", "dcgm-t4"):
        assert ask(capture, "metric, flag", table="rejects") == [("DCGM_FI_DEV_MEMORY_TEMP", "sentinel")]


def test_units_and_kinds_follow_the_catalogue(ask):
    signals = "signal IN ('gpu_busy_ratio', 'gpu_memory_used_bytes', 'gpu_sm_clock_hertz')"
    assert ask("dcgm-t4", "mean_value, unit, node", signals) == [
        (0.91, "ratio", "cp-bm14r7"),
        (660e6, "hertz", "cp-bm14r7"),
        (5120 * MIB, "bytes", "cp-bm14r7"),
    ]
    assert ask("dcgm-l4-full", "kind, mean_value", "signal = 'gpu_pcie_tx_bytes_per_second'") == [("gauge", 112603)]
    assert ask("llama-server", "kind", "metric = 'llamacpp:n_tokens_max'") == [("gauge",)]
    for capture in ("vllm-v1-qwen-idle", "sglang-llama8b"):
        assert ask(capture, "kind, increase, p50", "signal = 'time_to_first_token_seconds'") == [("histogram", 0, None)]
    assert ask(
        "vllm-v1-qwen-idle", "kind", "metric = 'http_request_size_bytes_count' OR metric = 'process_cpu_seconds_total'"
    ) == [("counter",)]


def test_pods_are_the_workloads_and_never_an_exporter(ask):
    assert ask("dcgm-h100x8-pod-partial", "namespace, pod, container", "pod IS NOT NULL") == [
        ("dynamo-workload", "vllm-agg-0-vllmdecodeworker-s65j5", "main")
    ]
    assert len(ask("dcgm-h100x8-pod-partial", "gpu_uuid")) == 8
    for capture in (name for name in PAGES if name.startswith("dcgm")):
        assert ask(capture, "pod, node", "pod LIKE '%exporter%' OR node LIKE '%exporter%'", table="samples") == []
    where = "signal = 'cpu_used_cores' AND pod = 'e2e-daemonset-kb65b' AND container IS NOT NULL"
    assert ask("cadvisor-k8s-1.35-subset", "namespace, container, scope", where) == [
        ("scraper", "compute-pi-digits", "container")
    ]
    assert ("kube-system", "kube-apiserver-datagen-1-35", "datagen-1-35") in ask(
        "kube-state-metrics-k8s-1.35", "namespace, pod, node", "signal = 'pod_info'"
    )


def test_the_built_in_profiles_find_every_capture_and_miss_nothing_they_need(lakes):
    assert len(lakes.rows("SELECT DISTINCT labels ->> 'job' FROM samples WHERE benchmark = 'built-in'")) == len(PAGES)
    statuses = lakes.pairs("SELECT query, status FROM sources WHERE benchmark = 'built-in'")
    for name in ("dcgm", "cadvisor", "kube-state", "vllm", "sglang", "llamacpp"):
        assert {statuses[query] for query, one in built_in_profiles()[name].queries.items() if not one.optional} == {
            "ok"
        }
