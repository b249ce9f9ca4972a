"""GuideLLM's report: a case for each of its benchmarks."""

from collections.abc import Iterator, Mapping
from typing import Any

from gpulake.base.times import SECOND, Window
from gpulake.schemas.records.measurements import Result
from gpulake.tasks.results.document import (
    Document,
    Parsed,
    Reader,
    distinct,
    error_ratio,
    result,
    spanning,
    statistics,
)

_FIGURES = {
    "requests_per_second": ("requests_per_second", "mean", "req/s"),
    "output_tokens_per_second": ("output_tokens_per_second", "mean", "tok/s"),
    "tokens_per_second": ("total_tokens_per_second", "mean", "tok/s"),
    "prompt_token_count": ("input_tokens", "total_sum", "tokens"),
    "output_token_count": ("output_tokens", "total_sum", "tokens"),
}
# Its "inter token latency" leaves out the first token, as vLLM's TPOT does. Its own "time per output token"
# includes it, and so matches nothing elsewhere.
_DISTRIBUTIONS = {
    "request_latency": ("request_latency_seconds", "s"),
    "time_to_first_token_ms": ("time_to_first_token_seconds", "ms"),
    "inter_token_latency_ms": ("time_per_output_token_seconds", "ms"),
    "time_per_output_token_ms": ("request_latency_per_token_seconds", "ms"),
}
_STATS = {"median": "p50", "std_dev": "stddev"} | {name: name for name in ("mean", "min", "p90", "p95", "p99", "max")}


def _read(document: Document) -> Parsed:
    benchmarks = document.records[0]["benchmarks"]
    names = distinct([_name(benchmark) for benchmark in benchmarks]) if len(benchmarks) > 1 else [""] * len(benchmarks)
    return Parsed(
        [
            found
            for benchmark, case in zip(benchmarks, names, strict=True)
            for found in _results(benchmark["metrics"], case)
        ],
        spanning(
            [
                Window(round(benchmark["start_time"] * SECOND), round(benchmark["end_time"] * SECOND))
                for benchmark in benchmarks
            ]
        ),
        warmed_up=any(benchmark.get("warmup_duration") for benchmark in benchmarks[:1]),
    )


def _name(benchmark: Mapping[str, Any]) -> str:
    config = benchmark.get("config") or benchmark["args"]
    strategy, is_sweep = config["strategy"], (config.get("profile") or {}).get("type_") == "sweep"
    # A sweep finds its own rates, which would name the same case differently every night.
    load = [] if is_sweep else [f"{key}={strategy[key]:g}" for key in ("rate", "streams") if strategy.get(key)]
    return " ".join([strategy["type_"], *load])


def _results(metrics: Mapping[str, Any], case: str) -> Iterator[Result]:
    # Requests that were still in flight at the end are "incomplete", and are no failures.
    totals = metrics.get("request_totals") or {
        key: metrics["request_latency"][key]["count"] for key in ("successful", "errored")
    }
    yield result("completed_requests", totals["successful"], "requests", case=case)
    for key, (name, stat, unit) in _FIGURES.items():
        yield result(name, metrics[key]["successful"][stat], unit, case=case)
    if totals["successful"]:
        for key, (name, unit) in _DISTRIBUTIONS.items():
            found = metrics[key]["successful"]
            yield from statistics(name, found | found["percentiles"], _STATS, unit, case)
    yield error_ratio(totals["errored"], totals["errored"] + totals["successful"], case)


GUIDELLM = Reader(_read, lambda document: "requests_per_second" in document.first_of("benchmarks").get("metrics", ()))
