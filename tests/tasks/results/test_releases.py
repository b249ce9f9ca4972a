"""Files that hold several settings, tools' earlier releases, and figures that no reader knows. All are synthetic."""

import pytest

from gpulake.tasks.results.contradictions import contradictions
from gpulake.tasks.results.parsed import result
from tests.support.results import read, read_runs, save
from tests.support.series import T0


def nccl(collective, ranks, bandwidth):
    lines = [
        f"# Collective test starting: {collective}_perf",
        *(f"#  Rank  {rank} Group  0 Pid 1" for rank in range(ranks)),
    ]
    lines += ["#  size  count  type  redop  root  time  algbw  busbw #wrong  time  algbw  busbw #wrong"]
    lines += [
        f"  1024  256  float  sum  -1{f'  20.5  1  {bandwidth}  0' * 2}",
        f"# Avg bus bandwidth    : {bandwidth}\n",
    ]
    return "\n".join(lines)


def test_each_nccl_table_has_its_own_settings(tmp_path):
    save(tmp_path / "a.log", nccl("all_reduce", 2, 300) + nccl("all_reduce", 4, 120) + nccl("alltoall", 4, 50))
    assert [
        (*run.params.values(), run.values["bus_bandwidth_bytes_per_second mean"]) for run in read_runs(tmp_path)
    ] == [
        ("all_reduce", 2, 300e9),
        ("all_reduce", 4, 120e9),
        ("alltoall", 4, 50e9),
    ]


def test_a_log_of_several_tables_lands_a_run_for_each_once(user):
    save(user.folder / "a.log", nccl("all_reduce", 2, 300) + nccl("all_reduce", 4, 300))
    assert ["Imported 2 runs" in user("import", "a.log").out for _ in range(2)] == [True, False]


def guidellm(per_token, all_tokens, shortest=100):
    means = {"requests_per_second": 2, "request_latency": 1.99, "prompt_token_count": 300, "output_token_count": 100}
    means |= {"time_to_first_token_ms": 1000, "time_per_output_token_ms": per_token, "inter_token_latency_ms": 10}
    means |= {"output_tokens_per_second": 200, "tokens_per_second": all_tokens}
    metrics = {
        name: {
            "successful": {
                "mean": mean,
                "min": mean,
                "max": mean,
                "count": 50,
                "total_sum": 50 * mean,
                "percentiles": {"p99": 2 * mean},
            },
            "errored": {"count": 0},
        }
        for name, mean in means.items()
    }
    metrics["output_token_count"]["successful"]["min"] = shortest
    return {"benchmarks": [{"start_time": T0 / 1000, "end_time": T0 / 1000 + 25, "metrics": metrics}]}


@pytest.mark.parametrize(("per_token", "all_tokens"), [(9.9, 1400), (9.9, 800), (19.9, 800)])
def test_guidellms_earlier_figures_land_by_todays_definitions(tmp_path, per_token, all_tokens):
    values = read(save(tmp_path / "r.json", guidellm(per_token, all_tokens))).values
    names = (
        "request_latency_per_token_seconds mean",
        "request_latency_per_token_seconds p99",
        "total_tokens_per_second value",
    )
    assert [values[name] for name in names] == pytest.approx([0.0199, 0.0398, 800])


def test_a_percentile_that_cannot_be_worked_out_again_is_left_out(tmp_path):
    values = read(save(tmp_path / "r.json", guidellm(9.9, 800, shortest=20))).values
    assert [name for name in values if "latency_per_token" in name] == ["request_latency_per_token_seconds mean"]


def trtllm(length, heading="PERFORMANCE OVERVIEW", tokens="Token Throughput", are_details_first=False):
    details = f"Number of requests: {length * 10}\nAverage Input Length (tokens): 128.0\n"
    details += f"Average Output Length (tokens): {length}.0\n"
    figures = f"Request Throughput (req/sec): 2.0\n{tokens} (tokens/sec): {2 * length}\n"
    before, within = (f"= REQUEST DETAILS\n{details}", "") if are_details_first else ("", details)
    return (
        f"= ENGINE DETAILS\nModel: m\n{before}= WORLD + RUNTIME INFORMATION\nTP Size: 1\n= {heading}\n{within}{figures}"
    )


@pytest.mark.parametrize(
    "release",
    [
        {"heading": "STATISTICS"},
        {},
        {"heading": "GENERAL OVERVIEW", "tokens": "Total Token Throughput"},
        {"tokens": "Total Output Throughput", "are_details_first": True},
    ],
)
def test_each_of_trtllms_reports_has_its_own_lengths_and_count(tmp_path, release):
    runs = read_runs(save(tmp_path / "log", trtllm(128, **release) + trtllm(2048, **release)))
    names = ("completed_requests value", "output_tokens_per_second value")
    assert [(run.params["output_length"], *map(run.values.get, names)) for run in runs] == [
        (128, 1280, 256),
        (2048, 20480, 4096),
    ]


def test_vllms_offline_results_have_the_arguments_printed_before_each(tmp_path):
    log = "".join(
        f"Namespace(model='m', input_len=32, output_len={length}, seed=0)\nAvg latency: 1.5 seconds\n"
        for length in (8, 64)
    )
    assert [run.params for run in read_runs(save(tmp_path / "log", log))] == [
        {"model": "m", "input_length": 32, "output_length": length} for length in (8, 64)
    ]


def test_a_users_own_figures_land_under_their_names(tmp_path):
    row = {"name": "copy", "threads": 1, "iterations": 9, "real_time": 2, "cpu_time": 2, "time_unit": "ms"}
    google = read(
        save(tmp_path / "g.json", {"context": {}, "benchmarks": [row | {"GFLOPS": 10}, row | {"GFLOPS": 30}]})
    )
    assert (google.values["copy GFLOPS mean"], {own.metric for own in google.results}) == (
        20,
        {"time_seconds", "cpu_time_seconds", "GFLOPS", "error_ratio"},
    )
    test = {"fullname": "t", "stats": {"mean": 1}, "extra_info": {"rows": 7, "note": "x"}}
    assert read(save(tmp_path / "p.json", {"machine_info": {}, "benchmarks": [test]})).values["t rows value"] == 7


def test_a_figure_that_no_reader_knows_is_named(user):
    save(user.folder / "r.json", {"completed": 8, "duration": 2.0, "output_throughput": 5.0, "acceptance_rate": 0.7})
    assert "are not read: acceptance_rate." in user("import", "r.json").err
    assert "acceptance_rate" in user.one("SELECT detail FROM sources")


@pytest.mark.parametrize(("total_rate", "count"), [(400, 0), (200, 1)])
def test_rates_that_contradict_the_totals_are_noted(total_rate, count):
    told = {
        "input_tokens": 1000,
        "output_tokens": 1000,
        "output_tokens_per_second": 200,
        "total_tokens_per_second": total_rate,
    }
    assert len(list(contradictions([result(name, value, None) for name, value in told.items()]))) == count


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("LLAMA,2026-03-02,speed,2,fp16", 'line 3: its benchmark is "LLAMA", and line 2 has "llama"'),
        ("llama,2026-03-02,Speed,2,fp16", 'its metric is "Speed"'),
        ("llama,2026-03-02,speed,2,FP16", 'its dtype is "FP16"'),
    ],
)
def test_a_name_in_other_capitals_is_refused(user, row, words):
    save(user.folder / "h.csv", f"benchmark,time,metric,value,dtype\nllama,2026-03-01,speed,1,fp16\n{row}\n")
    assert words in user("import", "h.csv", code=2).err


def test_a_benchmark_that_the_lake_has_in_other_capitals_is_refused(user):
    for name in ("llama", "LLAMA"):
        save(user.folder / f"{name}.csv", f"benchmark,time,metric,value\n{name},2026-03-01,speed,1\n")
    user("import", "llama.csv")
    assert '"LLAMA" would land beside "llama"' in user("import", "LLAMA.csv", code=2).err
