"""What jobs did on a real H100, replayed by the stand-in driver through the real pynvml."""

import json
import os
import subprocess
import textwrap
import time

import pytest

from tests.support import standin_job
from tests.support.metrics_page import values
from tests.support.standin_job import GIB, SCENE_BYTES, Job
from tests.support.user import python, until

pytestmark = pytest.mark.slow

# A tenth of a second on the H100. This is still shorter than a tick, and leaves a busy machine time to poll.
SPIKE = "job.hold(0.83); sleep(0.2); job.hold(30.8); sleep(0.4); job.hold(0.83); sleep(0.2)"
BURSTY = "job.hold(5.45, 6); job.work(sm_percent=5.4, engine_percent=6.6); sleep(2.5); job.work()"
NO_SUCH_PID = 2**22 + 1


@pytest.fixture(autouse=True)
def scene(gpus, tmp_path, monkeypatch):
    gpus("h100")
    monkeypatch.setenv("STANDIN_MODEL", "NVIDIA H100 80GB HBM3")
    (tmp_path / "scene").write_bytes(bytes(SCENE_BYTES))
    monkeypatch.setenv("STANDIN_SCENE", str(tmp_path / "scene"))


def run(user, script, pid=None, **settings):
    start = f"import runpy; from time import sleep; job = runpy.run_path({standin_job.__file__!r})['Job'](pid={pid})"
    command = python("\n".join([start, textwrap.dedent(script), "job.hold(0)"]))
    user.configure(benchmarks={"b": {"command": command} | settings})
    return user("run")


def gpu_advice(user):
    return next(row for row in user("recommend", "--format", "json").json() if row["resource"] == "gpu")


def test_a_spike_between_two_samples_sets_the_peak_and_the_slice(user):
    run(user, f"job.work(sm_percent=0.1, engine_percent=1); {SPIKE}", interval="30s")
    figures = user.figures()
    assert figures["gpu_memory_peak_bytes"] == pytest.approx(30.8 * GIB, rel=0.001)
    assert figures["gpu_process_memory_peak_bytes"] == pytest.approx(30.8 * GIB)
    assert user.one("SELECT max(value) FROM samples WHERE metric = 'nvml_memory_used_bytes'") < GIB


def test_the_exporter_holds_a_spike_until_a_scrape_finds_it(exporter):
    url = exporter("h100", "--interval", "1s")
    job = Job()
    job.hold(30.8)
    time.sleep(0.4)
    job.hold(1)
    until(lambda: values(url, "DCGM_FI_DEV_FB_USED")[()] == 1034)
    assert values(url, "gpulake_gpu_memory_peak_bytes")[()] == pytest.approx(30.8 * GIB, rel=0.001)


@pytest.mark.parametrize(
    ("neighbours_pid", "own_pid"),
    [(os.getpid(), None), (NO_SUCH_PID, NO_SUCH_PID + 1), (0, None)],
    ids=["on the host", "in a container", "unlisted"],
)
def test_a_neighbours_memory_is_the_boards_and_not_the_jobs(user, neighbours_pid, own_pid):
    Job(slot=1, pid=neighbours_pid).hold(20.7)
    run(user, BURSTY, own_pid)
    figures = user.figures()
    assert figures["gpu_memory_peak_bytes"] == pytest.approx(26.17 * GIB, rel=0.001)
    assert figures["gpu_process_memory_peak_bytes"] == pytest.approx(5.45 * GIB)
    assert figures["gpu_others_memory_bytes"] == pytest.approx(20.7 * GIB, rel=0.001)
    row = gpu_advice(user)
    assert row["peak_value"] == pytest.approx(5.45 * GIB)
    if neighbours_pid:
        assert (row["mig_profile"], "stayed idle" in row["reason"]) == ("1g.10gb", True), row["reason"]
    else:
        assert (row["status"], "cannot be told" in row["reason"]) == ("declined", True)


def test_beside_a_busy_neighbour_no_slice_is_advised(user):
    Job(slot=1).hold(20.7, busy_percent=40)
    run(user, BURSTY)
    row = gpu_advice(user)
    assert (row["status"], row["is_idle"], row["peak_value"]) == ("declined", None, pytest.approx(5.45 * GIB))
    assert user.figures()["gpu_others_busy_ratio"] == 0.4


def test_processes_that_follow_each_other_do_not_add_up(user):
    Job(slot=1).hold(20)
    run(user, f"job.hold(5); sleep(0.3); job.hold(0); job = type(job)(pid={NO_SUCH_PID}); job.hold(6); sleep(0.3)")
    assert user.figures()["gpu_process_memory_peak_bytes"] == pytest.approx(6 * GIB, rel=0.01)


def test_pcie_traffic_that_wraps_the_drivers_counters_is_counted_whole(user):
    run(user, "job.work(50e9); sleep(2); print(job.work()); sleep(0.2)")
    truth = float(user("show", "latest", "--log").out)
    assert truth > 20 * 2**32
    assert user.figures()["gpu_pcie_rx_bytes"] == pytest.approx(truth, rel=0.05)


def test_the_exporter_gives_that_traffics_true_rate(exporter):
    Job().work(50e9)
    url = exporter("h100", "--interval", "300ms")
    assert until(lambda: values(url, "DCGM_FI_PROF_PCIE_RX_BYTES"))[()] == pytest.approx(50e9, rel=0.001)


def test_energy_is_read_at_the_edges_and_seldom_between(user):
    script = "from time import monotonic; t = monotonic(); job.work(extra_watts=600); sleep(1); job.work()"
    run(user, f"{script}; print(600 * (monotonic() - t)); sleep(1)", interval="100ms")
    figures = user.figures()
    truth = float(user("show", "latest", "--log").out) + 100 * figures["duration_seconds"]
    assert figures["gpu_energy_joules"] == pytest.approx(truth, rel=0.02)
    readings = user.one("SELECT count(*) FROM samples WHERE metric = 'nvml_energy_millijoules'")
    assert 2 <= readings <= 3 + figures["duration_seconds"] / 10
    assert user.one("SELECT flag FROM summaries WHERE signal = 'gpu_energy_joules'") is None


def test_a_job_that_shares_its_cpu_is_called_out_and_not_sized_from(user):
    def spinning(seconds):
        one_cpu = f"os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])"
        return python(f"import os, time; {one_cpu}\nwhile time.process_time() < {seconds}: pass")

    # Linux may share a CPU between sessions rather than processes, and the job has a session of its own.
    hogs = [subprocess.Popen(spinning(300), start_new_session=True) for _ in range(2)]
    try:
        user.configure(benchmarks={"b": {"command": spinning(3), "interval": "200ms"}})
        printed = user("run").out
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()
    assert "Contention for CPU starved the job" in printed
    assert "Contention" in json.loads(user.one("SELECT notes FROM runs"))[0]
    rows = user("recommend", "--format", "json").json()
    assert {(row["status"], "starved" in row["reason"]) for row in rows} == {("declined", True)}
