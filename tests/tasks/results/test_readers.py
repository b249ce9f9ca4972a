"""Each reader, on small synthetic files."""

import json
from typing import get_args
from zoneinfo import ZoneInfo

import pytest

from gpulake.base.times import Window
from gpulake.schemas.choices import ReaderName
from gpulake.schemas.units import to_base
from gpulake.tasks.results.document import UnreadableError
from gpulake.tasks.results.readers import READERS
from tests.support.results import read, read_runs, save
from tests.support.series import T0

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


GENAI_PERF = {
    "request_throughput": {"unit": "requests/sec", "avg": 17},
    "inter_token_latency": {"unit": "ms", "avg": 2.5},
    "request_goodput": {"unit": "requests/sec", "avg": 9},
    "input_config": {"subcommand": "profile", "formatted_model_name": "m", "concurrency": 4, "output_tokens_mean": -1},
}
INFERENCE_PERF = {
    "load_summary": {"count": 10, "requested_rate": 2.0},
    "successes": {
        "count": 9,
        "latency": {"normalized_time_per_output_token": {"min": 0.0, "median": 0.06}, "time_to_first_token": None},
        "throughput": {"requests_per_sec": 1.8},
    },
    "failures": {"count": 1},
}
SERVING_TABLE = """\
Namespace(model='org/m', dataset_name='random', random_input_len=512, random_output_len=64, num_prompts=50, seed=0)
Traffic request rate: inf
Maximum request concurrency: 8
============ Serving Benchmark Result ============
Successful requests:                     49
Benchmark duration (s):                  10.00
Request goodput (req/s):                 3.10
Output token throughput (tok/s):         313.60
Peak output token throughput (tok/s):    999.00
Total Token throughput (tok/s):          2822.40
---------------Time to First Token----------------
Median TTFT (ms):                        40.50
P99 TTFT (ms):                           80.00
==================================================
"""
TRTLLM = """\
Model:\t\t\torg/m
Number of requests:             300
Number of concurrent requests:  62.8010
Average Input Length (tokens):  128.0000
TP Size:                2
===========================================================
= PERFORMANCE OVERVIEW
===========================================================
Total Output Throughput (tokens/sec):             5530.5
Per User Output Throughput (tokens/sec/user):     2.0563
Total Latency (ms):                               50000.0
Average request latency (ms):                     7500.0

[TTFT] P99    : 206.5
"""
LLAMA_TABLE = """\
ggml_cuda_init: found 1 CUDA devices:
| model          |       size |     params | backend    | ngl | fa |            test |                  t/s |
| -------------- | ---------: | ---------: | ---------- | --: | -: | --------------: | -------------------: |
| llama 7B Q4_0  |   3.56 GiB |     6.74 B | CUDA       |  99 |  1 |   tg128 @ d4096 |        131.42 ± 0.59 |

build: abc1234 (1)
"""
MLPERF = """\
MLPerf Results Summary
Scenario : Server
Completed samples per second    : 9.98
Completed tokens per second: 3200.50
Result is : VALID
  Performance constraints satisfied : Yes
99.90 percentile latency (ns)   : 9000000000
Mean First Token latency (ns)   : 300000000
99.00 percentile time to output token (ns)   : 25000000
target_qps : 10
ttft_latency (ns): 2000000000
"""
NVBANDWIDTH = """\
nvbandwidth Version: v0.7
Running device_to_device_memcpy_read_ce.
memcpy CE GPU(row) -> GPU(column) bandwidth (GB/s)
           0         1
 0       N/A    276.00
 1    274.00       N/A

SUM device_to_device_memcpy_read_ce 550.00

Running host_device_latency_sm.
memory latency SM CPU(row) <-> GPU(column) (ns)
           0
 0    772.50

SUM host_device_latency_sm 772.50
"""


def google(name, **fields):
    return {"name": name, "run_name": name, "run_type": "iteration", "time_unit": "us"} | fields


SYNTHETIC = {
    "genai-perf": (
        GENAI_PERF,
        {"time_per_output_token_seconds mean": 0.0025, "good_requests_per_second value": 9, "error_ratio value": None},
    ),
    "inference-perf": (
        INFERENCE_PERF,
        {
            "request_latency_per_token_seconds p50": 0.06,
            "request_latency_per_token_seconds min": None,
            "error_ratio value": 0.1,
        },
    ),
    "trtllm-bench": (
        TRTLLM,
        {
            "output_tokens_per_second value": 5530.5,
            "time_seconds value": 50,
            "request_latency_seconds mean": 7.5,
            "time_to_first_token_seconds p99": 0.2065,
        },
    ),
    "llama-bench": (LLAMA_TABLE, {"output_tokens_per_second value": 131.42, "output_tokens_per_second stddev": 0.59}),
    "mlperf": (
        MLPERF,
        {
            "requests_per_second value": 9.98,
            "output_tokens_per_second value": 3200.5,
            "request_latency_seconds p99.9": 9,
            "time_to_first_token_seconds mean": 0.3,
            "time_per_output_token_seconds p99": 0.025,
        },
    ),
    "nvbandwidth": (
        NVBANDWIDTH,
        {
            "device_to_device_memcpy_read_ce row 1 column 0 bandwidth_bytes_per_second value": 274e9,
            "device_to_device_memcpy_read_ce row 0 column 0 bandwidth_bytes_per_second value": None,
            "device_to_device_memcpy_read_ce sum bandwidth_bytes_per_second value": 550e9,
            "host_device_latency_sm row 0 column 0 latency_seconds value": 772.5e-9,
        },
    ),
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


def test_every_detectable_reader_has_a_synthetic_file():
    assert set(READERS) == set(get_args(ReaderName)) == {*SYNTHETIC, "json", "regex"}


@pytest.mark.parametrize("reader", SYNTHETIC)
def test_a_result_is_detected_and_read_in_base_units(tmp_path, reader):
    content, expected = SYNTHETIC[reader]
    parsed = read(save(tmp_path / "result", content))
    assert (parsed.reader, {name: parsed.values.get(name) for name in expected}) == (reader, pytest.approx(expected))


@pytest.mark.parametrize(
    ("content", "params"),
    [
        (GENAI_PERF, {"model": "m", "concurrency": 4}),
        (INFERENCE_PERF, {"request_rate": 2}),
        (TRTLLM, {"model": "org/m", "input_length": 128, "about_concurrency": 64, "tensor_parallel": 2}),
        (MLPERF, {"scenario": "Server", "request_rate": 10}),
        (
            SERVING_TABLE,
            {"model": "org/m", "dataset": "random", "concurrency": 8, "input_length": 512, "output_length": 64},
        ),
        (
            VLLM | {"total_input_tokens": 8192, "total_output_tokens": 8000},
            {"input_length": 1024, "output_length": 1000},
        ),
        (VLLM | {"total_input_tokens": 8192, "total_output_tokens": 808}, {"input_length": 1024}),
        (VLLM | {"total_input_tokens": 8191, "request_rate": 0.5}, {"request_rate": 0.5}),
        (VLLM | {"dataset_name": "sharegpt", "random_input_len": 1024}, {"dataset": "sharegpt"}),
        (
            LLAMA_TABLE,
            {
                "model": "llama 7B Q4_0",
                "input_length": 0,
                "output_length": 128,
                "n_depth": 4096,
                "flash_attn": 1,
                "backends": "CUDA",
            },
        ),
    ],
)
def test_a_files_settings_are_its_parameters(tmp_path, content, params):
    assert read(save(tmp_path / "result", content)).params == params


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            SERVING_TABLE,
            {
                "output_tokens_per_second value": 313.6,
                "total_tokens_per_second value": 2822.4,
                "good_requests_per_second value": 3.1,
                "time_to_first_token_seconds p50": 0.0405,
                "error_ratio value": 0.02,
            },
        ),
        (
            "Throughput: 4.00 requests/s, 1600.00 total tokens/s, 800.00 output tokens/s\n",
            {"total_tokens_per_second value": 1600, "output_tokens_per_second value": 800},
        ),
        ("Avg latency: 1.5 seconds\n99% percentile latency: 1.75 seconds\n", {"request_latency_seconds p99": 1.75}),
        (
            {"performance": {"request_throughput_req_s": 4, "request_latency_percentiles_ms": {"average": 750}}},
            {"requests_per_second value": 4, "request_latency_seconds mean": 0.75},
        ),
        (
            {
                "nvbandwidth": {
                    "testcases": [
                        {"name": "t", "bandwidth_description": "(GB/s)", "bandwidth_matrix": [["N/A", "55.5"]]}
                    ]
                }
            },
            {"t row 0 column 1 bandwidth_bytes_per_second value": 55.5e9},
        ),
        (
            'build_commit,n_prompt,n_gen,avg_ts,stddev_ts\n"abc","512","0","1472.5","1"\n',
            {"input_tokens_per_second value": 1472.5},
        ),
        (
            'loading\n{"build_commit": "abc", "n_prompt": 512, "n_gen": 128, "avg_ts": 300}\n',
            {"total_tokens_per_second value": 300},
        ),
    ],
)
def test_a_tools_other_forms_have_the_same_names(tmp_path, content, expected):
    values = read(save(tmp_path / "result", content)).values
    assert {name: values[name] for name in expected} == pytest.approx(expected)


DECORATIONS = {
    "srun": " 0: {}",
    "kubectl": "[pod/bench-x/main] 2026-03-01T00:00:00.000000001Z {}",
    "a node's log": "2026-03-01T01:00:00.0+01:00 stdout F {}",
    "mpirun": "[1,0]<stdout>:{}",
    "torchrun": "[rank0]:{}",
    "vLLM": "\x1b[1;36m(APIServer pid=41)\x1b[0;0m {}",
    "Ray": "(Worker pid=41, ip=10.0.0.2) {}",
    "Ray's task": "\x1b[36m(bench, pid=4242)\x1b[0m {}\x1b[32m [repeated 3x across cluster]\x1b[0m",
    "SkyPilot": "\x1b[36m(worker1, rank=1, pid=6932, ip=10.0.0.2)\x1b[0m {}",
    "Open MPI 5": "[prterun-n1-77@1,0][n1:99]<stdout>: {}",
    "MPICH": "[0] {}",
    "GitHub": "bench (h100)\tRun it\t\ufeff2026-03-01T00:00:00.0000001Z {}",
    "GitLab": "2026-03-01T00:00:00.000001Z 01O {}",
    "Jenkins": "12:00:01  {}",
    "Buildkite": "\x1b_bk;t=1700000000000\x07{}",
    "compose": "bench-1  | {}",
    "compose, with a container's name": "vllm  | (APIServer pid=1) {}",
    "pdsh": "gpu-07: {}",
    "colours": "\x1b[32m{}\x1b[0m",
}


@pytest.mark.parametrize("decoration", DECORATIONS.values(), ids=DECORATIONS)
def test_what_launchers_put_around_lines_changes_no_figure(tmp_path, decoration):
    def decorated(text):
        return save(tmp_path / "decorated", "".join(f"{decoration.format(line)}\r\n" for line in text.splitlines()))

    for text in (NCCL_TABLE, SERVING_TABLE, TRTLLM, LLAMA_TABLE, MLPERF, NVBANDWIDTH):
        plain, found = read(save(tmp_path / "plain", text)), read(decorated(text))
        assert (found.values, found.params, found.shortfall) == (plain.values, plain.params, None)
    assert read(decorated(json.dumps(VLLM, indent=1))).values == read(save(tmp_path / "plain", VLLM)).values
    assert read(decorated("loss=0.25"), "regex", loss=r"^loss=(\S+)").values == {"loss value": 0.25}
    assert read(decorated(SERVING_TABLE)).at == (T0 if "2026" in decoration else None)


def test_a_pattern_that_relies_on_a_launchers_prefix_still_matches(tmp_path):
    log = save(tmp_path / "log", "0: loss=1\n1: loss=2\n")
    assert read(log, "regex", loss=r"^0: loss=(\S+)").values == {"loss value": 1}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (NCCL_TABLE.replace("0.085", "40"), "rows are missing"),
        (SERVING_TABLE.rpartition("P99")[0], "breaks off"),
        (NVBANDWIDTH.rpartition(" 0    772")[0], "host_device_latency_sm"),
        (AIPERF | {"is_complete": False}, "not complete"),
        (AIPERF | {"was_cancelled": True}, "cancelled"),
    ],
)
def test_a_part_of_a_result_does_not_look_whole(tmp_path, content, words):
    parsed = read(save(tmp_path / "result", content))
    assert words in parsed.shortfall
    assert {figure.flag for figure in parsed.results} == {"incomplete" if parsed.reader == "aiperf" else None}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (MLPERF.replace("VALID", "INVALID").replace("Yes", "NO"), "INVALID. Not satisfied: performance constraints."),
        (NCCL_TABLE, "wrong values"),
        (NCCL_TABLE.replace("  3\n", "  N/A\n# Out of bounds values : 4 FAILED\n"), "wrong values"),
        (NVBANDWIDTH + "[CUDA_ERROR_ILLEGAL_ADDRESS] an illegal access\n", "CUDA_ERROR_ILLEGAL_ADDRESS"),
    ],
)
def test_a_result_that_its_tool_disowns_has_failed(tmp_path, content, words):
    assert words in read(save(tmp_path / "result", content)).failure


def test_a_latency_of_zero_is_missing_unless_it_is_a_gap_between_chunks(tmp_path):
    zeros = {"mean_ttft_ms": 0, "std_ttft_ms": 0, "p1_itl_ms": 0, "std_tpot_ms": 0}
    parsed = read(save(tmp_path / "result", VLLM | zeros))
    assert {(figure.metric, figure.stat) for figure in parsed.results if figure.flag == "missing"} == {
        ("time_to_first_token_seconds", "mean"),
        ("time_to_first_token_seconds", "stddev"),
    }


@pytest.mark.parametrize("key", ["type_", "kind"])
def test_the_points_of_a_guidellm_sweep_have_the_same_parameters_every_night(tmp_path, key):
    def night(rate):
        strategies = [{key: "synchronous"}, {key: "constant", "rate": rate}]
        points = [GUIDELLM | {"config": {"profile": {key: "sweep"}, "strategy": strategy}} for strategy in strategies]
        return [run.params for run in read_runs(save(tmp_path / "result", {"benchmarks": points}))]

    expected = [{"strategy": "synchronous", "sweep_step": 1}, {"strategy": "constant", "sweep_step": 2}]
    assert night(3.21) == night(3.37) == expected


def test_what_a_folder_says_twice_is_read_once(tmp_path):
    for name in ("stage_0", "stage_1", "summary"):
        save(tmp_path / f"stages/{name}_lifecycle_metrics.json", INFERENCE_PERF)
    for name, content in {"run=0.json": VLLM, "summary.json": [VLLM], "console.log": SERVING_TABLE}.items():
        save(tmp_path / "sweep" / name, content)
    assert (len(read_runs(tmp_path / "stages")), len(read_runs(tmp_path / "sweep"))) == (2, 1)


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


def test_a_folder_of_timings_is_one_run_with_a_case_for_each_file(tmp_path):
    for name in ("cold", "warm"):
        save(tmp_path / f"{name}.json", SYNTHETIC["hyperfine"][0])
    assert {figure.case_name for figure in read(tmp_path).results} == {"cold a", "warm a"}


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
        ("nccl-tests", NCCL_TABLE.replace("float", ""), {}, "head, but no row"),
        ("vllm", SERVING_TABLE.replace("Successful", "?"), {}, "heading, but no line"),
        ("mlperf", MLPERF.partition("Result is")[0], {}, "breaks off"),
        ("llama-bench", LLAMA_TABLE.partition("tg128")[0], {}, "breaks off"),
        ("hyperfine", "{} {}", {}, "2 reports"),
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
