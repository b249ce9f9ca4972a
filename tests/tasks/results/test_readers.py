"""Each reader, on a small synthetic file and on a real one."""

import json
from datetime import UTC
from types import SimpleNamespace
from typing import get_args
from zoneinfo import ZoneInfo

import pytest

from gpulake.base.times import Window
from gpulake.schemas.choices import ReaderName
from gpulake.schemas.config.benchmark import CustomFigure
from gpulake.tasks.results.document import Document, UnreadableError
from gpulake.tasks.results.read import READERS, candidates, choose, parse
from gpulake.tasks.results.units import to_base
from tests.support.series import T0
from tests.support.user import SHARED, needs_shared_data

AIPERF = {
    "aiperf_version": "0.13.0",
    "request_count": {"unit": "requests", "avg": 9},
    "error_request_count": {"unit": "requests", "avg": 1},
    "inter_token_latency": {"unit": "ms", "avg": 20, "p99": 31},
    "inter_chunk_latency": {"unit": "ms", "avg": 60},
    "start_time": "2026-02-28T16:00:00",
    "end_time": "2026-02-28T16:00:30",
}
VLLM = {
    "date": "20260301-000100",
    "num_prompts": 10,
    "request_rate": "inf",
    "duration": 20.0,
    "completed": 8,
    "output_throughput": 500.0,
    "mean_tpot_ms": 20,
    "median_itl_ms": 18,
    "p99.9_e2el_ms": 900,
}
SPREAD = {"successful": {"mean": 20, "median": 19, "total_sum": 640, "percentiles": {"p99": 31}}}
GUIDELLM_METRICS = """requests_per_second output_tokens_per_second tokens_per_second prompt_token_count
    output_token_count request_latency time_to_first_token_ms inter_token_latency_ms time_per_output_token_ms"""
GUIDELLM = {
    "start_time": T0 / 1000,
    "end_time": T0 / 1000 + 5,
    "metrics": dict.fromkeys(GUIDELLM_METRICS.split(), SPREAD)
    | {"request_totals": {"successful": 3, "errored": 1, "incomplete": 6}},
}
NCCL_TABLE = """\
#       size         count      type   redop    root     time   algbw   busbw #wrong     time   algbw   busbw #wrong
node:1:1 [0] NCCL INFO comm 0x1 rank 0
        1024           256     float     sum      -1    20.50    0.05    0.09      0    21.00    0.04    0.08      3
# Avg bus bandwidth    : 0.085
"""
NCCL_ROW = {
    "size": 1024,
    "type": "float",
    "redop": "sum",
    "out_of_place": {"time": 20.5, "bus_bw": 0.09, "nwrong": None},
}


def google(name, **fields):
    return {"name": name, "run_name": name, "run_type": "iteration", "time_unit": "us"} | fields


SYNTHETIC = {
    "aiperf": (
        AIPERF,
        {
            "time_per_output_token_seconds p99": 0.031,
            "inter_token_latency_seconds mean": 0.06,
            "error_ratio value": 0.1,
        },
    ),
    "vllm": (
        VLLM,
        {
            "time_per_output_token_seconds mean": 0.02,
            "inter_token_latency_seconds p50": 0.018,
            "request_latency_seconds p99.9": 0.9,
            "error_ratio value": 0.2,
        },
    ),
    "sglang": (
        {
            "completed": 1,
            "duration": 2,
            "output_throughput": 7,
            "total_output_tokens_retokenized": 14,
            "mean_e2e_latency_ms": 2000,
            "errors": ["", "timeout"],
        },
        {"request_latency_seconds mean": 2, "output_tokens_per_second value": 7, "error_ratio value": 0.5},
    ),
    "guidellm": (
        {"benchmarks": [GUIDELLM]},
        {
            "request_latency_seconds p50": 19,
            "time_per_output_token_seconds p99": 0.031,
            "output_tokens value": 640,
            "error_ratio value": 0.25,
        },
    ),
    "hyperfine": (
        {
            "results": [
                {"command": "a", "mean": 0.5, "stddev": None, "user": 0.1, "system": 0.2, "exit_codes": [0, 0, 0, 1]}
            ]
        },
        {"a time_seconds mean": 0.5, "a cpu_time_seconds mean": 0.3, "a error_ratio value": 0.25},
    ),
    "pytest-benchmark": (
        {"machine_info": {}, "benchmarks": [{"fullname": "t.py::a", "stats": {"median": 0.002}}]},
        {"t.py::a time_seconds p50": 0.002},
    ),
    "google-benchmark": (
        {
            "context": {},
            "benchmarks": [
                google("a", real_time=10),
                google("a", real_time=20),
                google("a", real_time=0.47, run_type="aggregate", aggregate_name="cv"),
                google("b", real_time=3, run_type="aggregate", aggregate_name="mean", time_unit="ms"),
                google("c", real_time=0, error_occurred=True),
            ],
        },
        {
            "a time_seconds mean": 15e-6,
            "a time_seconds min": 10e-6,
            "b time_seconds mean": 3e-3,
            "c time_seconds mean": None,
            "c error_ratio value": 1,
        },
    ),
    "nccl-tests": (
        NCCL_TABLE,
        {
            "1024B float sum out-of-place time_seconds value": 20.5e-6,
            "1024B float sum in-place bus_bandwidth_bytes_per_second value": 8e7,
            "error_ratio value": 0.5,
        },
    ),
}
REAL = [
    (
        "aiperf/with-warmup",
        "aiperf",
        {"output_tokens value": 192, "request_latency_seconds mean": 16.691118, "error_ratio value": 0},
    ),
    (
        "sglang_h200_llama70b.jsonl",
        "sglang",
        {"dataset_name=random request_rate=1.0 time_to_first_token_seconds p50": 0.0857451},
    ),
    (
        "guidellm_v2.json",
        "guidellm",
        {"constant rate=2 completed_requests value": 2, "constant rate=4 error_ratio value": 0},
    ),
    ("hyperfine.json", "hyperfine", {"sleep 0.1 time_seconds mean": 0.1075}),
    ("pytest_benchmark.json", "pytest-benchmark", {"bench.py::test_fib_10 time_seconds mean": 1 / 41513.2728}),
    ("google_benchmark.json", "google-benchmark", {"fib_10 time_seconds mean": 214.9898e-9}),
    (
        "nccl_allreduce.log",
        "nccl-tests",
        {"8589934592B float sum out-of-place bus_bandwidth_bytes_per_second value": 235.26e9},
    ),
]


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def read(path, reader=None, zone=UTC, **figures):
    wanted = {name: CustomFigure.model_validate(figure) for name, figure in figures.items()}
    name, documents = choose([Document(one, zone, wanted) for one in candidates(path)], reader)
    parsed = parse(name, documents)
    parsed = SimpleNamespace(
        **vars(parsed),
        reader=name,
        values={f"{r.case_name} {r.metric} {r.stat}".strip(): r.value for r in parsed.results},
    )
    assert len(parsed.values) == len(parsed.results)
    return parsed


def test_every_detectable_reader_has_a_synthetic_file():
    assert set(READERS) == set(get_args(ReaderName)) == {*SYNTHETIC, "json", "regex"}


@pytest.mark.parametrize("reader", SYNTHETIC)
def test_a_result_is_detected_and_read_in_base_units(tmp_path, reader):
    content, expected = SYNTHETIC[reader]
    parsed = read(save(tmp_path / "result", content))
    assert (parsed.reader, {name: parsed.values.get(name) for name in expected}) == (reader, pytest.approx(expected))


@needs_shared_data
@pytest.mark.parametrize(("name", "reader", "expected"), REAL)
def test_a_real_result_is_detected_and_read(name, reader, expected):
    parsed = read(SHARED / "results" / name)
    assert (parsed.reader, {name: parsed.values.get(name) for name in expected}) == (
        reader,
        pytest.approx(expected, rel=1e-3),
    )


@needs_shared_data
def test_real_aiperf_windows_do_not_depend_on_its_local_time():
    warm, cold = (read(SHARED / "results/aiperf" / name) for name in ("with-warmup", "no-warmup"))
    assert (warm.window, warm.warmed_up) == (Window(1798188819165, 1798188919700), True)
    assert (cold.window.start, cold.warmed_up) == (1798189173591, False)


def test_time_is_better_lower_and_throughput_higher(tmp_path):
    better = {one.metric: one.better for one in read(save(tmp_path / "r", VLLM)).results}
    assert [
        better[name]
        for name in ("output_tokens_per_second", "request_latency_seconds", "error_ratio", "completed_requests")
    ] == ["higher", "lower", "lower", None]


def test_aiperfs_window_comes_from_its_manifest_then_its_requests_then_its_local_time(tmp_path):
    export = save(tmp_path / "profile_export_aiperf.json", AIPERF)
    assert read(export, zone=ZoneInfo("America/Los_Angeles")).window == Window(T0, T0 + 30_000)
    rows = [
        {"metadata": {"benchmark_phase": phase, "request_start_ns": at * 10**6, "request_end_ns": (at + 5) * 10**6}}
        for phase, at in (("warmup", 1), ("profiling", 10), ("profiling", 20))
    ]
    save(tmp_path / "profile_export.jsonl", "\n".join(map(json.dumps, rows)))
    assert read(export).window == Window(10, 25)
    save(
        tmp_path / "phase_manifest.json",
        {"phases": [{"phase_kind": "profiling", "start_ns": 9 * 10**6, "end_ns": 26 * 10**6}]},
    )
    save(tmp_path / "phases/warmup/profile_export_aiperf.json", AIPERF)
    assert (read(tmp_path).window, read(tmp_path).values["error_ratio value"]) == (Window(9, 26), 0.1)


def test_aiperfs_repeated_runs_become_cases(tmp_path):
    for name in ("run_0001", "run_0002"):
        save(tmp_path / f"profile_runs/{name}/profile_export_aiperf.json", AIPERF)
    assert {one.case_name for one in read(tmp_path).results} == {"run_0001", "run_0002"}


def test_vllms_window_ends_at_its_date_and_nothing_completed_gives_no_latency(tmp_path):
    assert read(save(tmp_path / "r", VLLM)).window == Window(T0 + 40_000, T0 + 60_000)
    failed = read(save(tmp_path / "r", VLLM | {"completed": 0, "mean_tpot_ms": 0})).values
    assert (failed["error_ratio value"], "time_per_output_token_seconds mean" in failed) == (1, False)


def test_nccls_json_is_read_without_its_environment(tmp_path):
    parsed = read(save(tmp_path / "r", {"env": ["HF_TOKEN=planted"], "results": [NCCL_ROW]}))
    assert parsed.values["1024B float sum out-of-place time_seconds value"] == pytest.approx(20.5e-6)
    assert "planted" not in repr(parsed)


def test_json_paths_and_patterns(tmp_path):
    file = save(tmp_path / "r", {"runs": [{"p99.9": "12.5"}, {"ok": float("nan")}]})
    parsed = read(file, "json", tail={"at": "runs[0].p99.9", "unit": "ms"}, odd="runs.-1.ok")
    assert [(one.value, one.unit, one.flag) for one in parsed.results] == [
        (0.0125, "seconds", None),
        (None, None, "not_finite"),
    ]
    parsed = read(
        save(tmp_path / "r", "loss=9\r\nloss=0.25\r\n"), "regex", loss={"at": r"^loss=(\S+)$", "better": "lower"}
    )
    assert (parsed.values, parsed.results[0].better) == ({"loss value": 0.25}, "lower")


@pytest.mark.parametrize(
    ("reader", "content", "figures", "cause"),
    [
        ("aiperf", json.dumps(AIPERF)[:-9], {}, "not whole JSON"),
        ("hyperfine", AIPERF, {}, "it has no 'results'"),
        ("hyperfine", {"results": []}, {}, "no figures"),
        ("vllm", VLLM | {"duration": 1e12}, {}, "its times cannot be right"),
        ("vllm", "", {}, "it is empty"),
        ("guidellm", [1], {}, "another shape"),
        ("nccl-tests", NCCL_TABLE.rpartition("# Avg")[0], {}, "breaks off"),
        ("nccl-tests", NCCL_TABLE.replace("    20.50", "node:1 NCCL INFO\n 20.50"), {}, "broken into the row"),
        ("json", {"speed": 1}, {"x": "sped"}, 'Did you mean "speed"?'),
        pytest.param("json", "[" * 100_000, {"x": "a"}, "nested too deeply", id="nested"),
        ("regex", "nothing", {"x": r"(\d)"}, 'the pattern of "x"'),
    ],
)
def test_an_unreadable_result_names_the_file_and_the_cause(tmp_path, reader, content, figures, cause):
    with pytest.raises(UnreadableError, match=r"Cannot read out\.json as") as error:
        read(save(tmp_path / "out.json", content), reader, **figures)
    assert cause in str(error.value)


@pytest.mark.parametrize(
    ("unit", "base", "scale"),
    [
        ("ms", "seconds", 1e-3),
        ("Seconds", "seconds", 1),
        ("MiB/s", "bytes_per_second", 2**20),
        ("Gb/s", "bytes_per_second", 1.25e8),
        ("tokens/sec/user", "tokens_per_second_per_user", 1),
        ("images per minute", "images_per_second", 1 / 60),
        ("ms/token", "seconds_per_token", 1e-3),
        ("%", "ratio", 0.01),
        ("TFLOPS", "TFLOPS", 1),
    ],
)
def test_units_become_base_units(unit, base, scale):
    assert to_base(unit) == (base, pytest.approx(scale))
