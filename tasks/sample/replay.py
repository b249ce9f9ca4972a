"""Reading journals back: the samples, and how well each source did. Memory does not grow with their length."""

import glob
import json
from array import array
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpulake.base.text import sentence
from gpulake.base.times import MINUTE, SECOND, Window
from gpulake.schemas.gpu.nvidia import NVML
from gpulake.schemas.records.measurements import ENOUGH_COVERAGE, Device, Health, SourceStatus
from gpulake.schemas.telemetry.catalogue import Catalogue
from gpulake.schemas.telemetry.entities import disown_exporters, identify
from gpulake.schemas.telemetry.series import Block, Integers
from gpulake.schemas.telemetry.validation import validate
from gpulake.tasks.sample.journal import Event
from gpulake.tasks.sample.ticker import GRID_FILE, Grid

_RECORD = np.dtype([("ts", "<i8"), ("series", "<u4"), ("value", "<f8")])
_CHUNK_ROWS = 250_000
_MOST_CAUSES = 5


class _Declared(NamedTuple):
    query: str
    metric: str
    labels: Mapping[str, str]


@dataclass
class _Source:
    """What a source's journals say besides its samples. A source that was started again has several."""

    types: dict[str, str] = field(default_factory=dict)
    why_unavailable: str | None = None
    problems: dict[tuple[str, str], bool] = field(default_factory=dict)
    """Whether each is serious, by query and text. One with no query is about them all."""
    answered: "array[int]" = field(default_factory=lambda: array("q"))
    """When a scraped page came."""
    lags: "array[int]" = field(default_factory=lambda: array("q"))
    """How far behind that its newest timestamp was, if it has its own."""


@dataclass
class _Tally:
    rows: int = 0
    flagged: int = 0
    ticks: dict[str | None, Integers] = field(default_factory=dict)
    """The ticks that gave samples, by GPU or else by node."""


class Replay:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._sources: dict[str, _Source] = defaultdict(_Source)
        self._journals: dict[Path, tuple[str, list[_Declared]]] = {}
        for path in sorted(folder.glob("*.events")):
            self._read_events(path)
        self._tallies: dict[tuple[str, str], _Tally] = defaultdict(_Tally)
        self._grid = Grid(**json.loads((folder / GRID_FILE).read_text())) if self._journals else Grid(0, 1)

    @property
    def types(self) -> dict[str, str]:
        return {family: kind for source in self._sources.values() for family, kind in source.types.items()}

    @property
    def last_ts(self) -> int:
        """When the samplers were last at work. A page's own timestamps may say anything, so they do not count."""
        times = [source.answered[-1] for source in self._sources.values() if source.answered]
        for events, (name, _) in self._journals.items():
            count = _record_count(events)
            if count and not self._sources[name].answered:
                times.append(int(_records(events, count - 1, 1)["ts"][0]))
        return max(times, default=0)

    def blocks(self, catalogue: Catalogue) -> Iterator[tuple[str, str, Block]]:
        """Source, query and validated samples, a bounded number at a time."""
        for events, (source, declared) in self._journals.items():
            if not declared:
                continue
            series = disown_exporters([identify(entry.metric, entry.labels, catalogue) for entry in declared])
            queries, query_of = np.unique([entry.query for entry in declared], return_inverse=True)
            for records, texts in _chunks(events):
                for code, query in enumerate(queries.tolist()):
                    ours = query_of[records["series"]] == code
                    rows, raw = records[ours], None if texts is None else texts[ours]
                    block = validate(Block.from_rows(series, rows["series"], rows["ts"], rows["value"], raw), catalogue)
                    self._count(source, query, block)
                    yield source, query, block

    def health(self, lifetime: Window) -> list[Health]:
        """A row for each source and query. Call it after `blocks`."""
        unavailable, judged = [], []
        for name, source in sorted(self._sources.items()):
            queries = {query for owner, query in self._tallies if owner == name}
            queries |= {query for query, _ in source.problems if query}
            if source.why_unavailable and not queries:
                unavailable.append(
                    Health(source=name, query="gpu", status="unavailable", detail=source.why_unavailable)
                )
            elif not queries:
                queries = {"sampler"}
            judged += [self._judge(name, query, lifetime) for query in sorted(queries)]
        return unavailable + judged

    def health_alone(self, lifetime: Window) -> list[Health]:
        """For a caller that has no use for the samples."""
        deque(self.blocks(Catalogue()), maxlen=0)
        return self.health(lifetime)

    def _read_events(self, path: Path) -> None:
        events = _events(path)
        heading = next(events, None)
        if heading is None:
            return
        source = self._sources[heading["source"]]
        declared: list[_Declared] = []
        self._journals[path] = heading["source"], declared
        for event in events:
            if "answered" in event:
                source.answered.append(event["answered"])
            elif "lag" in event:
                source.lags.append(event["lag"])
            elif "series" in event:
                declared.append(_Declared(event["query"], event["series"], event["labels"]))
            elif "family" in event:
                source.types[event["family"]] = event["type"]
            elif "problem" in event:
                key = event["query"], event["problem"]
                source.problems[key] = source.problems.get(key, False) or event["serious"]
            elif "unavailable" in event:
                source.why_unavailable = event["unavailable"]

    def _judge(self, name: str, query: str, lifetime: Window) -> Health:
        source, tally = self._sources[name], self._tallies[name, query]
        # The ticks that were due while the command ran, less one that its end may have cut short.
        due = np.arange(self._tick_of(lifetime.start) + 1, self._tick_of(lifetime.end))
        answered = [self._tick_of(np.array(source.answered))] if source.answered else tally.ticks.values()
        gaps = max((len(np.setdiff1d(due, ticks)) for ticks in answered), default=len(due))
        coverage = 1 - gaps / len(due) if len(due) else float(tally.rows > 0)

        problems = {text: is_serious for (own, text), is_serious in source.problems.items() if own in ("", query)}
        if wrong_times := self._wrong_times(source, lifetime):
            problems = {wrong_times: True} | problems
        causes = [sentence(text) for text in problems][:_MOST_CAUSES]
        if gaps and tally.rows:
            causes.insert(0, f"{len(due) - gaps} of {len(due)} samples were taken on time.")
        status: SourceStatus = "ok"
        if not tally.rows:
            status = "empty" if source.answered else "failed"
            causes = causes or ["It gave no samples."]
        elif coverage < ENOUGH_COVERAGE or any(problems.values()):
            status = "partial"
        return Health(
            source=name,
            query=query,
            status=status,
            row_count=tally.rows,
            flagged=tally.flagged,
            coverage=coverage,
            gaps=gaps,
            detail=" ".join(causes) or None,
        )

    def _wrong_times(self, source: _Source, lifetime: Window) -> str | None:
        """Samples keep the times that their page gives them. If those are off, they fall outside the run."""
        if not source.lags:
            return None
        lag = float(np.median(source.lags))
        tolerated = max((1 - ENOUGH_COVERAGE) * lifetime.seconds * SECOND, 2 * self._grid.interval)
        if abs(lag) <= min(tolerated, 2 * MINUTE):
            return None
        direction = "behind" if lag > 0 else "ahead of"
        return (
            f"The page's own timestamps are {abs(lag) / SECOND:,.0f} s {direction} this machine's time, so its samples "
            "do not line up with the run. Check both clocks, and whatever caches the page"
        )

    def _count(self, source: str, query: str, block: Block) -> None:
        tally = self._tallies[source, query]
        tally.rows += len(block)
        tally.flagged += block.flagged
        by_gpu = defaultdict(list)
        for series, ts, _ in block:
            by_gpu[series.entity.gpu_uuid or series.entity.node].append(self._tick_of(ts))
        for gpu, ticks in by_gpu.items():
            earlier = tally.ticks.get(gpu, np.empty(0, np.int64))
            tally.ticks[gpu] = np.unique(np.concatenate([earlier, *ticks]))

    def _tick_of(self, ts: Any) -> Any:
        return (ts - self._grid.origin) // self._grid.interval


def read_devices(folder: Path, slurm_node: str | None = None) -> list[Device]:
    """The GPUs that the samplers have found on one machine."""
    journals = folder.glob(f"{NVML}.*@{glob.escape(slurm_node)}.events" if slurm_node else f"{NVML}.*.events")
    events = (event for path in sorted(journals) for event in _events(path))
    devices = (Device(**event["device"]) for event in events if "device" in event)
    return list({(device.gpu_uuid, device.gpu_instance): device for device in devices}.values())


def _events(path: Path) -> Iterator[Event]:
    with path.open("rb") as file:
        for line in file:
            if line.endswith(b"\n"):  # The last may be cut short.
                yield json.loads(line)


def _chunks(events: Path) -> Iterator[tuple[NDArray[np.void], NDArray[np.object_] | None]]:
    """A journal's records, each lot with the text that arrived for values that a float cannot hold."""
    text_events = (event for event in _events(events) if "row" in event)
    upcoming = next(text_events, None)
    for start in range(0, _record_count(events), _CHUNK_ROWS):
        records = _records(events, start, _CHUNK_ROWS)
        texts = None
        while upcoming and upcoming["row"] < start + len(records):
            if texts is None:
                texts = np.full(len(records), None)
            texts[upcoming["row"] - start] = upcoming["text"]
            upcoming = next(text_events, None)
        yield records, texts


def _record_count(events: Path) -> int:
    return events.with_suffix(".samples").stat().st_size // _RECORD.itemsize


def _records(events: Path, start: int, count: int) -> NDArray[np.void]:
    count = min(count, _record_count(events) - start)
    return np.fromfile(events.with_suffix(".samples"), _RECORD, count, offset=start * _RECORD.itemsize)
