"""`trtllm-bench throughput` and `latency`: what they print, or their `--report_json`."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from gpulake.schemas.records.measurements import Result
from gpulake.schemas.templates import Parameters
from gpulake.tasks.results.document import Document, UnreadableError
from gpulake.tasks.results.parsed import Parsed, Reader, follow, number, result, settings, without_unseen_latencies
from gpulake.tasks.results.printed import Section, labelled_values

# Release 0.12 has statistics, and `latency` had a general overview until it took to the same report as `throughput`.
_HEADING = re.compile(r"^= (?:PERFORMANCE OVERVIEW|GENERAL OVERVIEW|STATISTICS)", re.MULTILINE)
_NEXT_REPORT = re.compile(r"(?im)^= (?:ENGINE DETAILS|\w+ BACKEND|REQUEST DETAILS|WORLD \+ RUNTIME)")
# Each figure's key in the JSON, with its common name and unit.
_FIGURES = {
    "request_throughput_req_s": ("requests_per_second", "req/s"),
    "system_output_throughput_tok_s": ("output_tokens_per_second", "tok/s"),
    "system_total_throughput_tok_s": ("total_tokens_per_second", "tok/s"),
    "total_latency_ms": ("time_seconds", "ms"),  # of the whole benchmark, and not of a request
    "total_latency_s": ("time_seconds", "s"),
}
_LABELS = {
    "request throughput (req/sec)": "request_throughput_req_s",
    "total output throughput (tokens/sec)": "system_output_throughput_tok_s",
    "token throughput (tokens/sec)": "system_output_throughput_tok_s",  # in its first releases
    "total token throughput (tokens/sec)": "system_total_throughput_tok_s",
    "total latency (ms)": "total_latency_ms",
    "total latency (seconds)": "total_latency_s",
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
    "average time-to-first-token (ms)": "ttft",
    "average inter-token latency (ms)": "tpot",  # It is a mean within each request.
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
_SETTING_LABELS = {label for label, _ in _SETTINGS.values()}


def _read(document: Document) -> list[Parsed]:
    if not document.is_json:
        return [_of_overview(section) for section in document.printed.sections(_HEADING)]
    report = document.report
    latencies = {kind: follow(report, *path) or {} for kind, (_, path) in _LATENCIES.items()}
    results = _results(report["performance"], latencies, follow(report, "request_info", "num_requests"))
    params = _params({name: follow(report, *path) for name, (_, path) in _SETTINGS.items()})
    return [Parsed(without_unseen_latencies(results), params=params)]


def _of_overview(section: Section) -> Parsed:
    """Up to release 0.17 the overview has the number of requests and their lengths. Later ones print them first."""
    own = _NEXT_REPORT.split(section.text, maxsplit=1)[0]
    details = dict(labelled_values(section.before)) | dict(labelled_values(own))
    figures: dict[str, str] = {}
    latencies: dict[str, dict[str, str]] = {kind: {} for kind in _LATENCIES}
    unread = []
    for label, text in labelled_values(own):
        if label in _LABELS:
            figures.setdefault(_LABELS[label], text)
        elif label in _MEANS:
            latencies[_MEANS[label]]["average"] = text
        elif match := re.fullmatch(r"\[(latency|ttft|tpot)\] (\w+)", label):
            latencies[match[1]][match[2]] = text
        elif "(" in label and label not in _SETTING_LABELS and number(text) is not None:
            unread.append(label)
    if not figures:
        raise UnreadableError("it has the overview's heading, but no line of throughput that can be read")
    source = repr([figures, latencies])
    params = _params({name: details.get(label) for name, (label, _) in _SETTINGS.items()})
    if "system_output_throughput_tok_s" not in figures and _is_of_output_alone(figures, params):
        figures["system_output_throughput_tok_s"] = figures.pop("system_total_throughput_tok_s")
    results = without_unseen_latencies(_results(figures, latencies, details.get("number of requests")))
    return Parsed(results, at=section.at, params=params, unread=list(dict.fromkeys(unread)), source=source)


def _is_of_output_alone(figures: Mapping[str, str], params: Parameters) -> bool:
    """Whether its "total token throughput" leaves the prompts out, as that of `latency` once did."""
    tokens, requests = (
        number(figures.get(key)) for key in ("system_total_throughput_tok_s", "request_throughput_req_s")
    )
    read, written = (number(params.get(name)) for name in ("input_length", "output_length"))
    return bool(tokens and requests and read and written and tokens / requests < written + read / 2)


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
    return ("Throughput (req/sec)" in document.text or "= PERFORMANCE OVERVIEW" in document.text) and bool(
        _HEADING.search(document.printed.text)
    )


TRTLLM_BENCH = Reader(_read, _detect, is_appended_to=True)
