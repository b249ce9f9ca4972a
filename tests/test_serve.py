"""`gpulake serve`, with its real server and worker: starting, its schedule, and stopping."""

import os
import re
import signal
import sqlite3
import threading
from contextlib import closing, contextmanager

import psutil
import pytest

from gpulake.tasks.launch.server import free_port, is_taken
from tests.support.prefect_ui import Ui
from tests.support.user import is_gone, until


@contextmanager
def writing_for_seconds(database, seconds):
    """As the server does after a long flow."""
    with closing(sqlite3.connect(database, timeout=60, check_same_thread=False)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        ending = threading.Timer(seconds, connection.rollback)
        ending.start()
        yield
        ending.join()


@pytest.mark.timeout(600)
def test_a_schedule_fires_and_neither_cancel_nor_stopping_leaves_a_process(user, browser, tmp_path, stack):
    endless = "setsid sleep 600 & echo $! > tmp; mv tmp daemon; sleep 600"
    user.configure(
        nightly={"cron": "* * * * *", "timezone": "Asia/Tokyo"},
        benchmarks={
            "scheduled": {"command": ["true"]},
            "endless": {"command": ["sh", "-c", endless, "{{ batch }}"], "params": {"batch": 8}, "nightly": False},
        },
    )
    port = free_port()
    environment = os.environ | {"PREFECT_HOME": str(tmp_path / "prefect"), "PREFECT_WORKER_QUERY_SECONDS": "1"}
    serving = user.start("serve", "--port", port, env=environment)
    stack.callback(serving.kill)
    address = until(lambda: re.match(r"UI: +(.*)/v2/deployments", serving.stdout.readline()))[1]
    ui = Ui(browser, address)
    api = ui.api
    assert api.deployment("nightly/gpulake")["schedules"][0]["schedule"]["timezone"] == "Asia/Tokyo"

    until(lambda: any(user.folder.glob("lake/runs/*/benchmark=scheduled/*")))
    subflow = api("GET", f"flow_runs/{user.rows('FROM runs WHERE benchmark = ?', 'scheduled')[0]['flow_run_id']}")
    night = api("GET", f"task_runs/{subflow['parent_task_run_id']}")["flow_run_id"]
    assert api("GET", f"flow_runs/{night}")["auto_scheduled"]
    assert api.final_state(night)["message"].startswith("Every stage went well. Needs attention: nothing found.")
    assert ui.too_wide_in_artifact(night) == []
    api("POST", f"deployments/{api.deployment('nightly/gpulake')['id']}/pause_deployment")

    ui.open_form("benchmark")
    ui.choose("benchmarks", "endless")
    ui.fill("endless has 8.", "16")
    with writing_for_seconds(tmp_path / "prefect/prefect.db", 4):
        cancelled = ui.submit()
    until((user.folder / "daemon").exists)
    warden = psutil.Process(int((user.folder / "daemon").read_text())).parent().parent()
    family = [warden, *warden.children(recursive=True)]
    ui.cancel(cancelled)
    assert api.final_state(cancelled)["type"] == "CANCELLED"
    until(lambda: any(user.folder.glob("lake/runs/*/benchmark=endless/*")))
    landed = user.one("SELECT status, params FROM runs WHERE flow_run_id = ?", cancelled)
    assert landed == {"status": "cancelled", "params": '{"batch":16}'}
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


@pytest.mark.real
def test_stopping_while_a_night_is_being_submitted_cancels_it_and_frees_the_next_nights_slot(user, api, stack):
    user.configure(prefect={"name": "stopped"}, benchmarks={"b": {"command": ["sleep", "600"]}})
    serving = user.start("serve", env=os.environ | {"PREFECT_WORKER_QUERY_SECONDS": "1"})
    stack.callback(serving.kill)
    until(lambda: serving.stdout.readline().startswith("UI:"))
    night = api.start("nightly/stopped")
    until(lambda: api("GET", f"flow_runs/{night}")["state_type"] == "PENDING")
    assert api.deployment("nightly/stopped")["global_concurrency_limit"]["active_slots"] == 1
    serving.terminate()
    user.finish(serving)
    assert api("GET", f"flow_runs/{night}")["state_type"] in ("CANCELLED", "CRASHED")
    assert api.deployment("nightly/stopped")["global_concurrency_limit"]["active_slots"] == 0


def test_a_port_that_is_taken_is_explained(user, proxy_to):
    user.configure(benchmarks={"b": {"command": ["true"]}})
    assert "Choose another with --port" in user("serve", "--port", proxy_to("").url.rpartition(":")[2], code=2).err
