"""Commands that start containers, on real Docker and Podman."""

import os
import shlex
import shutil
import signal
from contextlib import closing

import psutil
import pytest

from gpulake.base.containers import running
from gpulake.tasks.launch.local import ProcessTree
from gpulake.tasks.sample.containers import TreeContainers
from tests.support import containers
from tests.support.user import until

pytestmark = pytest.mark.slow

MIB = 2**20
# It holds 200 MiB, burns two seconds of CPU time however busy the machine is, and rests so that all of that is read.
WORK = "dd if=/dev/zero bs=200M count=1 2>/dev/null | sleep 999 & (ulimit -t 2; while :; do :; done); sleep 1.5"


@pytest.fixture(scope="module", params=["docker", "podman"])
def started_engine(request):
    with containers.engine(request.param) as made:
        yield made


@pytest.fixture
def engine(started_engine, monkeypatch):
    for name, value in started_engine.env.items():
        monkeypatch.setenv(name, value)
    return started_engine


def run(user, command, code=0, **settings):
    user.configure(benchmarks={"b": {"command": command, "interval": "200ms"} | settings})
    return user("run", code=code)


@pytest.mark.parametrize("way", ["by name", "by path", "in a script"])
def test_a_containers_cpu_and_memory_are_the_runs(user, engine, way):
    command = engine.run(WORK)
    if way == "by path":
        command[0] = shutil.which(engine.name)
    run(user, ["sh", "-c", f"{shlex.join(command)}; true"] if way == "in a script" else command)
    figures = user.figures()
    client = 1 if way == "in a script" else 0  # A script's own processes count, and the client is one.
    assert 1.5 < figures["cpu_seconds"] < 2.6 + client  # What it used after the last sample is missed.
    assert 200 * MIB < figures["memory_peak_bytes"] < (215 + 100 * client) * MIB


def test_a_script_that_becomes_the_client_counts_its_earlier_container_once(user, engine):
    """Bash does so unasked, with the last command of `bash -c`."""
    first, last = shlex.join(engine.run(WORK)), shlex.join(engine.run("sleep 1.5"))
    run(user, ["sh", "-c", f"{first}; exec {last}"])
    assert 1.5 < user.figures()["cpu_seconds"] < 3.6


def test_a_container_counts_once_though_the_process_that_showed_it_ends(engine, tmp_path, monkeypatch):
    """As runc's helpers do, while the engine is asked whose container it is."""
    command = engine.run("sleep 300 & wait; sleep 301")
    with closing(ProcessTree()) as tree:
        tree.start(["sh", "-c", f"{shlex.join(command)}; true"], os.environ, tmp_path, tmp_path / "log")
        until(engine.running, pause=0.3)
        init = psutil.Process(int(engine("inspect", "--format={{.State.Pid}}", *engine.running()).stdout))
        until(init.children)
        [helper] = init.children()

        def answer_after_its_end(folder):
            helper.kill()
            until(lambda: not helper.is_running())
            return running(folder)

        monkeypatch.setattr("gpulake.tasks.sample.containers.running", answer_after_its_end)
        followed = TreeContainers(str(tree.containers), tree.pid)
        assert followed.owns(helper.pid)
        # Podman's processes are in the script's tree, and count there. Docker's are the daemon's.
        assert (followed.read()["tree_cpu_seconds"] > 0) == (engine.name == "docker")
        engine("kill", *engine.running())


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_container_ends_with_its_run_and_another_stays(user, engine, how):
    other = engine(*engine.run("sleep 300", "--detach")[1:], check=True).stdout[:12]
    user.configure(benchmarks={"b": {"command": engine.run("sleep 300")}})
    process = user.start("run")
    until(lambda: len(engine.running()) == 2, pause=0.3)
    process.send_signal(how)
    process.communicate()
    if how == signal.SIGKILL:
        until(lambda: len(engine.running()) < 2, seconds=60, pause=0.3)
    assert engine.running() == [other]
    engine("kill", other)


def test_a_server_in_a_container_owns_its_gpu_and_is_stopped(user, engine, gpus, monkeypatch):
    gpus("h100,h100")
    monkeypatch.setenv("STANDIN_PIDS", str(user.folder / "pids"))
    server = engine.run(
        "echo $$ > /shared/pids; sleep 300", "--pid=host", "--stop-signal=KILL", f"--volume={user.folder}:/shared"
    )
    run(user, ["sh", "-c", "until test -s pids; do sleep 0.1; done; sleep 2"], server={"command": server})
    assert user.one("SELECT hardware FROM runs") == "1x Stand-in H100"
    assert user.figures()["gpu_process_memory_peak_bytes"] == 512 * MIB
    assert engine.running() == []


@pytest.mark.parametrize("way", ["round the wrapper", "into another's"])
def test_a_container_that_cannot_be_followed_gives_no_figure_in_its_place(user, engine, way):
    other = engine(*engine.run("sleep 300", "--detach")[1:], check=True).stdout[:12]
    by_path = shlex.join([shutil.which(engine.name), *engine.run("sleep 1")[1:]])
    command = (
        ["sh", "-c", f"{by_path}; true"] if way == "round the wrapper" else [engine.name, "exec", other, "sleep", "1"]
    )
    assert "could not follow" in run(user, command).out
    assert set(user.figures()) == {"duration_seconds"}
    assert user.one("SELECT count(*) FROM summaries WHERE signal IN ('cpu_used_cores', 'memory_used_bytes')") == 0
    assert engine.running() == [other]
    engine("kill", other)


def test_asking_an_engine_a_question_changes_no_figure(user, engine):
    run(user, ["sh", "-c", f"{engine.name} ps; echo $PATH"])
    assert "kernel accounting" in user.one("SELECT method FROM results WHERE metric = 'cpu_seconds'")
    assert not os.path.exists(user("show", "latest", "--log").out.splitlines()[-1].partition(":")[0])
