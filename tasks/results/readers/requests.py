"""The record of each request, as the load generators that keep one write it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

from gpulake.base.times import SECOND, Window
from gpulake.schemas.tables import RequestRow
from gpulake.schemas.units import to_base
from gpulake.tasks.results.parsed import follow

_NS_IN_MS = 1_000_000


def aiperf_lines(path: Path) -> Iterator[Mapping[str, Any]]:
    """The file has a line a request, and can be far larger than a result file. Its last may have been cut short."""
    if path.exists():
        with path.open("rb") as file:
            yield from (json.loads(line) for line in file if line.rstrip().endswith(b"}"))


def of_aiperf(path: Path) -> Iterator[RequestRow]:
    for index, line in enumerate(aiperf_lines(path)):
        facts, metrics, error = line["metadata"], line.get("metrics") or {}, line.get("error")
        started = facts.get("request_start_ns") or facts.get("timestamp_ns")
        yield RequestRow(
            request_index=index,
            started_at=started // _NS_IN_MS if started else None,
            time_to_first_token_seconds=_seconds(metrics.get("time_to_first_token") or metrics.get("ttft")),
            latency_seconds=_seconds(metrics.get("request_latency")),
            input_tokens=_count(follow(metrics, "input_sequence_length", "value")),
            output_tokens=_count(follow(metrics, "output_sequence_length", "value")),
            error=str(follow(error, "message") or error) if error else None,
            is_warmup=(facts.get("benchmark_phase") or facts.get("credit_phase")) == "warmup",
        )


def of_guidellm(benchmark: Mapping[str, Any]) -> Iterator[RequestRow]:
    """It may have kept only a sample of them. Those that were still in flight at the end have no outcome."""
    outcomes = [
        (request, outcome)
        for outcome in ("successful", "errored")
        for request in follow(benchmark, "requests", outcome) or ()
    ]
    for index, (request, outcome) in enumerate(outcomes):
        started = request.get("request_start_time") or request.get("start_time")
        started = started or follow(request, "info", "timings", "request_start")
        first_token = request.get("time_to_first_token_ms")
        error = follow(request, "info", "error") or follow(request, "error", "message") or "It failed."
        yield RequestRow(
            request_index=index,
            started_at=round(started * SECOND) if started else None,
            time_to_first_token_seconds=first_token / SECOND if first_token else None,
            latency_seconds=_positive(request.get("request_latency")),
            input_tokens=_count(request.get("prompt_tokens")),
            output_tokens=_count(request.get("output_tokens")),
            error=str(error) if outcome == "errored" else None,
        )


def of_serving(record: Mapping[str, Any], window: Window | None) -> Iterator[RequestRow]:
    """With vLLM's `--save-detailed` or SGLang's `--output-details`, a record has a list for each of these. vLLM's start
    times are on a clock of its own, and the first of them is the start of the measured phase."""
    if not record.get("ttfts"):
        return
    names = ("ttfts", "itls", "input_lens", "output_lens", "errors", "start_times")
    starts: Sequence[float] = [at for at in record.get("start_times") or () if at]
    origin = window.start - min(starts) * SECOND if window and starts else None
    for index, row in enumerate(zip_longest(*(record.get(name) or () for name in names))):
        first_token, gaps, read, written, error, start = row
        yield RequestRow(
            request_index=index,
            started_at=round(origin + start * SECOND) if origin is not None and start else None,
            time_to_first_token_seconds=_positive(first_token),
            latency_seconds=_positive(first_token + sum(gaps or ())) if first_token and not error else None,
            input_tokens=_count(read),
            output_tokens=_count(written),
            error=str(error) if error else None,
        )


def _seconds(metric: Mapping[str, Any] | None) -> float | None:
    return _positive(metric["value"] * to_base(metric["unit"])[1]) if metric else None


def _positive(seconds: Any) -> float | None:
    return float(seconds) if seconds else None


def _count(tokens: Any) -> int | None:
    return None if tokens is None else int(tokens)
