"""The tools that time a piece of code: hyperfine, pytest-benchmark and Google Benchmark."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from statistics import fmean, median, stdev
from typing import Any

from gpulake.base.times import from_datetime
from gpulake.schemas.records.measurements import Result
from gpulake.tasks.results.document import Document
from gpulake.tasks.results.parsed import (
    Parsed,
    Reader,
    distinct,
    error_ratio,
    numbers_in,
    own_figures,
    result,
    statistics,
)

_STATS = {"mean": "mean", "median": "p50", "min": "min", "max": "max", "stddev": "stddev"}
_GOOGLE_FIGURES: dict[str, tuple[str, str | None]] = {
    "real_time": ("time_seconds", None),
    "cpu_time": ("cpu_time_seconds", None),
    "bytes_per_second": ("bytes_per_second", "B/s"),
    "items_per_second": ("items_per_second", "items/s"),
}
_GOOGLE_FACTS = (
    *("family_index", "per_family_instance_index", "repetitions", "repetition_index", "threads", "iterations"),
    *("complexity_n", "cpu_coefficient", "real_coefficient", "rms"),
)
"""Any other number in a row is a counter of the user's, or of the memory manager's."""


def _read_hyperfine(document: Document) -> list[Parsed]:
    commands = document.report["results"]
    results: list[Result] = []
    for timing, case in zip(commands, distinct([timing["command"] for timing in commands]), strict=True):
        results += statistics("time_seconds", timing, _STATS, "s", case)
        if "user" in timing and "system" in timing:
            results.append(result("cpu_time_seconds", timing["user"] + timing["system"], "s", "mean", case))
        if memory := timing.get("memory_usage_byte"):
            results.append(result("memory_usage_bytes", max(memory), "B", "max", case))
        if codes := timing.get("exit_codes"):
            results.append(error_ratio(sum(code != 0 for code in codes), len(codes), case))
    return [Parsed(results)]


def _read_pytest(document: Document) -> list[Parsed]:
    report = document.report
    tests = report["benchmarks"]
    results: list[Result] = []
    for test, case in zip(tests, distinct([test["fullname"] for test in tests]), strict=True):
        results += statistics("time_seconds", test["stats"], _STATS, "s", case)
        results += own_figures(test.get("extra_info") or {}, case)
    at = from_datetime(datetime.fromisoformat(report["datetime"])) if "datetime" in report else None  # always UTC
    return [Parsed(results, at=at)]


def _read_google(document: Document) -> list[Parsed]:
    report = document.report
    by_case = defaultdict(list)
    for row in report["benchmarks"]:
        if not row.get("skipped") and row.get("aggregate_name") not in ("BigO", "RMS"):
            by_case[row.get("run_name") or row["name"]].append(row)
    results = [figure for case, rows in by_case.items() for figure in _google_case(case, rows)]
    started = report["context"].get("date")
    return [Parsed(results, at=document.time(datetime.fromisoformat(started.replace("/", "-"))) if started else None)]


def _google_case(case: str, rows: Sequence[Mapping[str, Any]]) -> Iterator[Result]:
    """Its aggregates stand among the repetitions, and are used only where those were left out."""
    repetitions = [row for row in rows if row.get("run_type") != "aggregate"]
    good = [row for row in repetitions if not row.get("error_occurred")]
    counters = {key: (key, "") for row in rows for key in numbers_in(row, but=(*_GOOGLE_FIGURES, *_GOOGLE_FACTS))}
    for key, (name, unit) in (_GOOGLE_FIGURES | counters).items():
        if values := [row[key] for row in good if key in row]:
            stats = {"mean": fmean(values)}
            if len(values) > 1:
                stats |= {
                    "median": median(values),
                    "min": min(values),
                    "max": max(values),
                    "stddev": stdev(values),
                }
        else:
            stats = {row["aggregate_name"]: row[key] for row in rows if key in row and not repetitions}
        yield from statistics(name, stats, _STATS, rows[0].get("time_unit", "ns") if unit is None else unit, case)
    yield error_ratio(len(repetitions) - len(good), len(repetitions) or 1, case)


HYPERFINE = Reader(
    _read_hyperfine, lambda document: {"command", "mean"} <= document.first_of("results").keys(), files_are_cases=True
)
PYTEST = Reader(
    _read_pytest, lambda document: {"machine_info", "benchmarks"} <= document.head.keys(), files_are_cases=True
)
GOOGLE = Reader(_read_google, lambda document: {"context", "benchmarks"} <= document.head.keys(), files_are_cases=True)
