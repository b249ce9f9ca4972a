"""nccl-tests: its table, or the JSON of `-J`. That JSON holds the whole environment, and none of it is read."""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from gpulake.schemas.records.measurements import Result
from gpulake.tasks.results.document import (
    Document,
    Parsed,
    Reader,
    UnreadableError,
    distinct,
    error_ratio,
    result,
)

_PLACES = ("out_of_place", "in_place")
_HEADER = re.compile(r"^.*#\s+(size\s+count\s+type\s.*busbw.*)$", re.MULTILINE)
_ROW = re.compile(r"^(?:\S*[:>\]])?[ \t]*(\d+[ \t]+\d+[ \t]+[a-z]\w*[ \t].*)$", re.MULTILINE)  # mpirun may add a prefix
_COLUMNS = {"time": "time", "cputime": "cpu_time", "algbw": "alg_bw", "busbw": "bus_bw", "#wrong": "nwrong"}
_FIGURES = {
    "time": ("time_seconds", "us"),
    "cpu_time": ("cpu_time_seconds", "us"),
    "alg_bw": ("algorithm_bandwidth_bytes_per_second", "GB/s"),
    "bus_bw": ("bus_bandwidth_bytes_per_second", "GB/s"),
}


def _read(document: Document) -> Parsed:
    report = document.records[0] if document.text.lstrip().startswith("{") else _from_table(document.text)
    # Sizes below one element are rounded down to nothing.
    rows = [
        (f"{row['size']}B {row['type']} {row.get('redop', '')}".strip(), row)
        for row in report["results"]
        if int(row["size"])
    ]
    cases = distinct([name for name, _ in rows])
    results = [found for case, (_, row) in zip(cases, rows, strict=True) for found in _results(case, row)]
    if average := report.get("average_bus_bandwidth"):
        results.append(result("bus_bandwidth_bytes_per_second", average.get("bandwidth"), "GB/s", "mean"))
    checks = [row[place].get("nwrong") for _, row in rows for place in _PLACES if place in row]
    if wrong := [float(count) > 0 for count in checks if count not in (None, "N/A")]:
        results.append(error_ratio(sum(wrong), len(wrong)))
    started = report.get("start_time")
    return Parsed(results, at=document.time(datetime.fromisoformat(started)) if started else None)


def _results(case: str, row: Mapping[str, Any]) -> Iterator[Result]:
    for place in _PLACES:
        for key, (name, unit) in _FIGURES.items():
            if key in row.get(place, ()):
                yield result(name, row[place][key], unit, case=f"{case} {place.replace('_', '-')}")


def _from_table(text: str) -> dict[str, Any]:
    """The table in the shape of the JSON. Its columns differ by version and by collective."""
    header = _HEADER.search(text)
    if not header:
        raise UnreadableError("it has no nccl-tests table")
    average = re.search(r"Avg bus bandwidth\s*:\s*(\S+)", text)
    if not average:
        raise UnreadableError("its table breaks off before the closing lines")
    names = [name for name in header[1].split() if name != "timestamp"]
    timings = [index for index, name in enumerate(names) if name in ("time", "cputime")]
    rows = []
    for words in (match[1].split() for match in _ROW.finditer(text, header.end())):
        if len(words) < len(names) or not re.fullmatch(r"[\d.e+-]+", words[timings[-1]]):
            raise UnreadableError(f"a log line has broken into the row for {words[0]} bytes; set NCCL_DEBUG_FILE")
        row: dict[str, Any] = dict(zip(names[: timings[0]], words, strict=False))
        for place, start in zip(_PLACES, timings, strict=False):
            pairs = zip(names[start : start + 4], words[start:], strict=False)
            row[place] = {_COLUMNS[name]: word for name, word in pairs if name in _COLUMNS}
        rows.append(row)
    return {"results": rows, "average_bus_bandwidth": {"bandwidth": average[1]}}


def _detect(document: Document) -> bool:
    return "out_of_place" in document.first_of("results") or (
        "busbw" in document.text and bool(_HEADER.search(document.text))
    )


NCCL = Reader(_read, _detect)
