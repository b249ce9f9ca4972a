"""What else differs between two sets of runs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from difflib import SequenceMatcher
from statistics import fmean, median
from typing import NamedTuple

from gpulake.base.text import compact_json, quantity
from gpulake.schemas.records.commits import RunRow
from gpulake.schemas.records.steps import Resources
from gpulake.schemas.tables import DEVICES, SUMMARIES
from gpulake.tasks.lake.definitions import Definition, read_definition, work_of
from gpulake.tasks.lake.query import Snapshot

_SIGNALS = (
    "gpu_sm_clock_hertz",
    "gpu_memory_clock_hertz",
    "gpu_power_throttled_seconds",
    "gpu_thermal_throttled_seconds",
    "gpu_temperature_celsius",
    "gpu_power_watts",
    "gpu_power_limit_watts",
    "gpu_busy_ratio",
    "gpu_sm_active_ratio",
    "gpu_dram_active_ratio",
    "cpu_used_cores",
    "cpu_throttled_cores",
    "node_cpu_used_cores",
    "kv_cache_used_ratio",
    "prefix_cache_hit_ratio",
    "waiting_requests",
    "preempted_requests",
)
_LEAST_MOVE = 0.03
_MOST_MOVES = 3
_LONGEST_QUOTE = 80
_MOST_RUNS = 5  # of each side


class Changes:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._definitions: dict[str, Definition | None] = {}

    def between(self, before: Sequence[RunRow], after: Sequence[RunRow], with_telemetry: bool) -> list[str]:
        if not before or not after:
            return []
        changes = list(differing_facts(before[-1], after[-1]))
        old, new = self._definition_of(before[-1]), self._definition_of(after[-1])
        if old and new:
            changes += definition_changes(old, new)
        if with_telemetry:
            earlier = [_Telemetry.of(self._snapshot, run) for run in before[-_MOST_RUNS:]]
            later = [_Telemetry.of(self._snapshot, run) for run in after[-_MOST_RUNS:]]
            changes += [*_differs("driver", earlier[-1].driver, later[-1].driver), *_moves(earlier, later)]
        return changes

    def _definition_of(self, run: RunRow) -> Definition | None:
        """A batch's runs share it."""
        if not self._definitions.get(run.batch_id):
            self._definitions[run.batch_id] = read_definition(self._snapshot.store, run)
        return self._definitions[run.batch_id]


def definition_changes(old: Definition, new: Definition) -> Iterator[str]:
    """Of a long command, only the words that differ."""
    before, after = dict(_flattened(work_of(old))), dict(_flattened(work_of(new)))
    for key in sorted({*before, *after} - {"kubernetes.image"}):  # A run has its image as a column.
        was, now = before.get(key, []), after.get(key, [])
        if sum(map(len, [*was, *now])) > _LONGEST_QUOTE:
            was, now = _without(was, now), _without(now, was)
        if before.get(key) != after.get(key):
            yield f"{key} {_quoted(was)} → {_quoted(now)}"


def _flattened(keys: Definition, path: str = "") -> Iterator[tuple[str, list[str]]]:
    for key, value in keys.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{path}{key}.")
        else:
            yield f"{path}{key}", list(map(str, value)) if isinstance(value, list) else [str(value)]


def _without(words: Sequence[str], others: Sequence[str]) -> list[str]:
    """Each word that differs, after the option that it belongs to."""
    steps = SequenceMatcher(None, words, others, autojunk=False).get_opcodes()
    places = {place for kind, start, end, _, _ in steps if kind != "equal" for place in range(start, end)}
    options = {place - 1 for place in places if place and words[place - 1].startswith("-")}
    return [words[place] for place in sorted(places | options)]


def _quoted(words: Sequence[str]) -> str:
    text = " ".join(" ".join(words).split()) or "none"
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}…"


class _Telemetry(NamedTuple):
    driver: str | None
    means: dict[tuple[str, str | None], float]
    """By signal and unit, of the run's own GPUs. A counter other than CPU time counts by its growth."""

    @classmethod
    def of(cls, snapshot: Snapshot, run: RunRow) -> "_Telemetry":
        devices = [device for device in snapshot.inventory.records(DEVICES, run.unit) if device.assigned]
        own_gpus = {None, *(device.gpu_uuid for device in devices)}
        values = defaultdict(list)
        for summary in snapshot.inventory.records(SUMMARIES, run.unit):
            value = summary.increase if summary.mean_value is None else summary.mean_value
            if summary.signal in _SIGNALS and summary.gpu_uuid in own_gpus and value is not None:
                values[summary.signal, summary.unit].append(value)
        return cls(devices[0].driver if devices else None, {key: fmean(own) for key, own in values.items()})


def _describe_size(size: Resources | None) -> str | None:
    return compact_json({name: value for name, value in asdict(size).items() if value}) if size else None


def differing_facts(old: RunRow, new: RunRow) -> Iterator[str]:
    yield from _differs("name", old.benchmark, new.benchmark)
    yield from _differs("commit", (old.git_commit or "")[:10], (new.git_commit or "")[:10])
    yield from _differs("image", old.image, new.image)
    yield from _differs("hardware", old.hardware, new.hardware)
    yield from _differs("resources", _describe_size(old.resources), _describe_size(new.resources))
    for name in sorted({*old.parameters, *new.parameters}):
        yield from _differs(f"parameter {name}", old.parameters.get(name), new.parameters.get(name))
    for name in sorted({*old.tags, *new.tags} - ({"side"} if new.purpose == "ab" else set())):
        yield from _differs(f"tag {name}", old.tags.get(name), new.tags.get(name))
    if bool(new.is_profiled) != bool(old.is_profiled):
        yield f"the profiler was {'on' if new.is_profiled else 'off'}"
    if new.is_throttled and not old.is_throttled:
        yield "the GPU was throttled"


def _differs(what: str, old: object, new: object) -> Iterator[str]:
    def shown(value: object) -> object:
        return "none" if value in (None, "") else value

    if old != new:
        yield f"{what} {shown(old)} → {shown(new)}"


def _moves(earlier: Sequence[_Telemetry], later: Sequence[_Telemetry]) -> list[str]:
    """The signals that left their earlier range, those that moved most first."""
    moves = []
    for key in earlier[-1].means.keys() & later[-1].means.keys():
        signal, unit = key
        before = [run.means[key] for run in earlier if key in run.means]
        old = median(before)
        new = median(run.means[key] for run in later if key in run.means)
        move = abs(new - old) / (max(abs(new), abs(old)) or 1)
        if move >= _LEAST_MOVE and not min(before) <= new <= max(before):
            moves.append((move, f"{signal} {quantity(old, unit)} → {quantity(new, unit)}"))
    return [words for _, words in sorted(moves, reverse=True)[:_MOST_MOVES]]
