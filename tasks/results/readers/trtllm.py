"""`trtllm-bench throughput`: what it prints, or its `--report_json`."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from gpulake.schemas.records.measurements import Result
from gpulake.schemas.templates import Parameters
from gpulake.tasks.results.document import Document, UnreadableError
from gpulake.tasks.results.parsed import Parsed, Reader, follow, number, result, settings, without_unseen_latencies
from gpulake.tasks.results.printed import Section, labelled_values

_HEADING = re.compile(r"^= PERFORMANCE OVERVIEW", re.MULTILINE)
# Each figure's key in the JSON, with its common name and unit.
_FIGURES = {
    "request_throughput_req_s": ("requests_per_second", "req/s"),
    "system_output_throughput_tok_s": ("output_tokens_per_second", "tok/s"),
    "system_total_throughput_tok_s": ("total_tokens_per_second", "tok/s"),
    "total_latency_ms": ("time_seconds", "ms"),  # of the whole benchmark, and not of a request
}
_LABELS = {
    "request throughput (req/sec)": "request_throughput_req_s",
    "total output throughput (tokens/sec)": "system_output_throughput_tok_s",
    "token throughput (tokens/sec)": "system_output_throughput_tok_s",  # in its first releases
    "total token throughput (tokens/sec)": "system_total_throughput_tok_s",
    "total latency (ms)": "total_latency_ms",
}
_LATENCIES = {
    "latency": ("request_latency_seconds", ("performance", "request_latency_percentiles_ms")),
    "ttft": ("time_to_first_token_seconds", ("streaming_metrics", "ttft_percentiles")),
    "tpot": ("time_per_output_token_seconds", ("streaming_metrics", "tpot_percentiles")),
}
_MEANS = {
    "average request latency (ms)": "latency",
    "average time-to-first-token [ttft] (ms)": "ttft",
    "average time-per-output-token [tpot] (ms)": "tpot",
}
_STATS = {"average": "mean", "minimum": "min", "maximum": "max"} | {name: name for name in ("p50", "p90", "p95", "p99")}
# Each setting's label, and its place in the JSON.
_SETTINGS = {
    "model": ("model", ("engine", "model")),
    "input_length": ("average input length (tokens)", ("request_info", "avg_input_length")),
    "output_length": ("average output length (tokens)", ("request_info", "avg_output_length")),
    "about_concurrency": ("number of concurrent requests", ("request_info", "avg_num_concurrent_requests")),
    "tensor_parallel": ("tp size", ("world_info", "tp_size")),
    "pipeline_parallel": ("pp size", ("world_info", "pp_size")),
    "max_batch_size": ("max runtime batch size", ("world_info", "max_batch_size")),
}


def _read(document: Document) -> list[Parsed]:
    if not document.is_json:
        return [_of_overview(section) for section in document.printed.sections(_HEADING)]
    report = document.report
    latencies = {kind: follow(report, *path) or {} for kind, (_, path) in _LATENCIES.items()}
    results = _results(report["performance"], latencies, follow(report, "request_info", "num_requests"))
    params = _params({name: follow(report, *path) for name, (_, path) in _SETTINGS.items()})
    return [Parsed(without_unseen_latencies(results), params=params)]


def _of_overview(section: Section) -> Parsed:
    details = dict(labelled_values(section.before))
    figures: dict[str, str] = {}
    latencies: dict[str, dict[str, str]] = {kind: {} for kind in _LATENCIES}
    for label, text in labelled_values(section.text):
        if label in _LABELS:
            figures.setdefault(_LABELS[label], text)
        elif label in _MEANS:
            latencies[_MEANS[label]]["average"] = text
        elif match := re.fullmatch(r"\[(latency|ttft|tpot)\] (\w+)", label):
            latencies[match[1]][match[2]] = text
    if not figures:
        raise UnreadableError("it has the overview's heading, but no line of throughput that can be read")
    results = without_unseen_latencies(_results(figures, latencies, details.get("number of requests")))
    params = _params({name: details.get(label) for name, (label, _) in _SETTINGS.items()})
    return Parsed(results, at=section.at, params=params, source=repr([figures, latencies]))


def _results(figures: Mapping[str, Any], latencies: Mapping[str, Mapping[str, Any]], count: Any) -> Iterator[Result]:
    if count is not None:
        yield result("completed_requests", count, "requests")
    for key, (name, unit) in _FIGURES.items():
        if key in figures:
            yield result(name, figures[key], unit)
    for kind, (name, _) in _LATENCIES.items():
        for word, stat in _STATS.items():
            if word in latencies[kind]:
                yield result(name, latencies[kind][word], "ms", stat)


def _params(report: Mapping[str, Any]) -> Parameters:
    """Its concurrency is a measured mean, a little under the setting. So that it is the same from night to night, it
    is given as the nearest power of two."""
    params = dict(report)
    for name in ("input_length", "output_length"):
        length = number(report[name])
        params[name] = round(length) if length else None
    mean = number(report["about_concurrency"])
    params["about_concurrency"] = 2 ** max(round(math.log2(mean)), 0) if mean else None
    return settings(**params)


def _detect(document: Document) -> bool:
    if document.is_json:
        return "request_throughput_req_s" in (document.head.get("performance") or ())
    return "= PERFORMANCE OVERVIEW" in document.text and bool(_HEADING.search(document.printed.text))


TRTLLM_BENCH = Reader(_read, _detect, is_appended_to=True)
