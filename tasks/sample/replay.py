"""Reading journals back: the samples, and how well each source did."""

import json
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gpulake.base.times import Window
from gpulake.schemas.records.measurements import ENOUGH_COVERAGE, Device, Health, SourceStatus
from gpulake.schemas.telemetry.catalogue import Catalogue
from gpulake.schemas.telemetry.entities import disown_exporters, identify
from gpulake.schemas.telemetry.series import Block, Integers
from gpulake.schemas.telemetry.validation import validate
from gpulake.tasks.sample.ticker import GRID_FILE, Grid

_RECORD = np.dtype([("ts", "<i8"), ("series", "<u4"), ("value", "<f8")])
_CHUNK_ROWS = 1_000_000


@dataclass
class _Tally:
    rows: int = 0
    flagged: int = 0
    ticks: dict[str | None, list[Integers]] = field(default_factory=lambda: defaultdict(list))
    """The ticks that gave samples, by GPU."""


class Replay:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._events = {path.with_suffix(""): _read_events(path) for path in sorted(folder.glob("*.events"))}
        self._tallies: dict[tuple[str, str], _Tally] = defaultdict(_Tally)
        self._grid = Grid(**json.loads((folder / GRID_FILE).read_text())) if self._events else Grid(0, 1)

    @property
    def devices(self) -> list[Device]:
        found = (Device(**event["device"]) for _, event in self._having("device"))
        return list({(device.gpu_uuid, device.gpu_instance): device for device in found}.values())

    @property
    def types(self) -> dict[str, str]:
        return {event["family"]: event["type"] for _, event in self._having("family")}

    @property
    def last_ts(self) -> int:
        paths = [path for path in self._folder.glob("*.samples") if path.stat().st_size >= _RECORD.itemsize]
        return max((int(_records(path)["ts"][-1]) for path in paths), default=0)

    def blocks(self, catalogue: Catalogue) -> Iterator[tuple[str, str, Block]]:
        """Source, query and validated samples, a bounded number at a time."""
        for stem, events in self._events.items():
            declared = [event for event in events if "series" in event]
            if not declared:
                continue
            series = disown_exporters([identify(event["series"], event["labels"], catalogue) for event in declared])
            queries, query_of = np.unique([event["query"] for event in declared], return_inverse=True)
            texts = {event["row"]: event["text"] for event in events if "row" in event}
            records = _records(Path(f"{stem}.samples"))
            for start in range(0, len(records), _CHUNK_ROWS):
                chunk = np.array(records[start : start + _CHUNK_ROWS])
                arrived = np.full(len(chunk), None) if texts else None
                for row, text in texts.items():
                    if arrived is not None and start <= row < start + len(chunk):
                        arrived[row - start] = text
                for code, query in enumerate(queries.tolist()):
                    ours = query_of[chunk["series"]] == code
                    rows = chunk[ours]
                    raw = None if arrived is None else arrived[ours]
                    block = validate(Block.from_rows(series, rows["series"], rows["ts"], rows["value"], raw), catalogue)
                    self._count(events[0]["source"], query, block)
                    yield events[0]["source"], query, block

    def health(self, lifetime: Window) -> list[Health]:
        """A row for each source and query. Call it after `blocks`."""
        found = [
            Health(source=source, query="gpu", status="unavailable", detail=event["unavailable"])
            for source, event in self._having("unavailable")
        ]
        problems = list(self._having("problem"))
        pairs = set(self._tallies) | {(source, event["query"]) for source, event in problems if event["query"]}
        heard = {source for source, _ in pairs} | {health.source for health in found}
        pairs |= {(source, "sampler") for source, _ in self._having("source") if source not in heard}
        for source, query in sorted(pairs):
            own = [event for name, event in problems if name == source and event["query"] in ("", query)]
            found.append(self._judge(source, query, own, lifetime))
        return found

    def health_alone(self, lifetime: Window) -> list[Health]:
        """For a caller that has no use for the samples."""
        deque(self.blocks(Catalogue()), maxlen=0)
        return self.health(lifetime)

    def _judge(self, source: str, query: str, problems: list[dict[str, Any]], lifetime: Window) -> Health:
        tally = self._tallies[source, query]
        # The ticks that were due while the command ran, less one that its end may have cut short.
        first, last = self._tick_of(lifetime.start) + 1, self._tick_of(lifetime.end)
        due = np.arange(first, last)
        answered = [event["answered"] for name, event in self._having("answered") if name == source]
        ticks = [[self._tick_of(np.array(answered))]] if answered else tally.ticks.values()
        gaps = max((len(np.setdiff1d(due, np.concatenate(parts))) for parts in ticks), default=len(due))
        coverage = 1 - gaps / len(due) if len(due) else float(tally.rows > 0)
        causes = list(dict.fromkeys(event["problem"].rstrip(".") + "." for event in problems))[:5]
        if gaps and tally.rows:
            causes.insert(0, f"{gaps} of {len(due)} ticks failed or came late.")
        status: SourceStatus = "ok"
        if not tally.rows:
            status = "empty" if answered else "failed"
            causes = causes or ["It gave no samples."]
        elif coverage < ENOUGH_COVERAGE or any(event["serious"] for event in problems):
            status = "partial"
        return Health(
            source=source,
            query=query,
            status=status,
            row_count=tally.rows,
            flagged=tally.flagged,
            coverage=coverage,
            gaps=gaps,
            detail=" ".join(causes) or None,
        )

    def _count(self, source: str, query: str, block: Block) -> None:
        tally = self._tallies[source, query]
        tally.rows += len(block)
        tally.flagged += block.flagged
        for series, ts, _ in block:
            tally.ticks[series.entity.gpu_uuid].append(self._tick_of(ts))
        for parts in tally.ticks.values():
            parts[:] = [np.unique(np.concatenate(parts))]

    def _tick_of(self, ts: Any) -> Any:
        return (ts - self._grid.origin) // self._grid.interval

    def _having(self, key: str) -> Iterator[tuple[str, dict[str, Any]]]:
        return ((events[0]["source"], event) for events in self._events.values() for event in events if key in event)


def _read_events(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]]  # The last may be cut short.


def _records(path: Path) -> "np.ndarray[Any, Any]":
    count = path.stat().st_size // _RECORD.itemsize
    return np.memmap(path, _RECORD, "r", shape=count) if count else np.empty(0, _RECORD)
