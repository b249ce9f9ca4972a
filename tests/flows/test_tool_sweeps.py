"""A command whose tool sweeps by itself gives a run for each point."""

import json
import signal

import pytest

from gpulake.flows.steps import make_run
from tests.support.user import python

pytestmark = pytest.mark.slow

# As AIPerf does: a folder for each concurrency. The second point holds 200 MiB more.
SWEEP = """
import json, os, sys, time
print("sweeping")
speed = float(open("speed").read()) if os.path.exists("speed") else 100
for concurrency in (1, 2):
    held = b"x" * ((concurrency - 1) * 200 << 20)
    start = time.time_ns(); time.sleep({seconds}); end = time.time_ns(); time.sleep({seconds} / 2)
    folder = f"{{sys.argv[1]}}/concurrency_{{concurrency}}"
    os.mkdir(folder)
    export = {{
        "aiperf_version": "0",
        "request_count": {{"unit": "requests", "avg": 9}},
        "output_token_throughput": {{"unit": "tokens/sec", "avg": speed * concurrency}},
        "input_config": {{"models": {{"items": [{{"name": "m"}}]}}, "phases": [{{"concurrency": concurrency}}]}},
    }}
    json.dump(export, open(folder + "/profile_export_aiperf.json", "w"))
    phase = {{"phase_kind": "profiling", "start_ns": start, "end_ns": end}}
    json.dump({{"phases": [phase]}}, open(folder + "/phase_manifest.json", "w"))
"""


def configure(user, seconds, **settings):
    command = [*python(SWEEP.format(seconds=seconds)), "{{ output_dir }}"]
    user.configure(benchmarks={"b": {"command": command, "params": {"n": 1}, "interval": "100ms"}}, **settings)


def figure_by_point(user, metric):
    return user.pairs(
        f"SELECT params ->> 'concurrency', value FROM results JOIN runs USING (run_id) WHERE metric = '{metric}'"
    )


def test_each_point_has_its_own_parameters_window_and_telemetry(user, gpus):
    gpus("h100")
    configure(user, seconds=1.5)
    user("run")
    first, second = user.rows("SELECT run_id, launch_id, params, batch_id, quality FROM runs ORDER BY started_at")
    assert (first["params"], second["params"]) == ('{"concurrency":1,"n":1}', '{"concurrency":2,"n":1}')
    assert (first["run_id"], first["batch_id"], "complete") == (
        second["launch_id"],
        second["batch_id"],
        second["quality"],
    )
    assert figure_by_point(user, "output_tokens_per_second") == {"1": 100, "2": 200}
    memory, seconds = figure_by_point(user, "memory_peak_bytes"), figure_by_point(user, "duration_seconds")
    assert memory["1"] < 100 * 2**20 < 200 * 2**20 < memory["2"]
    assert figure_by_point(user, "gpu_energy_joules") == pytest.approx(
        {key: 100 * seconds[key] for key in "12"}, rel=0.05
    )
    # The two share only the samples around the time at which one ends, and the first of all.
    twice = "SELECT ts FROM samples WHERE metric = 'nvml_power_milliwatts' GROUP BY ts HAVING count(*) > 1"
    assert user.one(f"SELECT count(*) FROM ({twice})") <= 5
    assert user("show", second["run_id"], "--log").out == "sweeping\n"


@pytest.mark.parametrize("step", ["seal", "land_run"])
def test_a_gpulake_that_dies_while_landing_a_sweep_loses_no_point_and_doubles_none(user, monkeypatch, step):
    def die(*_, **__):
        raise SystemExit(signal.SIGKILL)

    configure(user, seconds=0.05)
    with monkeypatch.context() as patched:
        patched.setattr(make_run, step, die)
        user("run", code=signal.SIGKILL)
    user("flush")
    assert user.one("SELECT list(params ->> 'concurrency' ORDER BY started_at) FROM runs") == ["1", "2"]
    user("verify")


def test_a_slower_point_is_confirmed_by_running_the_sweep_again(user):
    configure(user, seconds=0.01, compare={"reruns": 1, "ignore": ["*seconds", "*bytes"]})
    for speed in (100, 101, 99, 100, 101, 99, 50):
        (user.folder / "speed").write_text(str(speed))
        user("run")
    verdicts = user("compare", "--confirm", "--format", "json", code=3).json()
    assert [row["confirmation"] for row in verdicts if row["verdict"] == "regression"] == ["confirmed"] * 2
    assert user.one("SELECT count(*) FROM runs WHERE purpose = 'confirmation'") == 2


def test_points_without_times_leave_the_telemetry_with_a_run_for_the_whole_command(user):
    record = {"completed": 1, "duration": 1, "output_throughput": 5, "total_output_tokens_retokenized": 5}
    lines = "\n".join(json.dumps(record | {"request_rate": rate}) for rate in (1, 2))
    command = ["sh", "-c", 'echo "$1" > "$0/out.jsonl"', "{{ output_dir }}", lines]
    user.configure(benchmarks={"b": {"command": command, "repeats": 2}})
    user("run")
    origins = "SELECT params, list(DISTINCT origin) FROM results JOIN runs USING (run_id) GROUP BY params"
    assert user.pairs(origins) == {"{}": ["telemetry"], '{"request_rate":1}': ["tool"], '{"request_rate":2}': ["tool"]}
    assert user.one("SELECT count(*) FROM runs WHERE status = 'succeeded' AND quality = 'complete'") == 6


# As vLLM does: the local time to the second, and the duration. No machine that runs these tests is in Nepal's zone.
DATED = """
import json, sys, time
from datetime import datetime, timedelta, timezone
time.sleep(2.5)
date = datetime.now(timezone(timedelta(minutes={offset}))).strftime("%Y%m%d-%H%M%S")
json.dump(dict(date=date, duration=1, completed=1, output_throughput=5), open(sys.argv[1] + "/out.json", "w"))
"""


def test_a_date_is_in_the_commands_zone(user):
    command = [*python(DATED.format(offset=345)), "{{ output_dir }}"]
    user.configure(benchmarks={"b": {"command": command, "env": {"TZ": "Asia/Kathmandu"}}})
    user("run")
    assert user.one("SELECT window_from FROM runs") == "tool"


@pytest.mark.real
def test_a_jobs_date_is_in_utc_whatever_zone_the_launcher_is_in(user, cluster, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Kathmandu")
    command = [*python(DATED.format(offset=0)), "{{ output_dir }}"]
    user.configure(benchmarks={"b": {"command": command, "kubernetes": {"image": "runs"}}})
    user.finish(user.start("run"))
    assert user.one("SELECT window_from FROM runs") == "tool"
