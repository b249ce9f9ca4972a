"""The main job against real Prefect, Prometheus and MinIO."""

import hashlib
import json
import signal
from itertools import pairwise

import duckdb
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
import requests

from gpulake.base.times import HOUR
from gpulake.demo import remote_write
from gpulake.schemas.tables import TABLES
from tests.support import servers
from tests.support.series import hours_ago, iso
from tests.support.user import until

STEPS = ("launch", "read results", "put together", "seal", "land")


@pytest.mark.seam
def test_a_flow_run_lands_in_s3_what_plain_readers_read_back(user, api, s3, gpus, start_prometheus, stack, tmp_path):
    trigger = gpus("h100,mig,old,h100:lost")
    exporter = stack.enter_context(servers.node_exporter(tmp_path))
    scrape = {"job_name": "node", "scrape_interval": "500ms", "static_configs": [{"targets": [exporter]}]}
    url = start_prometheus(config=json.dumps({"scrape_configs": [scrape]}))
    until(lambda: requests.get(f"{url}/api/v1/query?query=up==1", timeout=30).json()["data"]["result"])
    benchmark = {
        "command": ["sh", "-c", f"sleep 1.5; touch {trigger}; sleep 1.5"],
        "params": {"job": "node"},
        "gpus": [0, "MIG-standin-1-2"],
        "interval": "250ms",
        "profiles": ["node", "mine"],
    }
    user.configure(
        lake=s3.lake,
        prometheus={"url": url, "token": "planted-secret"},
        profiles={"mine": {"queries": {"twice": {"expr": '2 * up{job="{{ job }}"}', "step": "1s"}}}},
        benchmarks={"main": benchmark},
    )
    user.finish(user.start("run", "main"))

    root = s3.lake.removeprefix("s3://")
    (run,) = pyarrow.dataset.dataset(f"{root}/runs", filesystem=s3, partitioning="hive").to_table().to_pylist()
    assert (run["benchmark"], run["status"], run["quality"], run["exit_code"]) == ("main", "succeeded", "degraded", 0)
    assert run["hardware"] == "1x Stand-in H100 + 1x Stand-in H100 3g.40gb"
    for key, facts in json.loads(run["objects"]).items():
        data = s3.cat_file(f"{root}/{key}")
        assert hashlib.sha256(data).hexdigest() == facts["sha256"]
        if key.endswith(".parquet"):
            table = pq.read_table(pa.BufferReader(data))
            assert table.num_rows == facts["rows"] > 0
            assert table.schema.remove_metadata() == TABLES[key.partition("/")[0]].schema

    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
    connection.register_filesystem(s3)

    def pairs(columns, table, rest=""):
        return dict(connection.sql(f"SELECT {columns} FROM '{s3.lake}/{table}/**/*.parquet' {rest}").fetchall())

    figures = pairs("metric, value", "results", "WHERE flag IS NULL")
    assert figures["gpu_memory_peak_bytes"] == (1024 + 30000) * 2**20
    assert figures["gpu_power_mean_watts"] == pytest.approx(100 + 200, rel=0.1)
    assert 2.5 < figures["duration_seconds"] < 60
    assert pairs("gpu_uuid, arg_max(phase, ts)", "samples", "WHERE metric = 'nvml_power_milliwatts' GROUP BY 1") == {
        "GPU-standin-0": "after",
        "GPU-standin-1": "after",
        "GPU-standin-2": "after",
        "GPU-standin-3": "measure",
    }
    statuses = pairs("query, status", "sources")
    assert [statuses[query] for query in ("gpu", "job", "node_cpu", "node_memory", "twice")] == ["partial", *["ok"] * 4]
    totals = pairs("source, max(value)", "samples", "WHERE metric ILIKE '%mem%total_bytes' GROUP BY 1")
    assert totals["prometheus"] == totals["host"]
    assert pairs("phase, max(value)", "samples", "WHERE query = 'twice' GROUP BY 1")["measure"] == 2
    assert pairs("phase, count(*)", "samples", "WHERE query = 'node_cpu' GROUP BY 1")["after"] > 0

    (flow_run,) = api.records("flow_runs", run["flow_run_id"])
    assert flow_run["state_type"] == "COMPLETED"
    assert "planted" not in json.dumps(flow_run)
    assert flow_run["name"] == "benchmark main"

    def task_runs_once_landed():
        found = {task_run["name"]: task_run for task_run in api.records("task_runs", run["flow_run_id"])}
        return found if {f"{step}: main job=node" for step in (*STEPS, "query prometheus")} <= found.keys() else None

    task_runs = until(task_runs_once_landed, pause=0.3)
    names = {task_run["id"]: name for name, task_run in task_runs.items()}
    for earlier, later in pairwise(STEPS):
        feeding = {
            names[upstream["id"]] for upstream in task_runs[f"{later}: main job=node"]["task_inputs"]["wait_for"]
        }
        assert f"{earlier}: main job=node" in feeding
    assert "planted" not in json.dumps(task_runs)
    assert run["run_id"] in json.dumps([one["data"] for one in api.records("artifacts", run["flow_run_id"])])
    assert any("Running main" in line["message"] for line in api.records("logs", run["flow_run_id"]))


def test_the_flow_runs_final_state_tells_of_a_failed_benchmark(user, api):
    assert "exited with code 1" in user.finish(user.start("run", "--name", "x", "--", "false"), code=1).err
    (flow_run,) = api.records("flow_runs", user.one("SELECT flow_run_id FROM runs"))
    assert (flow_run["state_type"], flow_run["parameters"]["benchmarks"]) == ("FAILED", ["x"])


def test_sigterm_under_prefect_lands_a_cancelled_run(user, api):
    process = user.start("run", "--name", "x", "--", "sh", "-c", "touch started; sleep 120")
    until((user.folder / "started").exists)
    process.send_signal(signal.SIGTERM)
    user.finish(process, code=1)
    run = user.one("SELECT status, flow_run_id FROM runs")
    assert (run["status"], api.records("flow_runs", run["flow_run_id"])[0]["state_type"]) == ("cancelled", "CANCELLED")


def test_a_prefect_api_that_is_down_is_named_before_anything_runs(user, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", "http://127.0.0.1:1/api")
    assert "does not answer" in user.finish(user.start("run", "--name", "x", "--", "touch", "ran"), code=1).err
    assert not (user.folder / "ran").exists()


def test_a_backfill_on_two_dask_workers_keeps_the_request_limit(user, api, s3, prometheus, proxy_to):
    start = hours_ago(8)
    remote_write.write(prometheus, [({"__name__": "m"}, range(start, start + 6 * HOUR, 15_000), range(1440))])
    proxy = proxy_to(prometheus)
    user.configure(
        lake=s3.lake, prometheus={"url": proxy.url, "concurrency": 2}, profiles={"p": {"queries": {"m": "m"}}}
    )
    words = ["collect", "--profile", "p", "--start", iso(start), "--end", iso(start + 6 * HOUR), "--dask", "local"]
    assert "6 hours landed" in user.finish(user.start(*words)).out
    assert [row["value"] for row in user.rows("SELECT value FROM fleet_samples ORDER BY ts")] == list(range(1440))
    assert (len(proxy.bulk), proxy.most_in_flight <= 2) == (6, True)


@pytest.mark.real
def test_a_dask_scheduler_is_used_by_its_address_and_a_workers_error_comes_back(user, api, prometheus):
    from distributed import LocalCluster

    start = hours_ago(8)
    remote_write.write(prometheus, [({"__name__": "m"}, range(start, start + 2 * HOUR, 15_000), range(480))])
    user.configure(
        prometheus={"url": prometheus}, profiles={"p": {"queries": {"m": "m"}}, "bad": {"queries": {"m": "sum(m"}}}
    )
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        words = ["collect", "--start", iso(start), "--end", iso(start + 2 * HOUR), "--dask", cluster.scheduler_address]
        user.finish(user.start(*words, "--profile", "p"))
        assert "unclosed left parenthesis" in user.finish(user.start(*words, "--profile", "bad"), code=2).err
        assert cluster.scheduler.n_tasks >= 3
    assert user.one("SELECT count(*) FROM fleet_samples") == 480
