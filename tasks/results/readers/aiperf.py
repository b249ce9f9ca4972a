"""AIPerf's `profile_export_aiperf.json`, and the same file of GenAI-Perf, which it succeeded."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from gpulake.base.times import Window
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
from gpulake.tasks.results.readers.requests import aiperf_lines, of_aiperf

SIDE_FILES = ("profile_export.jsonl", "phase_manifest.json")
"""They say when it measured, and are read along with the export."""

_FIGURES = {
    "request_throughput": "requests_per_second",
    "goodput": "good_requests_per_second",
    "request_goodput": "good_requests_per_second",
    "good_request_count": "good_requests",
    "input_token_throughput": "input_tokens_per_second",
    "output_token_throughput": "output_tokens_per_second",
    "total_token_throughput": "total_tokens_per_second",
    "total_isl": "input_tokens",
    "total_osl": "output_tokens",
}
_DISTRIBUTIONS = {
    "time_to_first_token": "time_to_first_token_seconds",
    "ttft": "time_to_first_token_seconds",
    # AIPerf's "inter token latency" is a mean within each request, which vLLM calls TPOT.
    "inter_token_latency": "time_per_output_token_seconds",
    "inter_chunk_latency": "inter_token_latency_seconds",
    "request_latency": "request_latency_seconds",
}
_STATS = {"avg": "mean", "std": "stddev"} | {name: name for name in ("min", "p50", "p90", "p95", "p99", "max")}
# Where each setting is in `input_config`: in AIPerf now, in early AIPerf, and in GenAI-Perf's last and first layouts.
_SETTINGS: dict[str, list[tuple[str | int, ...]]] = {
    "model": [
        ("models", "items", 0, "name"),
        ("endpoint", "model_names", 0),
        ("model_names", 0),
        ("formatted_model_name",),
    ],
    "concurrency": [
        ("phase", "concurrency"),
        ("loadgen", "concurrency"),
        ("perf_analyzer", "stimulus", "concurrency"),
        ("concurrency",),
    ],
    "request_rate": [
        ("phase", "rate"),
        ("loadgen", "request_rate"),
        ("perf_analyzer", "stimulus", "request_rate"),
        ("request_rate",),
    ],
    "input_length": [
        ("datasets", 0, "prompts", "isl", "mean"),
        ("input", "prompt", "input_tokens", "mean"),
        ("input", "synthetic_tokens", "mean"),
        ("synthetic_input_tokens_mean",),
    ],
    "output_length": [
        ("datasets", 0, "prompts", "osl", "mean"),
        ("input", "prompt", "output_tokens", "mean"),
        ("input", "output_tokens", "mean"),
        ("output_tokens_mean",),
    ],
}
_KNOWN = {*_FIGURES, *_DISTRIBUTIONS, "request_count", "error_request_count"}
_NS_IN_MS = 1_000_000


def _read(document: Document) -> list[Parsed]:
    export = document.report
    metrics = _metrics_of(export)
    results = without_unseen_latencies(_results(metrics))
    notes = []
    if _is_genai_perf(document):
        notes.append("GenAI-Perf does not say whether requests failed.")
    else:
        succeeded, failed = (follow(metrics, key, "avg") or 0 for key in ("request_count", "error_request_count"))
        failed = failed or sum(error["count"] for error in export.get("error_summary") or [])
        results.append(error_ratio(failed, succeeded + failed))
    shortfall = _shortfall(export)
    if shortfall:
        results = [replace(figure, flag=figure.flag or "incomplete") for figure in results]
    parsed = Parsed(
        results,
        _measured_phase(document),
        params=_params(export),
        warmed_up=bool(export.get("warmup_metrics")),
        notes=notes,
        shortfall=shortfall,
        unread=[key for key, entry in metrics.items() if follow(entry, "avg") is not None and key not in _KNOWN],
        tool_rows=list(of_aiperf(_requests_file(document))),
    )
    return [parsed]


def _metrics_of(export: Mapping[str, Any]) -> Mapping[str, Any]:
    """The first releases kept them one level down."""
    return export["records"] if isinstance(export.get("records"), dict) else export


def _results(metrics: Mapping[str, Any]) -> Iterator[Result]:
    measured = {key: entry for key, entry in metrics.items() if follow(entry, "avg") is not None}
    if "request_count" in measured:
        yield result("completed_requests", measured["request_count"]["avg"], "requests")
    for key, name in _FIGURES.items():
        if key in measured:
            yield result(name, measured[key]["avg"], measured[key]["unit"])
    for key, name in _DISTRIBUTIONS.items():
        if key in measured:
            yield from statistics(name, measured[key], _STATS, measured[key]["unit"])


def _shortfall(export: Mapping[str, Any]) -> str | None:
    if export.get("was_cancelled"):
        return "AIPerf says that it was cancelled, so its figures cover only part of the plan."
    if export.get("is_complete") is False:
        return f"AIPerf says that its result is not complete. {export.get('incomplete_reason') or ''}".strip()
    return None


def _params(export: Mapping[str, Any]) -> Parameters:
    config = export.get("input_config") or {}
    measured_phases = [phase for phase in config.get("phases") or [] if not phase.get("exclude_from_results")]
    config = config | {"phase": follow(measured_phases, -1)}
    params = {}
    for name, paths in _SETTINGS.items():
        value = next(filter(None, (follow(config, *path) for path in paths)), None)
        params[name] = None if value == -1 else value  # GenAI-Perf's word for no set length
    # A sweep can vary any setting.
    for path, value in (follow(export, "run_info", "variation_values") or {}).items():
        if not path.endswith((".concurrency", ".rate", ".isl.mean", ".osl.mean")):
            params[path.replace(".", "_")] = value
    return settings(**params)


def _measured_phase(document: Document) -> Window | None:
    export, path = document.report, document.path
    window = _from_manifest(path.with_name("phase_manifest.json")) or _from_requests(_requests_file(document))
    window = window or _from_timestamps(_metrics_of(export))
    if window or not (export.get("start_time") and export.get("end_time")):
        return window
    # These are local times without an offset, so they are the last resort.
    start, end = (datetime.fromisoformat(export[key]) for key in ("start_time", "end_time"))
    return Window(document.time(start), document.time(end))


def _from_manifest(path: Path) -> Window | None:
    phases = Document(path).head.get("phases", []) if path.exists() else []
    return _window([(phase["start_ns"], phase["end_ns"]) for phase in phases if phase["phase_kind"] == "profiling"])


def _requests_file(document: Document) -> Path:
    return document.path.with_name(document.path.name.replace("_aiperf.json", "") + ".jsonl")


def _from_requests(path: Path) -> Window | None:
    requests = (line["metadata"] for line in aiperf_lines(path))
    measured = (request for request in requests if request.get("benchmark_phase") == "profiling")
    return _window([(request["request_start_ns"], request["request_end_ns"]) for request in measured])


def _from_timestamps(metrics: Mapping[str, Any]) -> Window | None:
    first, last = (follow(metrics, key, "avg") for key in ("min_request_timestamp", "max_response_timestamp"))
    return _window([(int(first), int(last))]) if first and last else None


def _window(spans: list[tuple[int, int]]) -> Window | None:
    if not spans:
        return None
    return Window(min(start for start, _ in spans) // _NS_IN_MS, -(-max(end for _, end in spans) // _NS_IN_MS))


def _is_export(document: Document) -> bool:
    # The tools also write large files of inputs and telemetry, a file for each phase, and aggregates over repeats.
    words = ('"aiperf_version"', '"request_throughput"', '"request_count"', '"error_summary"')
    if not any(word in document.opening for word in words) or document.path.parent.parent.name == "phases":
        return False
    metrics = _metrics_of(document.head)
    has_figures = any(follow(metrics, key, "avg") is not None for key in ("request_count", "request_throughput"))
    return has_figures or "error_summary" in document.head


def _is_genai_perf(document: Document) -> bool:
    export = document.head
    if "aiperf_version" in export or "error_summary" in export:
        return False
    has_its_settings = bool({"subcommand", "perf_analyzer"} & set(export.get("input_config") or ()))
    return has_its_settings or "genai_perf" in document.path.name or "request_count" not in _metrics_of(export)


AIPERF = Reader(_read, lambda document: _is_export(document) and not _is_genai_perf(document))
GENAI_PERF = Reader(_read, lambda document: _is_export(document) and _is_genai_perf(document))
