"""AIPerf's `profile_export_aiperf.json`, with the files beside it that say when it measured."""

import json
from datetime import datetime
from pathlib import Path

from gpulake.base.times import Window
from gpulake.tasks.results.document import Document, Parsed, Reader, error_ratio, result, statistics

_FIGURES = {
    "request_throughput": "requests_per_second",
    "output_token_throughput": "output_tokens_per_second",
    "total_token_throughput": "total_tokens_per_second",
    "request_count": "completed_requests",
    "total_isl": "input_tokens",
    "total_osl": "output_tokens",
}
_DISTRIBUTIONS = {
    "time_to_first_token": "time_to_first_token_seconds",
    # AIPerf's "inter token latency" is a mean within each request, which vLLM calls TPOT.
    "inter_token_latency": "time_per_output_token_seconds",
    "inter_chunk_latency": "inter_token_latency_seconds",
    "request_latency": "request_latency_seconds",
}
_STATS = {"avg": "mean", "std": "stddev"} | {name: name for name in ("min", "p50", "p90", "p95", "p99", "max")}
_NS_IN_MS = 1_000_000


def _read(document: Document) -> Parsed:
    export = document.records[0]
    results = [
        result(name, export[key]["avg"], export[key]["unit"]) for key, name in _FIGURES.items() if export.get(key)
    ]
    for key, name in _DISTRIBUTIONS.items():
        if export.get(key):
            results += statistics(name, export[key], _STATS, export[key]["unit"])
    succeeded, failed = ((export.get(key) or {}).get("avg", 0) for key in ("request_count", "error_request_count"))
    failed = failed or sum(error["count"] for error in export.get("error_summary") or [])
    notes = []
    if export.get("was_cancelled"):
        notes.append("AIPerf says that it was cancelled, so its figures cover only part of the plan.")
    return Parsed(
        [*results, error_ratio(failed, succeeded + failed)],
        _measured_phase(document),
        warmed_up=bool(export.get("warmup_metrics")),
        notes=notes,
    )


def _measured_phase(document: Document) -> Window | None:
    export, path = document.records[0], document.path
    requests_file = path.with_name(path.name.replace("_aiperf.json", "") + ".jsonl")
    window = _from_manifest(path.with_name("phase_manifest.json")) or _from_requests(requests_file)
    if window or not (export.get("start_time") and export.get("end_time")):
        return window
    # These are local times without an offset, so they are the last resort.
    start, end = (datetime.fromisoformat(export[key]) for key in ("start_time", "end_time"))
    return Window(document.time(start), document.time(end))


def _from_manifest(path: Path) -> Window | None:
    phases = Document(path).head.get("phases", []) if path.exists() else []
    return _window([(phase["start_ns"], phase["end_ns"]) for phase in phases if phase["phase_kind"] == "profiling"])


def _from_requests(path: Path) -> Window | None:
    if not path.exists():
        return None
    with path.open("rb") as file:  # It has a line a request, and can be far larger than a result file.
        requests = (json.loads(line)["metadata"] for line in file if line.rstrip().endswith(b"}"))
        return _window(
            [
                (request["request_start_ns"], request["request_end_ns"])
                for request in requests
                if request["benchmark_phase"] == "profiling"
            ]
        )


def _window(spans: list[tuple[int, int]]) -> Window | None:
    if not spans:
        return None
    return Window(min(start for start, _ in spans) // _NS_IN_MS, -(-max(end for _, end in spans) // _NS_IN_MS))


def _detect(document: Document) -> bool:
    # It also writes large files of inputs and telemetry, a file for each phase, and aggregates over repeats.
    is_export = '"aiperf_version"' in document.opening and document.path.parent.parent.name != "phases"
    return is_export and bool({"request_count", "error_summary"} & document.head.keys())


AIPERF = Reader(_read, _detect)
