"""Deployments, pools, limits, blocks and events, on a real Prefect server."""

import json
import os
import subprocess
import sys
import uuid
from contextlib import closing

import pytest
import requests

from gpulake.tasks.launch.local import ProcessTree
from tests.support import installed
from tests.support.servers import ROOT
from tests.support.user import until

GOOD = {"command": ["true"]}


@pytest.fixture
def name():
    return f"n{uuid.uuid4().hex[:8]}"


@pytest.fixture
def worker(api, stack, tmp_path):
    def start(pool, python=sys.executable, **more):
        command = [str(python), "-m", "prefect", "worker", "start", "--pool", pool, "--type", "process"]
        environment = os.environ | {"PREFECT_WORKER_QUERY_SECONDS": "1"} | more
        stack.enter_context(closing(ProcessTree())).start(command, environment, tmp_path, tmp_path / f"{pool}.log")
        until(
            lambda: requests.get(f"{api.url}/work_pools/{pool}", timeout=30).json().get("status") == "READY", pause=0.3
        )

    return start


def run(user, *words, code=0):
    """In a process of its own, since Prefect keeps its settings for the life of one."""
    return user.finish(user.start(*words), code)


@pytest.mark.timeout(600)
@pytest.mark.real
def test_a_night_spans_pools_on_workers_that_run_an_installed_wheel(user, api, worker, name, tmp_path):
    python = installed.environment(tmp_path, "wheel")
    worker(name, python, WHERE="home")
    worker(f"{name}-bare", python, WHERE="bare")

    api.save_block("secret", name, {"value": "planted-in-a-block"})
    tell = {"command": ["sh", "-c", 'echo "$WHERE $PLAIN {{ n }} ${#PLAIN}"'], "params": {"n": 1}}
    user.configure(
        prefect={"name": name, "secrets": {"PLAIN": name}},
        benchmarks={"near": tell, "far": tell | {"pool": f"{name}-bare"}},
    )
    run(user, "deploy")
    (user.folder / "gpulake.yaml").unlink()  # Workers have only what was deployed.

    night = api.start(f"nightly/{name}")
    assert api.final_state(night)["type"] == "COMPLETED"
    logs = {path.parts[-3]: path.read_text() for path in user.folder.glob("lake/logs/*/*/*/command.log")}
    assert logs == {"benchmark=near": "home [redacted] 1 18\n", "benchmark=far": "bare [redacted] 1 18\n"}
    assert "| benchmark far | done |" in api.records("artifacts", night)[0]["data"]

    received = [api("POST", "deployments/filter", {"deployments": {"tags": {"all_": [f"gpulake:{name}"]}}})]
    received += [api("POST", "flow_runs/filter", {"sort": "START_TIME_DESC"})]
    received += [api("POST", "logs/filter", {"sort": "TIMESTAMP_DESC"})]
    assert all(received) and "planted-in-a-block" not in json.dumps(received)


@pytest.mark.real
def test_a_night_gives_up_on_a_pool_that_has_no_worker(user, api, worker, name, webhook):
    worker(name)
    api("POST", "work_pools/", {"name": f"{name}-idle", "type": "process"})
    user.configure(
        prefect={"name": name},
        nightly={"wait": "1s"},
        notify={"webhook": webhook.url},
        benchmarks={"near": GOOD, "stranded": GOOD | {"pool": f"{name}-idle"}},
    )
    run(user, "deploy")
    night = api.start(f"nightly/{name}")
    state = api.final_state(night)
    assert state["type"] == "FAILED"
    assert state["message"].startswith("Not every stage went well: benchmark stranded.")
    assert f'No worker of the pool "{name}-idle" took stranded within 1s.' in webhook.messages[0]["text"]
    assert until(lambda: api.events("gpulake.flow.nightly", night), pause=0.3) == ["gpulake.flow.failed"]


@pytest.mark.real
def test_prefect_yaml_makes_the_deployments_that_deploy_makes(user, api, name):
    def described():
        found = api("POST", "deployments/filter", {"deployments": {"tags": {"all_": [f"gpulake:{name}"]}}})
        keys = (
            "name",
            "work_pool_name",
            "job_variables",
            "parameters",
            "parameter_openapi_schema",
            "concurrency_options",
        )
        facts = {one["entrypoint"]: {key: one[key] for key in keys} for one in found}
        for one in found:
            facts[one["entrypoint"]]["schedules"] = [schedule["schedule"] for schedule in one["schedules"]]
            one["parameter_openapi_schema"].pop("definitions", None)
            api("DELETE", f"deployments/{one['id']}")
        return facts

    api("POST", "work_pools/", {"name": name, "type": "process"})
    user.configure(
        prefect={"name": name}, nightly={"cron": "30 4 1 1 *", "timezone": "Asia/Tokyo"}, benchmarks={"b": GOOD}
    )
    run(user, "deploy")
    ours = described()
    text = (ROOT / "deployments/prefect.yaml").read_text()
    (user.folder / "prefect.yaml").write_text(text.replace("name: gpulake\n", f"name: {name}\n"))
    subprocess.run([sys.executable, "-m", "prefect", "--no-prompt", "deploy", "--all"], check=True)
    assert described() == ours
    form = ours["gpulake.flows.deployed.benchmark"]["parameter_openapi_schema"]["properties"]
    assert form["benchmarks"]["items"]["enum"] == ["b"]
    assert all(
        field["description"]
        for one in ours.values()
        for field in one["parameter_openapi_schema"]["properties"].values()
    )


@pytest.mark.real
def test_a_kubernetes_pool_needs_an_image_and_s3_and_carries_manifests_along(user, api, name):
    (user.folder / "job.yaml").write_text("{kind: Job, spec: {template: {spec: {containers: [{name: a, image: b}]}}}}")
    config = {"prefect": {"name": name}, "benchmarks": {"b": {"kubernetes": {"manifest": "job.yaml"}}}}
    user.configure(**config)
    assert f"prefect worker start --pool {name}" in run(user, "deploy", code=2).err
    api("POST", "work_pools/", {"name": name, "type": "kubernetes"})
    assert "Name one with --image" in run(user, "deploy", code=2).err
    assert "Set `lake` to S3" in run(user, "deploy", "--image", "mine:1", code=2).err
    user.configure(
        **config, lake="s3://bucket/lake", prometheus={"url": "http://prometheus", "token": "${ONLY_ON_WORKERS}"}
    )
    assert "ONLY_ON_WORKERS" in run(user, "deploy", "--image", "mine:1").err
    assert api.deployment(f"benchmark/{name}")["job_variables"]["image"] == "mine:1"
    block = api("GET", f"block_types/slug/secret/block_documents/name/{name}-configuration?include_secrets=true")
    assert list(block["data"]["value"]["files"]) == [str(user.folder / "job.yaml")]


@pytest.mark.real
def test_a_second_benchmark_waits_visibly_for_the_pools_limit_and_can_be_cancelled_there(user, api, name, exporter):
    hold = {"command": ["sh", "-c", "touch started; until [ -e go ]; do sleep 0.05; done"], "pool": name}
    user.configure(benchmarks={"first": hold, "second": GOOD | {"pool": name}})
    first = user.start("run", "first")
    until((user.folder / "started").exists)
    second, third = (user.start("run", "second", "--tag", f"who={who}") for who in (name, "third"))
    for process in (second, third):
        assert f'the concurrency limit "gpulake-pool-{name}" is full' in process.stderr.readline()
    page = requests.get(exporter(None, "--part", "pipeline"), timeout=30).text
    assert f'gpulake_limit_used_percent{{name="gpulake-pool-{name}"}} 100\n' in page
    (waiting,) = [
        one["id"] for one in api("POST", "flow_runs/filter", {}) if one["parameters"].get("tags") == {"who": name}
    ]
    api("POST", f"flow_runs/{waiting}/set_state", {"state": {"type": "CANCELLING"}})
    assert "Cancelled while waiting" in user.finish(second, code=1).err
    (user.folder / "go").touch()
    user.finish(first)
    user.finish(third)
    assert user.pairs("SELECT benchmark, tags FROM runs") == {"first": "{}", "second": '{"who":"third"}'}


def test_trouble_emits_events_and_reaches_a_notification_block(user, api, name, webhook):
    user.configure(
        notify={"block": f"custom-webhook/{name}"},
        benchmarks={"bad": {"command": ["false"]}, "degraded": GOOD | {"scrape": {"server": "http://127.0.0.1:1"}}},
    )
    assert f'The block "custom-webhook/{name}" did not notify' in run(user, "run", "bad", code=1).err
    api.save_block("custom-webhook", name, {"name": "hook", "url": webhook.url, "json_data": {"said": "{{body}}"}})
    run(user, "run", "degraded")
    runs = user.pairs("SELECT benchmark, run_id FROM runs")
    for benchmark, event in (("bad", "gpulake.run.failed"), ("degraded", "gpulake.run.degraded")):
        assert until(lambda: api.events(f"gpulake.run.{runs[benchmark]}"), pause=0.3) == [event]  # noqa: B023
    assert f"Run {runs['degraded']} of degraded is degraded" in webhook.messages[0]["said"]
