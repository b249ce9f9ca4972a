"""A file, as a reader is given it."""

import io
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpulake.base.errors import UsageError
from gpulake.base.text import compact_json, decode_text
from gpulake.base.times import Window, from_datetime
from gpulake.schemas.config.benchmark import LARGEST_RESULT_BYTES, CustomFigure
from gpulake.schemas.telemetry.series import Floats
from gpulake.tasks.lake.arrivals import line_times
from gpulake.tasks.results.printed import Printed

_STARTS_AS_JSON = re.compile(r"\s*(\[\s*)?\{")
_NOT_SPACE = re.compile(r"\S")


class UnreadableError(UsageError):
    pass


class Record(NamedTuple):
    """A JSON value, with its own part of the file's text."""

    value: Any
    text: str
    end: int


@dataclass
class Document:
    path: Path
    zone: tzinfo | None = None
    """Of times that name none. None is this machine's."""
    figures: Mapping[str, CustomFigure] = field(default_factory=dict)
    skip: int = 0
    """Bytes that were there before the run appended to the file."""
    lifetime: Window | None = None
    """Of the command that wrote it."""
    warmup: int = 0
    arrival_journal: Path | None = None
    """For a command's log."""

    def arrivals(self) -> Floats:
        """For each line, if that is known."""
        return line_times(self.path, self.arrival_journal) if self.arrival_journal else np.empty(0)

    @cached_property
    def text(self) -> str:
        try:
            if self.path.stat().st_size - self.skip > LARGEST_RESULT_BYTES:
                raise UnreadableError(f"it is larger than {LARGEST_RESULT_BYTES >> 20} MiB")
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
                file.seek(self.skip)
                return decode_text(file.read(1 << 16), is_whole=False)
        except OSError:
            return ""

    @cached_property
    def printed(self) -> Printed:
        return Printed(self.text)

    @cached_property
    def is_json(self) -> bool:
        """By its start."""
        return bool(_STARTS_AS_JSON.match(self.opening) or self._is_printed_json)

    @cached_property
    def _is_printed_json(self) -> bool:
        """Whether it is all JSON once a launcher's prefixes are gone. A log may only begin with some."""
        if _STARTS_AS_JSON.match(self.opening) or not _STARTS_AS_JSON.match(Printed(self.opening[:4096]).text):
            return False
        try:
            return bool(_records_in(self.printed.text))
        except UnreadableError:
            return False

    @cached_property
    def records(self) -> list[Record]:
        """One JSON value, or several after each other as in JSON Lines."""
        return _records_in(self.printed.text if self._is_printed_json else self.text)

    @cached_property
    def objects(self) -> list[Record]:
        """The same, with each list replaced by its items."""
        items = []
        for record in self.records:
            if isinstance(record.value, list):
                items += [Record(item, compact_json(item), record.end) for item in record.value]
            else:
                items.append(record)
        return items

    @property
    def report(self) -> Any:
        """For a tool that writes one JSON value a file."""
        if len(self.records) > 1:
            raise UnreadableError(f"it holds {len(self.records)} reports, one after another. Give each its own file")
        return self.records[0].value

    @cached_property
    def head(self) -> Mapping[str, Any]:
        """The first object, for detection. Empty if the file is no JSON."""
        try:
            first: Mapping[str, Any] = self.objects[0].value if self.is_json else {}
        except UnreadableError:
            return {}
        return first

    def first_of(self, key: str) -> Mapping[str, Any]:
        """The first object in a list of `head`, or an empty one."""
        value = self.head.get(key)
        return value[0] if isinstance(value, list) and value and isinstance(value[0], dict) else {}

    def time(self, moment: datetime) -> int:
        return from_datetime(moment, self.zone) if self.zone else from_datetime(moment.astimezone())


def _records_in(text: str) -> list[Record]:
    decoder = json.JSONDecoder()
    records = []
    try:
        next_record = _NOT_SPACE.search(text)
        while next_record:
            value, end = decoder.raw_decode(text, next_record.start())
            records.append(Record(value, text[next_record.start() : end], end))
            next_record = _NOT_SPACE.search(text, end)
    except json.JSONDecodeError as error:
        raise UnreadableError(f"it is not whole JSON ({error.msg}: line {error.lineno})") from None
    except (RecursionError, ValueError):
        raise UnreadableError("its JSON is nested too deeply, or has an endless number") from None
    if not records:
        raise UnreadableError("it is empty")
    return records
