"""A tool's own results, in a run and through `import`."""

import json
import os

import pytest

from gpulake.base.times import MINUTE
from gpulake.demo import remote_write
from tests.support.series import T0
from tests.support.user import python

pytestmark = pytest.mark.slow

VLLM = {"date": "20260301-000100", "num_prompts": 200, "completed": 200, "duration": 20, "output_throughput": 500}
AIPERF_TOOL = """
import json, sys, time
time.sleep(0.6); start = time.time_ns(); end = start + 10**9; time.sleep(1.6)
count = lambda value: {"unit": "requests", "avg": value}
export = {"aiperf_version": "0", "request_count": count(9), "total_osl": {"unit": "tokens", "avg": 300}}
json.dump(export, open(sys.argv[1] + "/profile_export_aiperf.json", "w"))
phase = {"phase_kind": "profiling", "start_ns": start, "end_ns": end}
json.dump({"phases": [phase]}, open(sys.argv[1] + "/phase_manifest.json", "w"))
"""


def writes(user, content, code=0, mode="w", to="{{ output_dir }}/out.json", **results):
    command = [*python(f"import sys; open(sys.argv[1], '{mode}').write(sys.argv[2] + chr(10))"), to, content]
    user.configure(benchmarks={"b": {"command": command, "results": results}})
    return user("run", code=code)


def test_the_window_is_the_tools_measured_phase_and_tokens_per_joule_follow(user, gpus):
    gpus("h100")
    user.configure(
        benchmarks={"b": {"command": [*python(AIPERF_TOOL), "{{ output_dir }}"], "interval": "100ms", "warmup": "2s"}}
    )
    user("run")
    figures = user.figures()
    assert user.one("SELECT window_from FROM runs") == "tool"
    assert figures["duration_seconds"] == pytest.approx(1, abs=0.002)
    assert figures["tokens_per_joule"] == pytest.approx(300 / (100 * figures["duration_seconds"]), rel=0.1)


@pytest.mark.parametrize(("completed", "status"), [(198, "succeeded"), (197, "failed")])
def test_more_than_one_percent_of_failed_requests_fails_the_run(user, completed, status):
    writes(user, json.dumps(VLLM | {"completed": completed}), code=int(status == "failed"))
    run = user.one("SELECT status, exit_code, window_from, notes FROM runs")
    assert (run["status"], run["exit_code"], run["window_from"]) == (status, 0, "process")
    assert "when the command was not running" in run["notes"]


def test_an_unreadable_result_degrades_the_run_and_keeps_the_file(user):
    assert "not whole JSON" in writes(user, '{"completed": 2', reader="vllm").out
    assert user.one("SELECT status, quality FROM runs") == {"status": "succeeded", "quality": "degraded"}
    assert next(user.folder.glob("lake/logs/**/result-out.json")).read_text() == '{"completed": 2\n'


def test_what_an_earlier_run_left_at_the_path_is_not_read(user):
    for speed in (1, 2):
        writes(user, json.dumps(VLLM | {"output_throughput": speed}), mode="a", to="all.jsonl", path="all.jsonl")
    assert "No new result file" in writes(user, "", to="elsewhere", path="all.jsonl").out
    assert user.pairs("SELECT value, case_name FROM results WHERE metric = 'output_tokens_per_second'") == {
        1: "",
        2: "",
    }


def test_a_pattern_reads_the_log_and_a_wrong_one_is_refused_before_the_run(user):
    results = {"reader": "regex", "metrics": {"step": {"at": r"step took (\d+) ms", "unit": "ms"}}}
    user.configure(benchmarks={"b": {"command": ["echo", "step took 250 ms"], "results": results}})
    user("run")
    assert user.one("SELECT value FROM results WHERE origin = 'tool'") == 0.25
    assert "exactly one (group)" in writes(user, "", 2, reader="regex", metrics={"step": r"\d+"}).err


def test_the_same_file_lands_once_whatever_its_name_date_or_line_ends(user):
    text = json.dumps({"results": [{"command": "a", "mean": 1}]}, indent=1)
    (user.folder / "a.json").write_text(text)
    (user.folder / "b.json").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    os.utime("a.json", (T0 / 1000, T0 / 1000))
    assert "Imported 1 run." in user("import", "a.json", "--name", "old", "--set", "n=8").out
    assert "Imported 0 runs. The lake had 2 already." in user("import", "a.json", "b.json").out
    assert user.one("SELECT benchmark, params, epoch_ms(started_at) AS at FROM runs") == {
        "benchmark": "old",
        "params": '{"n":8}',
        "at": T0,
    }
    assert user.figures() == {}


def test_an_import_gets_prometheuss_telemetry_for_its_window_in_its_zone(user, prometheus):
    ts = range(T0 - 5 * MINUTE, T0 + 5 * MINUTE, 5000)
    remote_write.write(prometheus, [({"__name__": "depth"}, ts, [(at - T0) / 1000 for at in ts])])
    (user.folder / "r.json").write_text(json.dumps(VLLM | {"date": "20260301-010100"}))
    user.configure(prometheus={"url": prometheus}, profiles={"p": {"queries": {"q": "depth"}}})
    user("import", "r.json", "--profile", "p", "--timezone", "Europe/Berlin")
    assert user.one("SELECT min_value, max_value FROM summaries") == {"min_value": 40, "max_value": 55}


def test_a_history_that_has_grown_lands_only_its_new_runs_and_a_changed_one_is_reported(user):
    (file := user.folder / "h.csv").write_text("benchmark,time,metric,value\na,2026-03-01,m,1\na,2026-03-01,n,2\n")
    user("import", file)
    file.write_text(file.read_text() + "b,2026-03-02,m,3\n")
    assert "Imported 1 run. The lake had 1 already." in user("import", file).out
    file.write_text(file.read_text().replace(",3", ",4"))
    assert "other figures for 1 run, such as b" in user("import", file, code=1).err
    assert user.pairs("SELECT benchmark || metric, value FROM results") == {"am": 1, "an": 2, "bm": 3}


@pytest.mark.parametrize(
    ("content", "message"), [("hello", "--reader"), ('{"a": ', "not whole JSON"), (None, "no such file")]
)
def test_nothing_lands_if_one_file_cannot_be_read(user, content, message):
    (user.folder / "good.json").write_text(json.dumps(VLLM))
    if content:
        (user.folder / "bad").write_text(content)
    assert message in user("import", "good.json", "bad", code=2).err
    assert not (user.folder / "lake").exists()
