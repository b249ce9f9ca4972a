"""Numbers and times as spreadsheets write them. What could mean two things is settled by the rest of its
column, or by the user, and is never guessed."""

import re
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta, tzinfo

import dateutil.parser
import dateutil.tz

from gpulake.base.times import DAY, SECOND, from_datetime

_GROUPING = re.compile(r"[\s'\u2019]")
_DIGITS = re.compile(r"[+-]?([\d.,]*\d[\d.,]*)(?:[eE][+-]?\d+)?", re.ASCII)
_SHORT_DATE = re.compile(r"(\d{1,2})([./-])(\d{1,2})\2(?:\d{4}|\d{2})(?!\d)")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)  # noqa: DTZ001

Cells = Mapping[int, str]
"""A column's texts, by line."""


class CellError(ValueError):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")


def decimal_mark(cells: Cells, delimiter: str, given: str | None) -> str:
    evidence: dict[str, int] = {}
    unclear: dict[str, int] = {}
    for line, text in cells.items():
        match = _DIGITS.fullmatch(_bare(text))
        marks = re.findall("[.,]", match[1]) if match else []
        if not match or not marks:
            continue
        if len(marks) == 1 and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", match[1]):
            unclear.setdefault(marks[0], line)
        else:
            is_grouping = marks.count(marks[-1]) > 1
            evidence.setdefault(_other(marks[-1]) if is_grouping else marks[-1], line)
    if given or len(evidence) == 1:
        return given or next(iter(evidence))
    if evidence:
        raise CellError(
            max(evidence.values()), "some numbers have a decimal point and others a decimal comma. Use one."
        )
    # Spreadsheets separate by semicolons where they write decimal commas.
    doubtful = [unclear[mark] for mark in (",." if delimiter == ";" else ",") if mark in unclear]
    if doubtful:
        line = doubtful[0]
        raise CellError(
            line,
            f'"{cells[line]}" may have a decimal mark or a thousands mark. Give --decimal . or --decimal ,',
        )
    return "."


def parse_number(text: str, mark: str) -> float | None:
    """None if it is no number with that decimal mark."""
    bare, group = _bare(text), re.escape(_other(mark))
    if re.fullmatch(r"[+-]?(inf|infinity|nan)", bare, re.IGNORECASE):
        return float(bare)
    whole = rf"(\d*|\d{{1,3}}({group}\d{{2,3}})*{group}\d{{3}})"
    if not _DIGITS.fullmatch(bare) or not re.fullmatch(rf"[+-]?{whole}({re.escape(mark)}\d*)?([eE][+-]?\d+)?", bare):
        return None
    return float(bare.replace(_other(mark), "").replace(mark, "."))


def grouped_numbers(texts: Collection[str], mark: str) -> dict[str, int]:
    """The whole numbers with thousands marks in a column of parameters. There are none if the column uses that mark in
    another way too, as versions do."""
    group = re.escape(_other(mark))
    grouped = {text for text in texts if re.fullmatch(rf"[1-9]\d{{0,2}}([{group} '\u2019\u202f]\d{{3}})+", text)}
    if any(_other(mark) in text for text in set(texts) - grouped):
        return {}
    return {text: int(re.sub(r"\D", "", text)) for text in grouped}


def parse_times(cells: Cells, zone: tzinfo, order: str | None) -> dict[int, int]:
    day_first = order == "dmy" if order else _is_day_first(cells)
    times: dict[str, int] = {}  # Each run repeats its time on many lines.
    for line, text in cells.items():
        if text not in times:
            times[text] = _parse_time(line, text, zone, day_first)
    return {line: times[text] for line, text in cells.items()}


def _is_day_first(cells: Cells) -> bool:
    evidence: dict[bool, int] = {}
    unclear = None
    for line, text in cells.items():
        if match := _SHORT_DATE.match(text):
            first, second = int(match[1]), int(match[3])
            if first > 12 or second > 12 or match[2] == ".":
                evidence.setdefault(second <= 12, line)
            elif first != second:
                unclear = unclear or line
    if len(evidence) > 1:
        raise CellError(max(evidence.values()), "some dates have the day first and others the month. Use one order.")
    if unclear and not evidence:
        raise CellError(
            unclear,
            f'"{cells[unclear]}" may have the day or the month first. Give --dates dmy or --dates mdy.',
        )
    return True in evidence


def _parse_time(line: int, text: str, zone: tzinfo, day_first: bool) -> int:
    number = text.replace(",", ".")
    if re.fullmatch(r"\d{9,10}(\.\d+)?", number):
        return round(float(number) * SECOND)
    if re.fullmatch(r"\d{12,13}", number) and not number.startswith("20"):
        return int(number)
    if re.fullmatch(r"[3-6]\d{4}(\.\d+)?", number):  # a spreadsheet's count of days, to the second
        return from_datetime(_SPREADSHEET_EPOCH + timedelta(seconds=round(float(number) * DAY / SECOND)), zone)

    def named_zone(name: str | None, offset: int | None) -> tzinfo | None:
        if name and offset is None:
            raise CellError(
                line, f'"{name}" names different zones in different places. Write an offset such as +01:00.'
            )
        return None if offset is None else dateutil.tz.tzoffset(None, offset)

    # dateutil reads GMT+1 as POSIX does, an hour behind.
    cleaned = re.sub(r"(?:UTC|GMT)\s*(?=[+-]\d)", "", text)
    try:
        # It fills in what is missing from a default, so two defaults show whether anything was.
        marks = [
            dateutil.parser.parse(
                cleaned,
                default=default,
                dayfirst=day_first and bool(_SHORT_DATE.match(text)),
                tzinfos=named_zone,
            )
            for default in (datetime(2001, 1, 1), datetime(2004, 3, 3))  # noqa: DTZ001
        ]
        if marks[0] == marks[1] and 1970 < marks[0].year < 2200:
            return from_datetime(marks[0], zone)
    except CellError:
        raise
    except (ValueError, OverflowError):
        pass
    raise CellError(line, f'"{text}" is not a date. Write it like 2026-03-01 14:00.')


def _bare(text: str) -> str:
    return _GROUPING.sub("", text).replace("\u2212", "-").removesuffix("%")


def _other(mark: str) -> str:
    return "," if mark == "." else "."
