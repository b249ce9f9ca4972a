"""inference-perf's `stage_N_lifecycle_metrics.json`, or its summary where it wrote no stages."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gpulake.schemas.records.measurements import Result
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

_FIGURES = {
    ("count",): ("completed_requests", "requests"),
    ("throughput", "requests_per_sec"): ("requests_per_second", "req/s"),
    ("throughput", "input_tokens_per_sec"): ("input_tokens_per_second", "tok/s"),
    ("throughput", "output_tokens_per_sec"): ("output_tokens_per_second", "tok/s"),
    ("throughput", "total_tokens_per_sec"): ("total_tokens_per_second", "tok/s"),
    ("goodput_metrics", "request_goodput"): ("good_requests_per_second", "req/s"),
    ("prompt_tokens", "total"): ("input_tokens", "tokens"),
    ("output_tokens", "total"): ("output_tokens", "tokens"),
}
_DISTRIBUTIONS = {
    "request_latency": "request_latency_seconds",
    "time_to_first_token": "time_to_first_token_seconds",
    "time_per_output_token": "time_per_output_token_seconds",
    "inter_token_latency": "inter_token_latency_seconds",
    "normalized_time_per_output_token": "request_latency_per_token_seconds",
}
_STATS = {"median": "p50"} | {name: name for name in ("mean", "min", "p50", "p90", "p95", "p99", "max")}


def _read(document: Document) -> list[Parsed]:
    report = document.report
    load, succeeded, failed = report["load_summary"], report["successes"]["count"], report["failures"]["count"]
    results = [*without_unseen_latencies(_results(report["successes"])), error_ratio(failed, succeeded + failed)]
    concurrency = load.get("concurrency")  # Such a stage is given a rate that only keeps its queue full.
    params = settings(concurrency=concurrency, request_rate=None if concurrency else load.get("requested_rate"))
    unread = [key for key in follow(report, "successes", "latency") or () if key not in _DISTRIBUTIONS]
    return [Parsed(results, params=params, unread=unread)]


def _results(successes: Mapping[str, Any]) -> Iterator[Result]:
    for path, (name, unit) in _FIGURES.items():
        if (value := follow(successes, *path)) is not None:
            yield result(name, value, unit)
    for key, name in _DISTRIBUTIONS.items():
        yield from statistics(name, follow(successes, "latency", key) or {}, _STATS, "s")


def _stages(documents: Sequence[Document]) -> Sequence[Document]:
    """Its summary, and its reports by adapter, count the stages' requests again."""
    return [document for document in documents if document.path.name.startswith("stage_")] or documents


def _detect(document: Document) -> bool:
    is_of_requests = "count" in (document.head.get("successes") or ()) and "prometheus" not in document.path.name
    return is_of_requests and {"load_summary", "failures"} <= document.head.keys()


INFERENCE_PERF = Reader(_read, _detect, select=_stages)
