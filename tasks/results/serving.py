"""`vllm bench serve`, and SGLang's `bench_serving`, which grew out of it: a flat JSON object a run."""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from gpulake.base.times import SECOND, Window
from gpulake.schemas.records.measurements import Result
from gpulake.tasks.results.document import Document, Parsed, Reader, distinct, error_ratio, result, spanning

_FIGURES = {
    "request_throughput": ("requests_per_second", "req/s"),
    "output_throughput": ("output_tokens_per_second", "tok/s"),
    "total_token_throughput": ("total_tokens_per_second", "tok/s"),
    "total_throughput": ("total_tokens_per_second", "tok/s"),
    "completed": ("completed_requests", "requests"),
    "total_input_tokens": ("input_tokens", "tokens"),
    "total_output_tokens": ("output_tokens", "tokens"),
}
_LATENCIES = {
    "ttft": "time_to_first_token_seconds",
    "tpot": "time_per_output_token_seconds",
    "itl": "inter_token_latency_seconds",
    "e2el": "request_latency_seconds",
    "e2e_latency": "request_latency_seconds",
}
_LATENCY = re.compile(rf"(mean|median|std|min|max|p[\d.]+)_({'|'.join(_LATENCIES)})_ms")
_STATS = {"median": "p50", "std": "stddev"}
_SETTINGS = (
    "model_id",
    "dataset_name",
    "request_rate",
    "max_concurrency",
    "random_input_len",
    "random_output_len",
)


def _read(document: Document) -> Parsed:
    records = [record for value in document.records for record in (value if isinstance(value, list) else [value])]
    varying = [key for key in _SETTINGS if len({str(record.get(key)) for record in records}) > 1]
    names = [" ".join(f"{key}={record[key]}" for key in varying if record.get(key) is not None) for record in records]
    results = [
        figure for record, case in zip(records, distinct(names), strict=True) for figure in _results(record, case)
    ]
    notes = []
    if not any(figure.metric == "error_ratio" for figure in results):
        notes.append("The result does not say whether requests failed. SGLang says so with --output-details.")
    return Parsed(results, spanning([_window(record, document) for record in records]), notes=notes)


def _results(record: Mapping[str, Any], case: str) -> Iterator[Result]:
    found = {
        (name, "value"): result(name, record[key], unit, case=case)
        for key, (name, unit) in _FIGURES.items()
        if key in record
    }
    completed = record["completed"]
    for key, value in record.items():
        match = _LATENCY.fullmatch(key)
        if match and completed:  # With nothing completed, every latency is written as 0.
            name, stat = _LATENCIES[match[2]], _STATS.get(match[1], match[1])
            found[name, stat] = result(name, value, "ms", stat, case)
    yield from found.values()
    if isinstance(record.get("failed"), int):
        yield error_ratio(record["failed"], record["failed"] + completed, case)
    elif total := len(record.get("errors") or []) or record.get("num_prompts"):
        yield error_ratio(max(total - completed, 0), total, case)
    elif not completed:
        yield error_ratio(0, 0, case)


def _window(record: Mapping[str, Any], document: Document) -> Window | None:
    """vLLM stamps the local time, to the second, once it has finished."""
    if not re.fullmatch(r"\d{8}-\d{6}", str(record.get("date"))):
        return None
    end = document.time(datetime.strptime(record["date"], "%Y%m%d-%H%M%S"))  # noqa: DTZ007
    return Window(end - round(record["duration"] * SECOND), end)


def _is_serving(document: Document) -> bool:
    return {"completed", "duration", "output_throughput"} <= document.head.keys()


def _is_sglang(document: Document) -> bool:
    return _is_serving(document) and "total_output_tokens_retokenized" in document.head


VLLM = Reader(_read, lambda document: _is_serving(document) and not _is_sglang(document))
SGLANG = Reader(_read, _is_sglang)
