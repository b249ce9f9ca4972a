"""`vllm bench`: `serve`, and the offline `throughput` and `latency`."""

import re
from collections.abc import Mapping
from typing import Any

from gpulake.schemas.records.measurements import Result
from gpulake.tasks.results.document import Document
from gpulake.tasks.results.parsed import Parsed, Reader, result, settings
from gpulake.tasks.results.printed import Section
from gpulake.tasks.results.readers.serving import is_serving, is_sglang, read_serving
from gpulake.tasks.results.readers.serving_table import printed_arguments

_THROUGHPUT = {
    "requests_per_second": ("requests_per_second", "req/s"),
    "tokens_per_second": ("total_tokens_per_second", "tok/s"),
    "num_requests": ("completed_requests", "requests"),
    "total_num_tokens": ("total_tokens", "tokens"),
    "elapsed_time": ("time_seconds", "s"),
}
_PRINTED_THROUGHPUT = r"Throughput: (\S+) requests/s, (\S+) (?:total )?tokens/s(?:, (\S+) output tokens/s)?"
_PRINTED_LATENCY = r"Avg latency: (\S+) seconds"
_PRINTED = re.compile(rf"^(?:{_PRINTED_THROUGHPUT}|{_PRINTED_LATENCY})", re.MULTILINE)


def _read(document: Document) -> list[Parsed]:
    if _is_saved_offline(document):
        return [Parsed(_of_record(record.value), source=record.text) for record in document.objects]
    if not is_serving(document) and _is_printed_offline(document):
        return [_of_lines(section) for section in document.printed.sections(_PRINTED)]
    return read_serving(document)


def _of_record(record: Mapping[str, Any]) -> list[Result]:
    if "avg_latency" in record:
        return _latency(record["avg_latency"], record.get("percentiles") or {})
    return [result(name, record[key], unit) for key, (name, unit) in _THROUGHPUT.items() if key in record]


def _of_lines(section: Section) -> Parsed:
    match = _PRINTED.match(section.text)
    assert match
    requests, total, output, mean_latency = match.groups()
    said = printed_arguments(section.before)
    params = settings(
        model=said.get("model"),
        input_length=said.get("input_len"),
        output_length=said.get("output_len"),
        batch_size=said.get("batch_size"),
    )
    if mean_latency:
        percentiles = dict(re.findall(r"^(\d+)% percentile latency: (\S+) seconds", section.text, re.MULTILINE))
        return Parsed(_latency(mean_latency, percentiles), at=section.at, params=params, source=match[0])
    results = [result("requests_per_second", requests, "req/s"), result("total_tokens_per_second", total, "tok/s")]
    if output:
        results.append(result("output_tokens_per_second", output, "tok/s"))
    return Parsed(results, at=section.at, params=params, source=match[0])


def _latency(mean: Any, percentiles: Mapping[str, Any]) -> list[Result]:
    """Of a batch, whose requests all end together."""
    stats = {"mean": mean} | {f"p{rank}": value for rank, value in percentiles.items()}
    return [result("request_latency_seconds", value, "s", stat) for stat, value in stats.items()]


def _is_saved_offline(document: Document) -> bool:
    keys = document.head.keys()
    return {"avg_latency", "latencies"} <= keys or {"elapsed_time", "num_requests", "tokens_per_second"} <= keys


def _is_printed_offline(document: Document) -> bool:
    has_its_words = not document.is_json and ("requests/s, " in document.text or "Avg latency: " in document.text)
    return has_its_words and bool(_PRINTED.search(document.printed.text))


def _detect(document: Document) -> bool:
    if is_serving(document):
        return not is_sglang(document)
    return _is_saved_offline(document) or _is_printed_offline(document)


VLLM = Reader(_read, _detect, is_appended_to=True)
