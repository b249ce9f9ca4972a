"""What a run does with its command, its server and its parameters."""

import json
import subprocess
import sys

import pytest

from gpulake.tasks.launch.server import free_port
from tests.support import http
from tests.support.user import python

pytestmark = pytest.mark.slow


def a_server(port, **settings):
    code = (
        "import http.server as h, os, sys; print('serving', os.getpid(), flush=True); held = b'x' * (200 << 20)\n"
        "open('servers', 'a').write(f'{os.getpid()}\\n')\n"
        f"h.HTTPServer(('127.0.0.1', {port}), h.SimpleHTTPRequestHandler).serve_forever()"
    )
    return {"command": python(code), "ready": f"http://127.0.0.1:{port}/"} | settings


def test_repeats_are_interleaved_and_share_a_batch(user):
    command = ["sh", "-c", "echo {{ size }}{{mode}} >> order"]
    user.configure(benchmarks={"sweep": {"command": command, "matrix": {"size": [1, 8], "mode": ["a"]}, "repeats": 2}})
    user("run", "--tag", "commit=abc")
    assert (user.folder / "order").read_text().split() == ["1a", "8a", "1a", "8a"]
    runs = user.rows("SELECT params, repeat_index, tags, batch_id FROM runs ORDER BY started_at")
    assert [(run["params"], run["repeat_index"]) for run in runs] == [
        (f'{{"mode":"a","size":{size}}}', repeat) for repeat in (0, 1) for size in (1, 8)
    ]
    assert {(run["tags"], run["batch_id"]) for run in runs} == {('{"commit":"abc"}', runs[0]["batch_id"])}


def test_set_pins_a_matrix_axis_and_its_text_reaches_the_command_untouched(user):
    text = "$(touch hacked); 'a' \"b\" {{ size }} é"
    command = [*python("import sys; print(sys.argv[1:])"), "{{ size }}", "1.10"]
    user.configure(benchmarks={"echo": {"command": command, "matrix": {"size": ["small", "large"]}}})
    user("run", "echo", "--set", f"size={text}")
    assert user("show", "latest", "--log").out == f"{[text, '1.10']}\n"
    assert json.loads(user.one("SELECT params FROM runs")) == {"size": text}
    assert not (user.folder / "hacked").exists()


def test_a_failed_run_lands_once_with_its_log_and_the_batch_goes_on(user):
    command = ["sh", "-c", "echo tried >> tries; echo broken pipe dream >&2; exit {{ code }}"]
    user.configure(benchmarks={"flaky": {"command": command, "matrix": {"code": [3, 0]}}})
    finished = user("run", code=1)
    assert "broken pipe dream" in finished.out
    assert user.pairs("SELECT exit_code, status FROM runs") == {3: "failed", 0: "succeeded"}
    assert (user.folder / "tries").read_text().count("tried") == 2
    assert user.one("SELECT count(DISTINCT run_id) FROM samples") == 2


def test_a_program_that_does_not_exist_is_a_failed_run_with_no_figures(user):
    assert 'Cannot start "no-such-program"' in user("run", "--name", "x", "--", "no-such-program", code=1).err
    assert user.one("SELECT status, exit_code FROM runs") == {"status": "failed", "exit_code": None}
    assert user.figures() == {}


def test_the_commit_is_that_of_the_benchmarks_folder(user):
    git = ["git", "-C", "code", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    (user.folder / "code").mkdir()
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "start"], check=True)
    user.configure(benchmarks={"b": {"command": ["touch", "here"], "folder": "code"}})
    user("run")
    assert (
        user.one("SELECT git_commit FROM runs")
        == subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    )
    assert (user.folder / "code/here").exists()


def test_a_secret_in_the_log_does_not_land(user, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_planted_secret")
    finished = user("run", "--name", "x", "--", "sh", "-c", "echo key=$HF_TOKEN.; exit 1", code=1)
    assert user("show", "latest", "--log").out == "key=[redacted].\n"
    assert "planted" not in finished.out


@pytest.mark.parametrize(("per", "starts"), [("run", 2), ("batch", 1)])
def test_the_server_is_started_as_often_as_asked_is_measured_and_is_stopped(user, per, starts):
    port = free_port()
    client = python(f"import urllib.request as r; r.urlopen('http://127.0.0.1:{port}/run{{{{ repeat_index }}}}'[:-4])")
    user.configure(benchmarks={"serve": {"command": client, "server": a_server(port, per=per), "repeats": 2}})
    user("run")
    pids = (user.folder / "servers").read_text().split()
    assert len(pids) == starts
    assert all(subprocess.run(["kill", "-0", pid], capture_output=True).returncode for pid in pids)
    for peak in user.rows("SELECT value FROM results WHERE metric = 'memory_peak_bytes'"):
        assert 200 < peak["value"] / 2**20 < 240  # the server's, not the client's
    assert user("show", "latest", "--log", "server").out.count("serving") == starts - 1


def test_a_server_is_not_started_where_something_answers_already(user):
    with http.serve(lambda _: http.Answer("loading", 503)) as url:
        user.configure(benchmarks={"b": {"command": ["touch", "ran"], "server": a_server(url.rpartition(":")[2])}})
        assert "already answers" in user("run", code=1).err
    assert not (user.folder / "ran").exists()
    assert not (user.folder / "servers").exists()


@pytest.mark.parametrize(
    ("server", "reason"),
    [
        ({"command": ["sh", "-c", "echo out of memory; exit 7"]}, "exited with code 7 before it was ready"),
        ({"command": ["sh", "-c", "echo out of memory; sleep 60"], "timeout": "1s"}, "was not ready"),
    ],
)
def test_a_server_that_never_gets_ready_fails_the_run_with_its_log(user, server, reason):
    user.configure(benchmarks={"b": {"command": ["touch", "ran"], "server": a_server(free_port(), **server)}})
    assert "out of memory" in user("run", code=1).out
    assert reason in user.one("SELECT reason FROM runs WHERE status = 'failed'")
    assert not (user.folder / "ran").exists()


def test_a_server_that_dies_ends_the_run_as_failed(user):
    command = ["sh", "-c", "kill -9 $(cat servers); sleep 60"]
    user.configure(benchmarks={"b": {"command": command, "server": a_server(free_port())}})
    assert "The server was killed by SIGKILL" in user("run", code=1).err
    assert user.figures()["duration_seconds"] < 30


def test_300_mib_and_2_cpu_seconds_in_child_processes_are_reported_within_15_percent(user):
    child = "import time; held = b'x' * (150 << 20)\nwhile time.process_time() < 1: pass"
    both = '"$0" -S -c "$1" & "$0" -S -c "$1"; wait'
    user("run", "--name", "job", "--", "sh", "-c", both, sys.executable, child)
    assert user.figures()["cpu_seconds"] == pytest.approx(2, rel=0.15)
    assert user.figures()["memory_peak_bytes"] == pytest.approx(300 * 2**20, rel=0.15)


def test_children_that_live_between_two_ticks_count_in_full(user):
    child = "import time; held = b'x' * (300 << 20)\nwhile time.process_time() < 1: pass"
    command = ["sh", "-c", 'for i in 1 2; do "$0" -S -c "$1"; done', sys.executable, child]
    user.configure(benchmarks={"job": {"command": command, "interval": "1h"}})
    user("run")
    assert user.figures()["cpu_seconds"] == pytest.approx(2, rel=0.15)
    assert user.figures()["memory_peak_bytes"] == pytest.approx(300 * 2**20, rel=0.15)
    sampled = user.one("SELECT max(value) FROM samples WHERE metric = 'tree_cpu_seconds'")
    assert sampled == pytest.approx(user.figures()["cpu_seconds"], abs=0.05)


def test_memory_that_forked_workers_share_counts_once(user):
    code = "import os, time; held = b'x' * (300 << 20)\nos.fork(); os.fork(); time.sleep(1.5)"
    user("run", "--name", "forks", "--", *python(code))
    assert user.one("SELECT max(value) FROM samples WHERE metric = 'tree_process_count'") == 4
    assert user.figures()["memory_peak_bytes"] == pytest.approx(300 * 2**20, rel=0.15)


def test_disk_writes_of_the_job_are_kept_apart_from_the_nodes(user):
    user("run", "--name", "io", "--", "dd", "if=/dev/zero", "of=blob", "bs=1M", "count=20", "conv=fsync")
    scopes = user.pairs(
        "SELECT signal, scope FROM summaries WHERE signal LIKE '%used_cores' OR signal = 'disk_written_bytes'"
    )
    assert scopes == {"cpu_used_cores": "process", "disk_written_bytes": "process", "node_cpu_used_cores": "node"}
    if "tmpfs" not in subprocess.check_output(["stat", "-f", "-c", "%T", "."], text=True):
        assert user.one("SELECT increase FROM summaries WHERE signal = 'disk_written_bytes'") == pytest.approx(
            20 * 2**20, rel=0.1
        )


def test_warmup_is_left_out_of_the_figures(user):
    code = "import time\nheld = b'x' * (200 << 20); del held\nwhile time.process_time() < 0.5: pass\ntime.sleep(4)"
    user.configure(benchmarks={"b": {"command": python(code), "warmup": "3s", "interval": "200ms"}})
    user("run")
    assert user.one("SELECT window_from FROM runs") == "warmup"
    assert user.figures()["cpu_seconds"] < 0.2
    assert user.figures()["memory_peak_bytes"] < 50 * 2**20
    assert set(user.pairs("SELECT phase, count(*) FROM samples GROUP BY 1")) == {"before", "warmup", "measure", "after"}
