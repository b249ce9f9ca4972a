"""nvbandwidth: its matrices, or the JSON of `--json`. Each cell of a test's matrix is a case, and so is their sum."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gpulake.schemas.records.measurements import Result
from gpulake.tasks.results.document import Document, UnreadableError
from gpulake.tasks.results.parsed import Parsed, Reader, distinct, result

_RUNNING = re.compile(r"^Running (\w+)\.", re.MULTILINE)
_MATRIX = re.compile(
    r"^.*\((GB/s|ns)\).*\n((?:[ \t]*\d+)+)[ \t]*\n((?:[ \t]*\d+(?:[ \t]+(?:[\d.]+|N/A))+[ \t]*\n)+)", re.MULTILINE
)
_ERROR = re.compile(r"^.*(?:CUDA_ERROR_|ASSERT in expression|ERROR:).*", re.MULTILINE)


@dataclass(frozen=True)
class _Matrix:
    test: str
    unit: str
    cells: Mapping[tuple[str, str], str]
    """By row and column."""


def _read(document: Document) -> list[Parsed]:
    parsed = _of_json(document.report["nvbandwidth"]) if document.is_json else _of_text(document)
    return [parsed]


def _of_json(report: Mapping[str, Any]) -> Parsed:
    tests = report.get("testcases") or []
    matrices = []
    for test in tests:
        if rows := test.get("bandwidth_matrix"):
            cells = {(str(row), str(column)): cell for row, line in enumerate(rows) for column, cell in enumerate(line)}
            matrices.append(_Matrix(test["name"], "ns" if "(ns)" in test["bandwidth_description"] else "GB/s", cells))
    error = next((part["error"] for part in (report, *tests) if part.get("error")), None)
    return Parsed(list(_results(matrices)), failure=f"nvbandwidth says: {error}" if error else None)


def _of_text(document: Document) -> Parsed:
    matrices, unfinished = [], []
    for section in document.printed.sections(_RUNNING):
        test = section.text.split(maxsplit=2)[1].rstrip(".")
        sums = re.findall(r"^SUM (\w+) ", section.text, re.MULTILINE)
        own = list(_MATRIX.finditer(section.text))
        # A test with several matrices names each in the line of its sum.
        matrices += [_Matrix(name, match[1], _cells(match)) for name, match in zip(sums, own, strict=False)]
        if len(sums) != len(own) or not (own or "Waived" in section.text):
            unfinished.append(test)
    error = _ERROR.search(document.printed.text)
    if not matrices and not error:
        raise UnreadableError("it has no whole matrix")
    return Parsed(
        list(_results(matrices)),
        at=document.printed.time_at(0),
        failure=f"nvbandwidth says: {error[0].strip()}" if error else None,
        shortfall=f"No whole matrix could be read for {', '.join(unfinished)}." if unfinished else None,
    )


def _cells(matrix: re.Match[str]) -> dict[tuple[str, str], str]:
    cells: dict[tuple[str, str], str] = {}
    for line in matrix[3].strip().split("\n"):
        row, *values = line.split()
        cells |= {(row, column): value for column, value in zip(matrix[2].split(), values, strict=True)}
    return cells


def _results(matrices: Sequence[_Matrix]) -> Iterator[Result]:
    for matrix, test in zip(matrices, distinct([matrix.test for matrix in matrices]), strict=True):
        measured = {place: float(cell) for place, cell in matrix.cells.items() if cell != "N/A"}
        metric = "latency_seconds" if matrix.unit == "ns" else "bandwidth_bytes_per_second"
        for (row, column), value in measured.items():
            yield result(metric, value, matrix.unit, case=f"{test} row {row} column {column}")
        if measured and matrix.unit != "ns":  # Latencies do not add up.
            yield result(metric, sum(measured.values()), matrix.unit, case=f"{test} sum")


def _detect(document: Document) -> bool:
    if document.is_json:
        return "nvbandwidth" in document.head
    return "nvbandwidth Version" in document.text or bool(re.search(r"SUM \w+_memcpy_\w+ \d", document.text))


NVBANDWIDTH = Reader(_read, _detect, files_are_cases=True)
