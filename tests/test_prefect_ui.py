"""What `gpulake serve` shows in Prefect's UI, in Chromium."""

import os
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from gpulake.base.times import HOUR, now
from gpulake.demo import remote_write
from gpulake.tasks.launch.server import free_port
from tests.support import servers
from tests.support.prefect_ui import Ui
from tests.support.user import User, until

pytestmark = pytest.mark.real  # In CI, test_serve.py drives the UI.

OUT_OF_MEMORY = "CUDA out of memory. Tried to allocate 2.00 GiB"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The user of a `serve`, and the address of its UI."""
    user = User(tmp_path_factory.mktemp("served"))
    with servers.prometheus(user.folder / "prometheus") as prometheus:
        remote_write.write(prometheus, [({"__name__": "up"}, range(now() - HOUR, now(), 15_000), [1] * 240)])
        dies = f"echo loading with $HF_TOKEN; echo '{OUT_OF_MEMORY}' >&2; exit 1"
        benchmarks = {
            "dies": {"command": ["sh", "-c", dies], "env": {"HF_TOKEN": "hf_plantedSecret123"}},
            "swept": {"command": ["echo", "{{ batch }}"], "matrix": {"batch": [30, 40]}, "nightly": False},
            "endless": {"command": ["sh", "-c", "touch started; sleep {{ seconds }}"], "params": {"seconds": 600}},
        }
        benchmarks["endless"]["nightly"] = False
        user.configure(
            prometheus={"url": prometheus}, profiles={"up": {"queries": {"up": "up"}}}, benchmarks=benchmarks
        )
        own = {name: str(user.folder / name) for name in ("PREFECT_HOME", "XDG_STATE_HOME", "GPULAKE_LOCK")}
        environment = os.environ | own | {"PREFECT_WORKER_QUERY_SECONDS": "1"}
        with user.start("serve", "--port", free_port(), env=environment, cwd=user.folder) as serving:
            try:
                yield user, until(lambda: re.match(r"UI: +(.*)/v2/deployments", serving.stdout.readline()))[1]
            finally:
                serving.terminate()


@pytest.fixture
def user(served, monkeypatch):
    monkeypatch.chdir(served[0].folder)
    return served[0]


@pytest.fixture
def ui(served, browser):
    return Ui(browser, served[1])


def test_each_deployment_in_the_list_carries_its_flows_name(ui):
    ui.open("deployments")
    for flow in ("nightly", "benchmark", "collect", "record", "compare", "advise", "report", "maintain"):
        ui.page.locator("[data-slot=badge]", has_text=re.compile(f"^{flow}$")).locator("visible=true").wait_for()
    assert ui.page.get_by_role("row").count() == 1 + 8


def test_the_end_of_a_failed_commands_log_is_in_the_state_the_log_the_artifact_and_show(ui, user):
    ui.open_form("benchmark")
    ui.choose("benchmarks", "dies")
    flow_run = ui.submit()
    assert ui.api.final_state(flow_run)["type"] == "FAILED"
    assert OUT_OF_MEMORY in ui.tab(flow_run, "Details", "exited with code 1")
    assert OUT_OF_MEMORY in ui.tab(flow_run, "Logs", "The command.log of dies ends")
    ui.open_artifact(flow_run)
    ui.page.locator("pre", has_text=OUT_OF_MEMORY).wait_for()
    assert OUT_OF_MEMORY in user("show", user.one("SELECT run_id FROM runs WHERE flow_run_id = ?", flow_run)).out

    tasks = until(lambda: {task["name"]: task["state_name"] for task in ui.api.records("task_runs", flow_run)})
    assert (tasks["launch: dies"], tasks["land: dies"]) == ("Failed", "Completed")
    assert not re.search("Traceback|unexpected exception|plantedSecret", ui.logged(flow_run))


def test_the_form_chooses_no_benchmark_and_takes_several_values(ui, user):
    ui.open_form("benchmark")
    assert ui.page.get_by_role("button", name=re.compile("Remove .* tag")).count() == 0
    ui.choose("benchmarks", "swept")
    ui.fill("swept has 30, 40.", "1, 3")
    flow_run = ui.submit()
    assert ui.api.final_state(flow_run)["message"].startswith("swept: 2 of 2 runs succeeded. duration_seconds: ")
    landed = user.one("SELECT list(params ORDER BY started_at) FROM runs WHERE flow_run_id = ?", flow_run)
    assert landed == ['{"batch":1}', '{"batch":3}']
    assert ui.too_wide_in_artifact(flow_run) == []


def test_a_parameter_of_another_benchmark_is_refused_with_both_their_names(ui):
    ui.open_form("benchmark")
    ui.choose("benchmarks", "swept")
    ui.fill("endless has 600.", "5")
    flow_run = ui.submit()
    ui.api.final_state(flow_run)
    said = ui.tab(flow_run, "Details", "There is no parameter")
    assert 'There is no parameter "seconds" in the params or matrix of swept. It belongs to endless' in said


def test_cancel_is_one_line_and_no_traceback(ui, user):
    flow_run = ui.api.start("benchmark/gpulake", benchmarks=["endless"])
    until((user.folder / "started").exists)
    ui.cancel(flow_run)
    assert ui.api.final_state(flow_run)["type"] == "CANCELLED"
    until(lambda: "endless seconds=600: cancelled" in ui.logged(flow_run) and "state Cancelled" in ui.logged(flow_run))
    assert "Cancelled by Prefect." in ui.tab(flow_run, "Logs", "Finished in state Cancelled")
    assert not re.search("Traceback|unexpected exception", ui.logged(flow_run))


def test_record_takes_the_command_lines_times_and_names_the_forms_fields(ui):
    ui.open_form("record")
    for label, text in (("The benchmark to file", "past"), ("When it started", "10m"), ("When it ended", "20m")):
        ui.fill(label, text)
    flow_run = ui.submit()
    ui.api.final_state(flow_run)
    assert "ends before it starts. Swap `start` and `end`." in ui.tab(flow_run, "Details", "ends before")


def test_a_repeated_record_says_that_it_landed_nothing(ui, user):
    window = {"start": str(now() // 1000 - 1200), "end": str(now() // 1000 - 600)}
    user("record", "--name", "past", "--profile", "up", "--start", window["start"], "--end", window["end"])
    flow_run = ui.api.start("record/gpulake", name="past", profiles=["up"], **window)
    assert ui.api.final_state(flow_run)["type"] == "COMPLETED"
    for tab in ("Details", "Logs"):
        assert "so nothing was landed" in ui.tab(flow_run, tab, "in the lake already")


def test_the_night_says_what_needs_attention_and_its_link_opens_the_report(ui):
    flow_run = ui.api.start("nightly/gpulake")
    assert OUT_OF_MEMORY in ui.api.final_state(flow_run)["message"]
    ui.open_artifact(flow_run)
    ui.page.get_by_role("listitem").filter(has_text=re.compile("failed dies has")).wait_for()
    ui.page.goto(ui.page.get_by_role("link", name="Open the report").get_attribute("href"))
    assert ui.page.title().startswith("gpulake report")
    assert OUT_OF_MEMORY in ui.page.locator("body").inner_text()


@pytest.mark.parametrize("flow", ["compare", "advise", "report", "maintain"])
def test_each_other_form_is_submitted_as_it_stands_and_its_answer_fits_the_pane(ui, flow):
    ui.open_form(flow)
    flow_run = ui.submit()
    assert len(ui.api.final_state(flow_run)["message"]) > 20
    assert ui.too_wide_in_artifact(flow_run) == []


def test_collect_takes_its_profile_from_a_drop_down(ui):
    ui.open_form("collect")
    ui.choose("profiles", "up")
    flow_run = ui.submit()
    assert ui.api.final_state(flow_run)["message"].startswith("up")
    assert ui.too_wide_in_artifact(flow_run) == []


def test_no_submit_is_refused_while_others_write_to_the_servers_database(ui):
    deployment = ui.api.deployment("maintain/gpulake")["id"]
    much_later = {"state": {"type": "SCHEDULED", "state_details": {"scheduled_time": "2100-01-01T00:00:00Z"}}}

    def submit(_):
        url = f"{ui.api.url}/deployments/{deployment}/create_flow_run"
        return requests.post(url, json=much_later, timeout=120).status_code

    with ThreadPoolExecutor(4) as submitters:
        assert set(submitters.map(submit, range(40))) == {201}
