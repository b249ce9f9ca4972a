"""After each fault no committed row is lost or doubled, a finished run is kept, and the message says what to do."""

import os
import shutil
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

from gpulake import Lake
from gpulake.base.times import HOUR
from gpulake.demo import remote_write
from gpulake.flows.runtime.start import own_server
from gpulake.flows.steps import fetch_hour
from gpulake.tasks.lake import logs
from gpulake.tasks.lake.store import open_store
from gpulake.tasks.lake.store import s3 as s3_store
from gpulake.tasks.launch.server import free_port
from gpulake.tasks.prometheus.client import Client
from tests.support import servers
from tests.support.history import land_run
from tests.support.http import Answer, fragile_link, serve
from tests.support.series import hours_ago, iso
from tests.support.user import COMMAND, until

pytestmark = pytest.mark.slow

SCORE = {"reader": "json", "metrics": {"score": "score"}}
SCORING = ["sh", "-c", """echo '{"score": 7}' > "$0/r.json"; touch finished""", "{{ output_dir }}"]
START = hours_ago(12)
WHOLE = "SELECT count(*) = (SELECT sum(row_count) FROM sources WHERE source <> 'results') FROM samples"


def assert_clean(user):
    assert user("verify").out.endswith("all is well.\n")
    assert [entry for entry in user.spooled() if (entry / "ticket.json").exists()] == []


def kill_after_write(user, store, count, *words):
    """Whether the command made that many writes. The last one succeeds, and the command never hears of it."""
    writes = []

    def fault(asked):
        answer = store.forward(asked)
        writes.extend([asked] * (asked.method == "PUT"))
        return process.kill() if len(writes) >= count else answer

    store.fault = fault
    process = user.start(*words)
    process.communicate()
    store.fault = None
    return process.returncode == -signal.SIGKILL


def load_hours(url, hours):
    ts = np.arange(START, START + hours * HOUR, 15_000)
    remote_write.write(url, [({"__name__": "x", "n": str(index)}, ts, ts % 7) for index in range(5)])
    return {"prometheus": {"url": url}, "profiles": {"mine": {"queries": {"x": "x"}}}}


def collect(first, last):
    return "collect", "--profile", "mine", "--start", iso(START + first * HOUR), "--end", iso(START + last * HOUR)


def test_sigkill_after_each_write_of_a_run(user, store, s3):
    user.configure(lake=s3.lake, benchmarks={"b": {"command": SCORING, "results": SCORE}})
    user("run")
    steps = 0
    while kill_after_write(user, store, steps + 1, "run"):
        steps += 1
        assert user.one(WHOLE)
        user("flush")
    assert steps == 9  # five tables, the log, the definition, the output and the commit
    assert (
        user.one("SELECT count(*) FROM runs JOIN results USING (run_id) WHERE status = 'succeeded' AND value = 7")
        == steps + 2
    )
    assert len(s3.glob(f"{s3.lake}/**/*.parquet")) == 6 * (steps + 2)
    assert_clean(user)


@pytest.mark.parametrize("spool", ["kept", "lost"])
def test_sigkill_after_each_write_of_an_hour(user, store, s3, prometheus, spool):
    user.configure(lake=s3.lake, **load_hours(prometheus, 4))
    user(*collect(0, 1))
    for step in (1, 2, 3):
        assert kill_after_write(user, store, step, *collect(step, step + 1))
        assert user.one("SELECT count(*) FROM fleet_samples") == 1200 * (step + (step == 3))
        for entry in user.spooled() if spool == "lost" else ():
            shutil.rmtree(entry)
        user(*collect(step, step + 1))
    assert (
        user.one("SELECT count(*) FROM fleet_samples")
        == user.one("SELECT count(DISTINCT (series_id, ts)) FROM fleet_samples")
        == 4800
    )
    assert_clean(user)


def test_sigkill_between_the_commands_end_and_its_landing_keeps_its_outcome_and_results(user, stack):
    def page(_):  # The last sample is taken after the command has ended, and before its results are read.
        if any('"succeeded"' in (entry / "run.json").read_text() for entry in user.spooled()):
            process.kill()
        return Answer("up 1")

    user.configure(
        benchmarks={"b": {"command": SCORING, "results": SCORE, "scrape": {"page": stack.enter_context(serve(page))}}}
    )
    process = user.start("run")
    assert (process.communicate() and process.returncode) == -signal.SIGKILL
    user("flush")
    assert user.one("SELECT status, value FROM runs JOIN results USING (run_id) WHERE metric = 'score'") == {
        "status": "succeeded",
        "value": 7,
    }


def make_writes_impatient(patch, lake):
    """Reads keep their long timeout, so that a busy machine cannot fail them."""
    with patch.context() as briefly:
        briefly.setattr(s3_store, "READ_SECONDS", 0.1)
        impatient = open_store(lake)
    patch.setattr(s3_store.S3Store, "create", impatient.create)


@pytest.mark.parametrize("how", ["refusing", "slowing down", "timing out"])
def test_a_store_that_fails_every_write_leaves_the_run_in_the_spool(user, store, s3, stack, monkeypatch, how):
    user("run", "--name", "first", "--", "true")
    has_given_up = threading.Event()
    refusals = {"refusing": (403, "AccessDenied"), "slowing down": (503, "SlowDown")}

    def fault(asked):
        if asked.method != "PUT":
            return store.forward(asked)
        if how in refusals:
            return Answer(f"<Error><Code>{refusals[how][1]}</Code></Error>", refusals[how][0])
        has_given_up.wait()
        return None

    store.fault = fault
    with monkeypatch.context() as patch:
        if how == "timing out":
            make_writes_impatient(patch, s3.lake)
        stack.callback(has_given_up.set)
        assert "Then run `gpulake flush`" in user("run", "--name", "second", "--", "true", code=4).err
    store.fault = None
    user("flush")
    assert user.one("SELECT count(*) FROM runs") == 2
    assert_clean(user)


def test_prometheus_restarting_mid_collection_costs_no_sample(user, proxy_to, tmp_path, stack):
    first = servers.prometheus(tmp_path / "prometheus")
    proxy = proxy_to(stack.enter_context(first))
    user.configure(**load_hours(proxy.upstream, 6) | {"prometheus": {"url": proxy.url, "concurrency": 1, "retries": 8}})

    def restart():
        first.__exit__(None, None, None)
        proxy.upstream = stack.enter_context(servers.prometheus(tmp_path / "prometheus"))

    def fault(asked):
        if asked.is_bulk and len(proxy.bulk) == 3:
            restarting.start()
        return None if restarting.is_alive() else proxy.forward(asked)

    proxy.fault, restarting = fault, threading.Thread(target=restart)
    user(*collect(0, 6))
    assert len(proxy.bulk) > 6
    assert user.pairs("SELECT status, sum(row_count) FROM harvests GROUP BY 1") == {"ok": 7200}
    assert_clean(user)


@pytest.mark.parametrize("how", ["stalling", "cutting answers short"])
def test_a_prometheus_that_keeps_failing_commits_no_part_of_an_hour(user, prometheus, proxy_to, monkeypatch, how):
    proxy = proxy_to(prometheus)
    healthy = load_hours(prometheus, 1)
    user.configure(**healthy | {"prometheus": {"url": proxy.url, "retries": 1}})
    has_given_up = threading.Event()

    def impatient_client(settings):
        """It fetches the samples. The questions before that keep their long timeout."""
        return Client(settings.model_copy(update={"timeout": 100}))

    def fault(asked):
        answer = proxy.forward(asked)
        if asked.is_bulk and how == "stalling":
            has_given_up.wait()
        return Answer(answer.body[:-40], promised_length=len(answer.body)) if asked.is_bulk else answer

    proxy.fault = fault
    with monkeypatch.context() as patch:
        if how == "stalling":
            patch.setattr(fetch_hour, "Client", impatient_client)
        assert "did not land" in user(*collect(0, 1), code=1).err
    has_given_up.set()
    assert user.one("SELECT count(*) FROM harvests") == 0
    proxy.fault = None
    user.configure(**healthy)
    user(*collect(0, 1))
    assert user.one("SELECT count(*) FROM fleet_samples") == 1200


@pytest.mark.real
def test_prefect_going_away_mid_benchmark_costs_only_its_own_record(user, tmp_path, monkeypatch):
    wait = ["sh", "-c", "touch started; until [ -e go ]; do sleep 0.05; done"]
    user.configure(benchmarks={"b": {"command": wait, "repeats": 2, "pool": "goes-away"}})
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path))
    # The client's pauses between tries would be most of the test, so the server is one that tries again when busy.
    monkeypatch.setenv("PREFECT_CLIENT_MAX_RETRIES", "0")
    server_port = free_port()
    with own_server(server_port, tmp_path, has_ui=False), fragile_link(server_port) as (port, is_down):
        process = user.start("run", env=os.environ | {"PREFECT_API_URL": f"http://127.0.0.1:{port}/api"})
        until((user.folder / "started").exists)
        is_down.set()
        (user.folder / "go").touch()
        assert "Prefect's API does not answer, so its record of the flow" in user.finish(process).err
    assert user.one("SELECT count(*) FROM runs WHERE status = 'succeeded'") == 2
    assert_clean(user)


def on_a_small_disk(user, size, script):
    """Run a shell script in which the spool is a real filesystem of that size, and `gpulake` is the command."""
    (user.folder / "disk").mkdir()
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("a mount namespace of one's own is not allowed here")
    prelude = f'mount -t tmpfs -o size={size} none disk; gpulake() {{ {" ".join(COMMAND)} "$@"; echo "exit $?"; }};'
    finished = subprocess.run(
        ["unshare", "-rm", "sh", "-c", prelude + script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert "Traceback" not in finished.stdout
    return finished.stdout


def test_a_benchmark_that_fills_the_spools_disk_still_lands_with_its_results(user):
    fill = [
        "sh",
        "-c",
        """echo '{"score": 7}' > "$0/r.json"; cat /dev/zero > disk/filler; sleep 2""",
        "{{ output_dir }}",
    ]
    user.configure(spool="disk/spool", benchmarks={"b": {"command": fill, "results": SCORE, "interval": "100ms"}})
    said = on_a_small_disk(user, "24m", "gpulake run; gpulake run --name next -- true")
    assert user.one("SELECT status, value FROM runs JOIN results USING (run_id) WHERE metric = 'score'") == {
        "status": "succeeded",
        "value": 7,
    }
    assert "exit 0" in said
    assert_clean(user)


def test_a_full_spool_refuses_a_run_before_it_starts(user):
    user.configure(spool="disk/spool")
    said = on_a_small_disk(user, "4m", "gpulake run --name b -- touch ran; ls disk/spool")
    assert said.endswith("No space left on device. Make room there, or set `spool` in gpulake.yaml.\nexit 1\n")
    assert not (user.folder / "ran").exists()


def test_a_long_log_lands_with_its_two_ends_and_an_endless_one_stops_the_run(user, monkeypatch):
    monkeypatch.setattr(logs, "LARGEST_LANDED", 4000)
    monkeypatch.setattr(logs, "LARGEST_WRITTEN", 1 << 20)
    user("run", "--name", "long", "--", "seq", "100000")
    log = user("show", "latest", "--log").out
    assert log.startswith("1\n2\n") and log.endswith("\n100000\n") and "[gpulake left out 585,895 bytes here]" in log
    endless = [sys.executable, "-c", "import time\nwhile True: print('x' * 100_000); time.sleep(0.01)"]
    assert "command.log passed 1 MiB" in user("run", "--name", "endless", "--", *endless, code=1).err


def test_a_corrupt_object_is_named_spoils_no_other_table_and_is_not_rolled_up(user):
    for days_ago in range(3):
        land_run(days_ago, {"speed": 100})
    victim = min(user.folder.glob("lake/results/*/*/*"))
    whole = victim.read_bytes()
    victim.write_bytes(whole[:-8] + bytes(8))
    assert "`gpulake verify` finds what is damaged" in user("sql", "SELECT sum(value) FROM results", code=1).err
    assert len(user("runs", "--format", "json").json()) == 3
    assert victim.name in user("maintain", code=1).err
    assert "Restore it from a backup" in user("verify", code=1).out
    victim.write_bytes(whole)
    user("maintain")
    assert user.one("SELECT sum(value) FROM results WHERE metric = 'speed'") == 300


def test_racing_writers_and_a_reader_see_each_run_once_and_whole(user, s3, tmp_path):
    user.configure(lake=s3.lake)
    land_run(0, {})
    rows = "".join(f"raced,2026-03-01T00:{minute:02}:00Z,{name},1\n" for minute in range(30) for name in "ab")
    (user.folder / "history.csv").write_text(f"benchmark,time,metric,value\n{rows}")
    writers = [user.start("import", "history.csv") for _ in range(3)] + [user.start("maintain")]
    counts = "SELECT (SELECT count(*) FROM runs WHERE benchmark = 'raced'), count(*) FROM results WHERE origin = 'tool'"
    seen = set()
    while any(writer.poll() is None for writer in writers):
        runs, results = (column[0].as_py() for column in Lake().sql(counts).columns)
        assert results == 2 * runs
        seen.add(runs)
    for writer in writers:
        user.finish(writer)
    assert seen - {0, 30}, "the reader never met a landing"
    assert len(s3.glob(f"{s3.lake}/results/*/benchmark=raced/*")) == user.one("SELECT count(*) - 1 FROM runs") == 30
    assert_clean(user)
