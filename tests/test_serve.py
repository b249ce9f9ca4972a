"""`gpulake serve`, with its real server and worker, used from Chromium."""

import os
import re
import signal

import psutil
import pytest

from gpulake.tasks.launch.service import free_port, is_taken
from tests.support.prefect_api import BUSY, Api
from tests.support.user import is_gone, until


@pytest.mark.timeout(600)
def test_a_schedule_fires_the_form_starts_a_run_and_cancel_leaves_no_process(user, browser, tmp_path, stack):
    endless = "setsid sleep 600 & echo $! > tmp; mv tmp daemon; sleep 600"
    user.configure(
        nightly={"cron": "* * * * *", "timezone": "Asia/Tokyo"},
        benchmarks={
            "scheduled": {"command": ["true"]},
            "chosen": {"command": ["sleep", "{{ seconds }}"], "matrix": {"seconds": [30, 40]}, "nightly": False},
            "endless": {"command": ["sh", "-c", endless], "nightly": False},
        },
    )
    port = free_port()
    environment = os.environ | {"PREFECT_HOME": str(tmp_path / "prefect"), "PREFECT_WORKER_QUERY_SECONDS": "1"}
    serving = user.start("serve", "--port", port, env=environment)
    stack.callback(serving.kill)
    ui = until(lambda: re.match(r"UI: +(.*)/deployments", serving.stdout.readline()))[1]
    api = Api(f"{ui}/api")
    assert api.deployment("nightly/gpulake")["schedules"][0]["schedule"]["timezone"] == "Asia/Tokyo"

    def submit(wanted, seconds=None):
        browser.goto(f"{ui}/v2/deployments/deployment/{api.deployment('benchmark/gpulake')['id']}/run")
        for name in {"scheduled", "chosen", "endless"} - {wanted}:
            browser.get_by_role("button", name=f"Remove {name} tag").click()
        assert browser.get_by_text("chosen has 30, 40.").is_visible()
        if seconds:
            browser.get_by_role("tabpanel", name="str").get_by_role("textbox").fill(seconds)
            browser.wait_for_timeout(1000)  # The form takes up what was typed after a pause.
        with browser.expect_response("**/create_flow_run") as answer:
            browser.get_by_role("button", name="Submit").click()
        if answer.value.status == BUSY:
            return submit(wanted, seconds)
        assert answer.value.ok, (answer.value.text(), answer.value.request.post_data)
        return answer.value.json()["id"]

    chosen = submit("chosen", "1")
    assert api.final_state(chosen)["type"] == "COMPLETED"
    run = user.one("SELECT run_id, params, status FROM runs WHERE flow_run_id = ?", chosen)
    assert (run["params"], run["status"]) == ('{"seconds":1}', "succeeded")
    artifacts = {one["type"]: one for one in api.records("artifacts", chosen)}
    assert artifacts["progress"]["data"] == 100
    browser.goto(f"{ui}/v2/artifacts/artifact/{artifacts['markdown']['id']}")
    browser.get_by_role("heading", name="chosen seconds=1: succeeded").wait_for()
    assert browser.get_by_role("cell", name=run["run_id"]).is_visible()

    until(lambda: any(user.folder.glob("lake/runs/*/benchmark=scheduled/*")))
    subflow = api("GET", f"flow_runs/{user.rows('FROM runs WHERE benchmark = ?', 'scheduled')[0]['flow_run_id']}")
    night = api("GET", f"task_runs/{subflow['parent_task_run_id']}")["flow_run_id"]
    assert api("GET", f"flow_runs/{night}")["auto_scheduled"]
    assert api.final_state(night)["type"] == "COMPLETED"
    api("POST", f"deployments/{api.deployment('nightly/gpulake')['id']}/pause_deployment")

    cancelled = submit("endless")
    until((user.folder / "daemon").exists)
    warden = psutil.Process(int((user.folder / "daemon").read_text())).parent().parent()
    family = [warden, *warden.children(recursive=True)]
    browser.goto(f"{ui}/v2/runs/flow-run/{cancelled}")
    browser.get_by_role("button", name="Open menu").first.click()
    browser.get_by_role("menuitem", name="Cancel").click()
    browser.get_by_role("button", name="Cancel Flow Run").click()
    assert api.final_state(cancelled)["type"] == "CANCELLED"
    until(lambda: any(user.folder.glob("lake/runs/*/benchmark=endless/*")))
    assert user.one("SELECT status FROM runs WHERE flow_run_id = ?", cancelled) == "cancelled"
    assert all(map(is_gone, family))

    (user.folder / "daemon").unlink()
    interrupted = api.start("benchmark/gpulake", benchmarks=["endless"])
    until((user.folder / "daemon").exists)
    family = psutil.Process(serving.pid).children(recursive=True)
    serving.send_signal(signal.SIGTERM)
    user.finish(serving)
    until(lambda: all(map(is_gone, family)), 20)
    assert not is_taken(port)
    assert user.one("SELECT status FROM runs WHERE flow_run_id = ?", interrupted) == "cancelled"


def test_a_port_that_is_taken_is_explained(user, proxy_to):
    user.configure(benchmarks={"b": {"command": ["true"]}})
    assert "Choose another with --port" in user("serve", "--port", proxy_to("").url.rpartition(":")[2], code=2).err
