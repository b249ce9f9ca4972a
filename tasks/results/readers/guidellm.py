"""GuideLLM's report: a run for each of its benchmarks."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from gpulake.base.times import SECOND, Window
from gpulake.schemas.records.measurements import Result
from gpulake.schemas.templates import Parameters
from gpulake.tasks.results.document import Document
from gpulake.tasks.results.parsed import (
    Parsed,
    Reader,
    error_ratio,
    follow,
    result,
    settings,
    statistics,
    without_unseen_latencies,
)
from gpulake.tasks.results.readers.requests import of_guidellm

_FIGURES = {
    "requests_per_second": ("requests_per_second", "mean", "req/s"),
    "output_tokens_per_second": ("output_tokens_per_second", "mean", "tok/s"),
    "tokens_per_second": ("total_tokens_per_second", "mean", "tok/s"),
    "prompt_token_count": ("input_tokens", "total_sum", "tokens"),
    "output_token_count": ("output_tokens", "total_sum", "tokens"),
}
# Its "inter token latency" leaves out the first token, as vLLM's TPOT does. Its own "time per output token"
# includes it.
_DISTRIBUTIONS = {
    "request_latency": ("request_latency_seconds", "s"),
    "time_to_first_token_ms": ("time_to_first_token_seconds", "ms"),
    "inter_token_latency_ms": ("time_per_output_token_seconds", "ms"),
    "time_per_output_token_ms": ("request_latency_per_token_seconds", "ms"),
}
_STATS = {"median": "p50", "std_dev": "stddev"} | {name: name for name in ("mean", "min", "p90", "p95", "p99", "max")}


def _read(document: Document) -> list[Parsed]:
    report = document.report
    benchmarks = report["benchmarks"]
    return [
        Parsed(
            without_unseen_latencies(_results(_by_present_definitions(benchmark["metrics"]))),
            Window(round(benchmark["start_time"] * SECOND), round(benchmark["end_time"] * SECOND)),
            params=_params(report, benchmark, step),
            warmed_up=bool(benchmark.get("warmup_duration")),
            unread=[key for key in benchmark["metrics"] if key not in (*_FIGURES, *_DISTRIBUTIONS, "request_totals")],
            tool_rows=list(of_guidellm(benchmark)),
            source=json.dumps(benchmark) if len(benchmarks) > 1 else None,
        )
        for step, benchmark in enumerate(benchmarks, start=1)
    ]


def _params(report: Mapping[str, Any], benchmark: Mapping[str, Any], step: int) -> Parameters:
    config = benchmark.get("config") or benchmark.get("args") or {}
    strategy = config.get("strategy") or {}
    # A sweep finds its own rates, which would make a new configuration of each point every night.
    is_sweep = _kind(config.get("profile")) == "sweep"
    data = follow(report, "config", "spec", "data") or follow(report, "args", "data")
    data = json.dumps(data or follow(benchmark, "request_loader", "data"))
    return settings(
        model=follow(config, "backend", "model") or follow(benchmark, "worker", "backend_model"),
        strategy=_kind(strategy),
        sweep_step=step if is_sweep else None,
        request_rate=None if is_sweep else strategy.get("rate"),
        concurrency=strategy.get("streams"),
        input_length=_length(data, "prompt_tokens"),
        output_length=_length(data, "output_tokens"),
    )


def _kind(part: Any) -> Any:
    """Release 0.7 renamed the key."""
    return follow(part, "kind") or follow(part, "type_")


def _length(data: str, name: str) -> str | None:
    """Its data is described as an object, or as text such as `prompt_tokens=256,output_tokens=128`."""
    match = re.search(rf'\b{name}[\\":= ]+(\d+)', data)
    return match[1] if match else None


def _by_present_definitions(metrics: Mapping[str, Any]) -> Mapping[str, Any]:
    """Before release 0.4, which counts requests among its metrics, two figures meant something else. Development builds
    have either meaning, so the other figures decide."""
    if "request_totals" in metrics:
        return metrics
    of = {key: entry["successful"] for key, entry in metrics.items()}
    read, written = of["prompt_token_count"]["mean"], of["output_token_count"]["mean"]
    if not written:
        return metrics

    # The time for each token left out the wait for the first.
    latency, stated = of["request_latency"], of["time_per_output_token_ms"]["mean"] * written
    if stated < latency["mean"] * SECOND - of["time_to_first_token_ms"]["mean"] / 2:
        is_of_one_length = of["output_token_count"]["min"] == of["output_token_count"]["max"]
        stats = latency | latency["percentiles"]
        known = [name for name in _STATS if name in stats] if is_of_one_length else ["mean"]
        of["time_per_output_token_ms"] = {name: stats[name] * SECOND / written for name in known} | {"percentiles": {}}

    # All tokens a second counted each prompt twice.
    output_rate = of["output_tokens_per_second"]["mean"]
    if of["tokens_per_second"]["mean"] > output_rate * (written + 1.5 * read) / written:
        of["tokens_per_second"] = {"mean": output_rate * (written + read) / written}
    return {key: {**metrics[key], "successful": own} for key, own in of.items()}


def _results(metrics: Mapping[str, Any]) -> Iterator[Result]:
    # Requests that were still in flight at the end are "incomplete", and are no failures.
    totals = metrics.get("request_totals") or {
        key: metrics["request_latency"][key]["count"] for key in ("successful", "errored")
    }
    yield result("completed_requests", totals["successful"], "requests")
    for key, (name, stat, unit) in _FIGURES.items():
        yield result(name, metrics[key]["successful"][stat], unit)
    if totals["successful"]:
        for key, (name, unit) in _DISTRIBUTIONS.items():
            successful = metrics[key]["successful"]
            yield from statistics(name, successful | successful["percentiles"], _STATS, unit)
    yield error_ratio(totals["errored"], totals["errored"] + totals["successful"])


GUIDELLM = Reader(_read, lambda document: "requests_per_second" in document.first_of("benchmarks").get("metrics", ()))
