"""However a run is stopped, it leaves no process behind and still lands."""

import os
import signal

import psutil
import pytest

from tests.support.user import is_gone, python, until

pytestmark = pytest.mark.slow

# A child that ignores SIGTERM, and a daemon that has left the session.
STUBBORN = """
import os, signal, time
print("working", flush=True)
if os.fork() == 0:
    os.setsid()
    if os.fork():
        os._exit(0)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    open("daemon.tmp", "w").write(str(os.getpid())); os.rename("daemon.tmp", "daemon")
time.sleep(120)
"""


def start_stubborn(user, *flags):
    benchmark = {
        "command": python(STUBBORN),
        "server": {"command": ["sleep", "120"]},
        "repeats": 3,
        "interval": "100ms",
    }
    user.configure(benchmarks={"stubborn": benchmark})
    process = user.start("run", *flags, start_new_session=True)
    until((user.folder / "daemon").exists)
    family = psutil.Process(process.pid).children(recursive=True)
    assert int((user.folder / "daemon").read_text()) in [member.pid for member in family]
    return process, family


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_the_run_and_the_rest_of_the_batch(user, number):
    process, family = start_stubborn(user)
    os.killpg(process.pid, number)
    assert f"Cancelled by {number.name}" in user.finish(process, code=1).err
    assert all(map(is_gone, family))
    assert user.one("SELECT status FROM runs") == "cancelled"
    assert user.one("SELECT count(*) FROM samples WHERE phase = 'after'") > 0
    assert user("show", "latest", "--log").out == "working\n"


@pytest.mark.parametrize(
    "flags", [[], pytest.param(["--prefect"], marks=pytest.mark.real)], ids=["directly", "through Prefect"]
)
def test_sigkill_of_gpulake_ends_everything_and_flush_lands_the_run_as_crashed(user, flags):
    process, family = start_stubborn(user, *flags)
    assert "Nothing waits" in user("flush").out  # Its entry is locked while it lives.
    os.killpg(process.pid, signal.SIGKILL)
    until(lambda: all(map(is_gone, family)), 20)
    process.communicate()
    assert "Landed 1 entry" in user("flush").out
    assert user.one("SELECT status FROM runs") == "crashed"
    assert user.one("SELECT count(*) FROM samples WHERE source = 'host'") > 0
    assert user("show", "latest", "--log").out == "working\n"


def test_a_timeout_ends_the_whole_tree(user):
    user("run", "--name", "slow", "--timeout", "2s", "--", *python(STUBBORN), code=1)
    assert not psutil.pid_exists(int((user.folder / "daemon").read_text()))
    assert user.one("SELECT status, exit_code FROM runs") == {"status": "timed_out", "exit_code": -signal.SIGTERM}
    assert 2 <= user.figures()["duration_seconds"] < 60


def test_what_a_successful_command_leaves_running_is_ended(user):
    user("run", "--name", "leaky", "--", "sh", "-c", "setsid sleep 120 & echo $! > left")
    assert not psutil.pid_exists(int((user.folder / "left").read_text()))


def test_a_second_gpulake_says_that_it_waits_and_runs_afterwards(user):
    first = user.start(
        "run", "--name", "first", "--", "sh", "-c", "touch started; until [ -e go ]; do sleep 0.05; done"
    )
    until((user.folder / "started").exists)
    second = user.start("run", "--name", "second", "--", "true")
    assert (
        f"Waiting for another gpulake on this machine to finish: first, process {first.pid}" in second.stderr.readline()
    )
    (user.folder / "go").touch()
    user.finish(first)
    user.finish(second)
    earlier, later = user.rows("SELECT * FROM runs ORDER BY started_at")
    assert (earlier["benchmark"], later["benchmark"]) == ("first", "second")
    assert earlier["ended_at"] < later["started_at"]
