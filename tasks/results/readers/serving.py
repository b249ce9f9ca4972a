"""`vllm bench serve`, and SGLang's `bench_serving`, which grew out of it: a flat JSON object, or a table, a run."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from gpulake.base.times import SECOND, Window
from gpulake.schemas.records.measurements import Result
from gpulake.schemas.templates import Parameters
from gpulake.tasks.results.document import Document, Record
from gpulake.tasks.results.parsed import (
    Parsed,
    Reader,
    error_ratio,
    follow,
    numbers_in,
    result,
    settings,
    without_unseen_latencies,
)
from gpulake.tasks.results.printed import Section
from gpulake.tasks.results.readers import serving_table
from gpulake.tasks.results.readers.requests import of_serving

_FIGURES = {
    "request_throughput": ("requests_per_second", "req/s"),
    "request_goodput": ("good_requests_per_second", "req/s"),
    "request_goodput:": ("good_requests_per_second", "req/s"),  # as vLLM first spelt it
    "input_throughput": ("input_tokens_per_second", "tok/s"),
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
_SETTINGS = (
    *("duration", "failed", "num_prompts", "request_rate", "max_concurrency", "burstiness", "best_of"),
    *("random_input_len", "random_output_len", "random_range_ratio", "sharegpt_output_len"),
)
"""With the other numbers that are no figure of their own."""
_STATS = {"median": "p50", "std": "stddev"}


def read_serving(document: Document) -> list[Parsed]:
    if not document.is_json and serving_table.HEADING.search(document.text):
        return [_of_table(section) for section in document.printed.sections(serving_table.HEADING)]
    return [_of_record(record, document) for record in document.objects]


def _of_record(record: Record, document: Document) -> Parsed:
    window = _window(record.value, document)
    requests = list(of_serving(record.value, window))
    return replace(_undated(record.value), window=window, tool_rows=requests, source=record.text, source_end=record.end)


def _of_table(section: Section) -> Parsed:
    parsed = replace(_undated(serving_table.as_record(section)), at=section.at, source=serving_table.table_of(section))
    if not serving_table.is_whole(section):
        return replace(parsed, shortfall="The table breaks off before its closing line, so figures may be missing.")
    return parsed


def _undated(record: Mapping[str, Any]) -> Parsed:
    results = without_unseen_latencies(_results(record))
    notes = []
    if not any(figure.metric == "error_ratio" for figure in results):
        notes.append("The result does not say whether requests failed. SGLang says so with --output-details.")
    unread = [key for key in numbers_in(record, but=(*_FIGURES, *_SETTINGS)) if not _LATENCY.fullmatch(key)]
    return Parsed(results, params=_params(record), notes=notes, unread=unread)


def _params(record: Mapping[str, Any]) -> Parameters:
    dataset = record.get("dataset_name")
    has_lengths = dataset is None or str(dataset).startswith("random")  # Otherwise they are unused defaults.
    stated = settings(
        model=record.get("model_id") or follow(record, "server_info", "model_path"),
        dataset=dataset,
        concurrency=record.get("max_concurrency"),
        request_rate=record.get("request_rate"),
        burstiness=None if record.get("burstiness") in (1, "1.0") else record.get("burstiness"),
        input_length=record.get("random_input_len") if has_lengths else None,
        output_length=record.get("random_output_len") if has_lengths else None,
    )
    return {**_fixed_lengths(record), **stated} if dataset is None else stated


def _fixed_lengths(record: Mapping[str, Any]) -> Parameters:
    """vLLM saves no lengths. They show in the totals where they were the same for every request. A model can end
    its answers where it likes, so only a round length of output is taken to have been set."""
    count, read, written = (record.get(key) for key in ("completed", "total_input_tokens", "total_output_tokens"))
    if not count or not isinstance(read, int | float) or read % count:
        return {}
    length = written / count if isinstance(written, int | float) else 0
    is_round = length > 0 and (length % 128 == 0 or length % 500 == 0)
    return settings(input_length=read / count, output_length=length if is_round else None)


def _results(record: Mapping[str, Any]) -> Iterator[Result]:
    values = {
        (name, "value"): result(name, record[key], unit)
        for key, (name, unit) in _FIGURES.items()
        if record.get(key) is not None
    }
    completed = record["completed"]
    for key, value in record.items():
        match = _LATENCY.fullmatch(key)
        if match and completed:
            name, stat = _LATENCIES[match[2]], _STATS.get(match[1], match[1])
            values[name, stat] = result(name, value, "ms", stat)
    yield from values.values()
    if isinstance(record.get("failed"), int | float):
        yield error_ratio(record["failed"], record["failed"] + completed)
    elif total := len(record.get("errors") or []) or record.get("num_prompts"):
        yield error_ratio(max(total - completed, 0), total)
    elif not completed:
        yield error_ratio(0, 0)


def _window(record: Mapping[str, Any], document: Document) -> Window | None:
    """vLLM stamps the local time, to the second, once it has finished."""
    if not re.fullmatch(r"\d{8}-\d{6}", str(record.get("date"))):
        return None
    end = document.time(datetime.strptime(record["date"], "%Y%m%d-%H%M%S"))  # noqa: DTZ007
    return Window(end - round(record["duration"] * SECOND), end)


def is_serving(document: Document) -> bool:
    if not document.is_json:
        return bool(serving_table.HEADING.search(document.text))
    keys = document.head.keys()
    return {"completed", "duration"} <= keys and bool({"output_throughput", "request_throughput"} & keys)


def is_sglang(document: Document) -> bool:
    if document.is_json:
        return is_serving(document) and "total_output_tokens_retokenized" in document.head
    return is_serving(document) and "(retokenized)" in document.text


SGLANG = Reader(read_serving, is_sglang, is_appended_to=True)
