"""What a reader is given, and what it gives back."""

import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, tzinfo
from functools import cached_property
from pathlib import Path
from typing import Any

from gpulake.base.errors import UsageError
from gpulake.base.text import decode_text
from gpulake.base.times import Window, from_datetime
from gpulake.schemas.config.benchmark import CustomFigure
from gpulake.schemas.records.measurements import Result
from gpulake.tasks.results.units import to_base, usual_direction

LARGEST_FILE = 512 << 20
_NOT_SPACE = re.compile(r"\S")


class UnreadableError(UsageError):
    pass


@dataclass
class Document:
    path: Path
    zone: tzinfo | None = None
    """Of times that name none. None is this machine's."""
    figures: Mapping[str, CustomFigure] = field(default_factory=dict)
    skip: int = 0
    """Bytes that were there before the run appended to the file."""

    @cached_property
    def text(self) -> str:
        try:
            if self.path.stat().st_size - self.skip > LARGEST_FILE:
                raise UnreadableError(f"it is larger than {LARGEST_FILE >> 20} MiB")
            with self.path.open("rb") as file:
                file.seek(self.skip)
                return io.StringIO(decode_text(file.read()), newline=None).read()  # with every line end as \n
        except OSError as error:
            raise UnreadableError(str(error.strerror).lower()) from None

    @cached_property
    def opening(self) -> str:
        """The start of the file, for detection that need not read a large one."""
        try:
            with self.path.open("rb") as file:
                return decode_text(file.read(1 << 16), is_whole=False)
        except OSError:
            return ""

    @cached_property
    def records(self) -> list[Any]:
        """One JSON value, or several after each other as in JSON Lines."""
        decoder, text = json.JSONDecoder(), self.text
        found = []
        try:
            next_record = _NOT_SPACE.search(text)
            while next_record:
                record, end = decoder.raw_decode(text, next_record.start())
                found.append(record)
                next_record = _NOT_SPACE.search(text, end)
        except json.JSONDecodeError as error:
            raise UnreadableError(f"it is not whole JSON ({error.msg}: line {error.lineno})") from None
        except (RecursionError, ValueError):
            raise UnreadableError("its JSON is nested too deeply, or has an endless number") from None
        if not found:
            raise UnreadableError("it is empty")
        return found

    @cached_property
    def head(self) -> Mapping[str, Any]:
        """The first record, for detection. Empty if the file is no JSON object."""
        try:
            return self.records[0] if self.text.lstrip().startswith("{") else {}
        except UnreadableError:
            return {}

    def first_of(self, key: str) -> Mapping[str, Any]:
        """The first object in a list of `head`, or an empty one."""
        found = self.head.get(key)
        return found[0] if isinstance(found, list) and found and isinstance(found[0], dict) else {}

    def time(self, moment: datetime) -> int:
        return from_datetime(moment, self.zone) if self.zone else from_datetime(moment.astimezone())


@dataclass(frozen=True)
class Parsed:
    results: Sequence[Result]
    window: Window | None = None
    """The measured phase, where the tool gives one."""
    at: int | None = None
    """Or else, when it ran."""
    warmed_up: bool = False
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Reader:
    read: Callable[[Document], Parsed]
    detect: Callable[[Document], bool] = lambda _: False


def result(metric: str, value: Any, unit: str | None, stat: str = "value", case: str = "") -> Result:
    """A figure in its base unit. Time is better lower and a rate higher; a spread is neither."""
    base, scale = to_base(unit)
    better = "lower" if metric == "error_ratio" else usual_direction(base)
    blank = Result(
        case_name=case, metric=metric, stat=stat, value=None, unit=base, better=None if stat == "stddev" else better
    )
    if value is None:
        return replace(blank, flag="missing")
    if not isinstance(value, bool):
        with suppress(TypeError, ValueError, OverflowError):
            return replace(blank, value=float(value) * scale).validated()
    return replace(blank, flag="not_a_number", raw_value=str(value))


def statistics(
    metric: str, found: Mapping[str, Any], names: Mapping[str, str], unit: str, case: str = ""
) -> Iterator[Result]:
    """`names` maps the tool's word for each statistic to ours. Those that it leaves out are skipped."""
    return (result(metric, found[key], unit, stat, case) for key, stat in names.items() if found.get(key) is not None)


def error_ratio(failed: float, total: float, case: str = "") -> Result:
    """A case that made no attempt at all has failed."""
    return result("error_ratio", failed / total if total else 1, "ratio", case=case)


def distinct(names: Sequence[str]) -> list[str]:
    """Repeated case names get `#2`, `#3` and so on."""
    seen: Counter[str] = Counter()
    found = []
    for name in names:
        seen[name] += 1
        found.append(name if seen[name] == 1 else f"{name} #{seen[name]}".strip())
    return found


def spanning(windows: Sequence[Window | None]) -> Window | None:
    known = [window for window in windows if window]
    if not known or len(known) < len(windows):
        return None
    return Window(min(window.start for window in known), max(window.end for window in known))
