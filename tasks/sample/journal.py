"""What a sampler writes as it goes. Both files only grow, so a crash costs no more than their last line.

`NAME.events` has a line of JSON for each series, device and problem. `NAME.samples` has fixed-size records.
"""

import json
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

Event = dict[str, Any]

RECORD = struct.Struct("<qId")  # time, series number, value


class Journal:
    def __init__(self, stem: Path, source: str) -> None:
        self._events = open(f"{stem}.events", "ab", buffering=0)  # noqa: SIM115
        self._samples = open(f"{stem}.samples", "ab", buffering=0)  # noqa: SIM115
        self._series_count = 0
        self._row_count = 0
        self._pending: list[bytes] = []
        self._last_problems: dict[tuple[str, str], int] = {}
        self.event(source=source)

    def event(self, **facts: Any) -> None:
        self._events.write(json.dumps(facts).encode() + b"\n")

    def series(self, query: str, metric: str, labels: Mapping[str, str]) -> int:
        """Declare a series, and get the number under which to add its samples."""
        self.event(series=metric, query=query, labels=labels)
        self._series_count += 1
        return self._series_count - 1

    def add(self, ts: int, series: int, value: float, text: str | None = None) -> None:
        if text is not None:
            self.event(row=self._row_count + len(self._pending), text=text)
        self._pending.append(RECORD.pack(ts, series, value))

    def problem(self, ts: int, query: str, text: str, *, serious: bool = False) -> None:
        """A serious one makes the source partial, however much it covers. Repeats are noted once a minute."""
        if ts - self._last_problems.get((query, text), 0) >= 60_000:
            if len(self._last_problems) > 1000:
                self._last_problems.clear()
            self._last_problems[query, text] = ts
            self.event(problem=text, query=query, ts=ts, serious=serious)

    def flush(self) -> None:
        self._samples.write(b"".join(self._pending))
        self._row_count += len(self._pending)
        self._pending.clear()


class Track:
    """The series of one thing, which share their labels. Each is declared when it first has a value."""

    def __init__(self, journal: Journal, query: str, labels: Mapping[str, str]) -> None:
        self._journal, self._query, self._labels = journal, query, labels
        self._numbers: dict[str, int] = {}

    def add(self, ts: int, metric: str, value: float) -> None:
        number = self._numbers.get(metric)
        if number is None:
            number = self._numbers[metric] = self._journal.series(self._query, metric, self._labels)
        self._journal.add(ts, number, value)
