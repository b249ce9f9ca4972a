"""nccl-tests: its table, or the JSON of `-J`. That JSON holds the whole environment, and none of it is read."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from statistics import fmean
from typing import Any

from gpulake.base.groups import grouped
from gpulake.schemas.records.measurements import Result
from gpulake.schemas.templates import Parameters
from gpulake.tasks.results.document import Document, UnreadableError
from gpulake.tasks.results.parsed import Parsed, Reader, distinct, error_ratio, follow, number, result, settings
from gpulake.tasks.results.printed import Section

_FIGURES = {
    "time": ("time_seconds", "us"),
    "cpu_time": ("cpu_time_seconds", "us"),
    "alg_bw": ("algorithm_bandwidth_bytes_per_second", "GB/s"),
    "bus_bw": ("bus_bandwidth_bytes_per_second", "GB/s"),
}
Report = Mapping[str, Any]

PLACES = ("out_of_place", "in_place")
HEADER = re.compile(r"#[ \t]+(size[ \t]+count[ \t]+type[ \t].*busbw.*)")

# Whatever stands before a row is passed over, so that a launcher which gpulake does not know loses none.
_ROW = re.compile(
    r"(?<![\w.])(\d+[ \t]+\d+[ \t]+(?:u?int|char|half|b?float|double|fp?8|bf16)\w*(?:[ \t].*)?)$", re.MULTILINE
)
_COLUMNS = {"time": "time", "cputime": "cpu_time", "algbw": "alg_bw", "busbw": "bus_bw", "#wrong": "nwrong"}
_NUMBER = re.compile(r"[\d.e+-]+|N/A")


def _read(document: Document) -> list[Parsed]:
    if document.is_json:
        report = document.report
        started = report.get("start_time")
        at = document.time(datetime.fromisoformat(started)) if started else None
        ranks = len(follow(report, "config", "devices") or ()) or None
        return [replace(_of_reports([report]), at=at, params=settings(ranks=ranks))]
    tables = list(document.printed.sections(HEADER))
    if not tables:
        raise UnreadableError("it has no nccl-tests table")
    by_setting = grouped(tables, lambda table: tuple(_params(table.before).items()))
    return [_of_tables(own, is_alone=len(by_setting) == 1) for own in by_setting.values()]


def _of_tables(tables: Sequence[Section], is_alone: bool) -> Parsed:
    """Those of one setting."""
    reports = [as_report(table) for table in tables]
    return replace(
        _of_reports(reports),
        at=tables[0].at,
        params=_params(tables[0].before),
        shortfall=next(filter(None, map(_missing_rows, reports)), None),
        source=None if is_alone else repr([_params(tables[0].before), reports]),
    )


def _params(before: str) -> Parameters:
    """A test lists its ranks above its table."""
    ranks = set(re.findall(r"#\s+Rank\s+(\d+) ", before))
    collectives = re.findall(r"Collective test starting: (\w+)_perf", before)
    return settings(collective=follow(collectives, -1), ranks=len(ranks) or None)


def _of_reports(reports: Sequence[Report]) -> Parsed:
    """The cases of a log's further tables are numbered."""
    # Sizes below one element are rounded down to nothing.
    rows = [row for report in reports for row in report["results"] if int(row["size"])]
    cases = distinct([f"{row['size']}B {row['type']} {row.get('redop', '')}".strip() for row in rows])
    results = [figure for case, row in zip(cases, rows, strict=True) for figure in _results(case, row)]
    for report, case in zip(reports, distinct([""] * len(reports)), strict=True):
        if average := report.get("average_bus_bandwidth"):
            results.append(result("bus_bandwidth_bytes_per_second", average.get("bandwidth"), "GB/s", "mean", case))

    checks = [row[place].get("nwrong") for row in rows for place in PLACES if place in row]
    wrong_counts = [float(count) for count in checks if count not in (None, "N/A")]
    if wrong_counts:
        results.append(error_ratio(sum(count > 0 for count in wrong_counts), len(wrong_counts)))
    has_errors = any(wrong_counts) or any(follow(report, "out_of_bounds", "count") for report in reports)
    return Parsed(results, failure="nccl-tests found wrong values in the data that it sent." if has_errors else None)


def _results(case: str, row: Mapping[str, Any]) -> Iterator[Result]:
    for place in PLACES:
        for key, (name, unit) in _FIGURES.items():
            if row.get(place, {}).get(key, "N/A") != "N/A":
                yield result(name, row[place][key], unit, case=f"{case} {place.replace('_', '-')}")


def _missing_rows(report: Report) -> str | None:
    """The table's last line is the mean of its rows, so it shows whether they are all there."""
    printed = (number(follow(row, place, "bus_bw")) for row in report["results"] for place in PLACES)
    bandwidths = [bandwidth for bandwidth in printed if bandwidth is not None]
    stated = number(report["average_bus_bandwidth"]["bandwidth"])
    if not bandwidths or stated is None or abs(fmean(bandwidths) - stated) <= 0.02 * stated + 0.01:
        return None
    return f"Its rows average {fmean(bandwidths):.4g} GB/s and its last line says {stated:.4g}, so rows are missing."


def _detect(document: Document) -> bool:
    if document.is_json:
        return "out_of_place" in document.first_of("results")
    return "busbw" in document.text and bool(HEADER.search(document.printed.text))


NCCL = Reader(_read, _detect, files_are_cases=True)


def as_report(section: Section) -> dict[str, Any]:
    average = re.search(r"Avg bus bandwidth\s*:\s*(\S+)", section.text)
    if not average:
        raise UnreadableError("its table breaks off before the closing lines")
    header, _, body = section.text[: average.start()].partition("\n")
    names = [name for name in header.split()[1:] if name != "timestamp"]
    rows = [_row(names, match[1].split()) for match in _ROW.finditer(body)]
    if not rows:
        raise UnreadableError("it has the table's head, but no row that can be read")
    out_of_bounds = re.search(r"Out of bounds values\s*:\s*(\d+)", section.text)
    return {
        "results": rows,
        "average_bus_bandwidth": {"bandwidth": average[1]},
        "out_of_bounds": {"count": int(out_of_bounds[1]) if out_of_bounds else 0},
    }


def _row(names: list[str], words: list[str]) -> dict[str, Any]:
    if "redop" in names and len(words) > 3 and _NUMBER.fullmatch(words[3]):
        words.insert(names.index("redop"), "")  # Older releases leave it blank for a collective that reduces nothing.
    timings = [index for index, name in enumerate(names) if name in ("time", "cputime")]
    if len(words) < len(names) or not all(_NUMBER.fullmatch(words[index]) for index in timings):
        raise UnreadableError(f"a log line has broken into the row for {words[0]} bytes; set NCCL_DEBUG_FILE")
    row: dict[str, Any] = dict(zip(names[: timings[0]], words, strict=False))
    for place, start in zip(PLACES, timings, strict=False):
        pairs = zip(names[start : start + 4], words[start:], strict=False)
        row[place] = {_COLUMNS[name]: word for name, word in pairs if name in _COLUMNS}
    return row
