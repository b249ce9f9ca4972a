"""Where the time in a profiler's trace went. Streams overlap, so each moment counts once."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpulake.base.times import is_plausible
from gpulake.schemas.records.training import KernelKind
from gpulake.schemas.telemetry.series import Floats
from gpulake.tasks.results.document import UnreadableError
from gpulake.tasks.results.training.trace_file import Event, TraceFile

_MICROSECOND = 1e-6
_STUB_SHARE = 0.05  # The profiler can mark a last step that ends as it begins.
_COLLECTIVE = re.compile(r"(void )?[nr]ccl", re.IGNORECASE)

# By category. Traces from before PyTorch 1.13 have the ones with capitals.
_ROLES = {
    **dict.fromkeys(("kernel", "Kernel"), "kernel"),
    **dict.fromkeys(("gpu_memcpy", "gpu_memset", "Memcpy", "Memset"), "copy"),
    **dict.fromkeys(("cuda_runtime", "cuda_driver", "Runtime"), "launch"),
    **dict.fromkeys(("cpu_op", "Operator"), "operator"),
    "user_annotation": "annotation",
}
_MARKS = {"step": "ProfilerStep#", "loader": "enumerate(DataLoader)", "collective": "gloo:"}
"""How their names begin."""


class Total(NamedTuple):
    name: str
    kind: KernelKind
    times: int
    seconds: float


@dataclass(frozen=True)
class Trace:
    path: Path
    rank: int | None
    at: int | None
    is_whole: bool
    steps: int
    """0 if none is marked."""
    seconds: float
    parts: Mapping[str, float]
    """By what follows `trace_` in a figure's name."""
    totals: Sequence[Total]


class _Collected:
    """Events as plain numbers. Each has its start, its length, its name's number, and its thread or its launch's id."""

    def __init__(self) -> None:
        self.names: dict[str, int] = defaultdict(itertools.count().__next__)
        self._threads: dict[object, int] = defaultdict(itertools.count().__next__)
        self._pieces: dict[str, list[Floats]] = defaultdict(list)

    def add(self, events: Iterable[Event]) -> None:
        by_category = defaultdict(list)
        for event in events:
            if event.ph == "X":
                by_category[event.cat].append(event)
        for category in by_category.keys() & _ROLES.keys():
            own, role = by_category[category], _ROLES[category]
            if role == "launch":
                own = [event for event in own if _is_launch(event.name)]
            is_of_cpu = role in ("operator", "annotation")
            threads = map(self._threads.__getitem__, map(attrgetter("tid"), own))
            columns = (
                map(attrgetter("ts"), own),
                map(attrgetter("dur"), own),
                map(self.names.__getitem__, map(attrgetter("name"), own)),
                threads if is_of_cpu else map(attrgetter("args.correlation"), own),
            )
            self._pieces[role].append(np.stack([np.fromiter(column, float, len(own)) for column in columns]))

    def by_role(self) -> dict[str, Floats]:
        """A step, the loader and Gloo's collectives are told by their names."""
        roles = {role: np.hstack([np.empty((4, 0)), *self._pieces.pop(role, ())]) for role in set(_ROLES.values())}
        of_names = np.array([_role_of_mark(name) for name in self.names], int)
        marked = [(roles[role], of_names[roles[role][2].astype(int)]) for role in ("operator", "annotation")]
        for place, role in enumerate(_MARKS):
            roles[role] = np.hstack([spans[:, marks == place] for spans, marks in marked])
        operators, marks = marked[0]
        return roles | {"operator": operators[:, marks < 0] if (marks >= 0).any() else operators}


@lru_cache(1024)
def _is_launch(name: str) -> bool:
    """Most calls to the runtime only ask about a stream or an event."""
    return any(word in name for word in ("Launch", "Memcpy", "Memset"))


def _role_of_mark(name: str) -> int:
    return next((place for place, start in enumerate(_MARKS.values()) if name.startswith(start)), -1)


def read_trace(path: Path) -> Trace:
    file, collected = TraceFile(path), _Collected()
    for events in file.events():
        collected.add(events)
    roles = collected.by_role()
    if not any(roles[role].size for role in ("kernel", "copy", "operator")):
        raise UnreadableError(
            f"it has no kernel and no operator{'' if file.is_whole else ', and is cut short or damaged'}"
        )
    names = list(collected.names)
    has_gpu = roles["kernel"].size or roles["copy"].size
    start, end, parts, totals = _on_gpu(roles, names) if has_gpu else _on_cpu(roles, names)
    at = round(file.base_nanoseconds / 1e6 + start / 1e3)
    return Trace(
        path=path,
        rank=file.rank,
        at=at if is_plausible(at) and at > 1e12 else None,
        is_whole=file.is_whole,
        steps=int((roles["step"][1] >= _STUB_SHARE * roles["step"][1].max(initial=0)).sum()),
        seconds=(end - start) * _MICROSECOND,
        parts={name: max(length, 0) * _MICROSECOND for name, length in parts.items()},
        totals=totals,
    )


_Breakdown = tuple[float, float, dict[str, float], list[Total]]


def _on_gpu(roles: Mapping[str, Floats], names: Sequence[str]) -> _Breakdown:
    """From the first GPU event to the last. A moment is compute, else communication, else a copy, else idle."""
    kernels, copies = roles["kernel"], roles["copy"]
    is_collective = np.array([bool(_COLLECTIVE.match(name)) for name in names])[kernels[2].astype(int)]
    compute, communication, everything = (
        kernels[:, ~is_collective],
        kernels[:, is_collective],
        np.hstack([kernels, copies]),
    )
    start, end = float(everything[0].min()), float((everything[0] + everything[1]).max())
    computing, in_kernels, busy = map(_covered, (compute, kernels, everything))
    parts = {"compute": computing, "communication": in_kernels - computing, "copy": busy - in_kernels}
    parts |= {"idle": end - start - busy, **_idle_by_cause(everything, roles["launch"], roles["loader"])}
    kinds: dict[KernelKind, Floats] = {"compute": compute, "communication": communication, "copy": copies}
    return start, end, parts, [total for kind, own in kinds.items() for total in _totals(own, own[1], kind, names)]


def _idle_by_cause(on_gpu: Floats, launches: Floats, loader: Floats) -> dict[str, float]:
    """Until the next event is launched, the GPU waits for the host: for its loader, or else for launches. From then on
    it waits for another stream or device. A gap whose launch is not in the trace has no cause."""
    on_gpu, launches = on_gpu[:, on_gpu[0].argsort()], launches[:, launches[3].argsort()]
    gap_starts = np.maximum.accumulate(on_gpu[0] + on_gpu[1])[:-1]
    is_gap = on_gpu[0, 1:] > gap_starts
    starts, ends, ids = gap_starts[is_gap], on_gpu[0, 1:][is_gap], on_gpu[3, 1:][is_gap]
    if not launches.size:
        return {}
    launch = launches[:, np.minimum(launches[3].searchsorted(ids), launches.shape[1] - 1)]
    is_known = (launch[3] == ids) & (ids >= 0)
    starts, ends = starts[is_known], ends[is_known]
    launched = np.clip((launch[0] + launch[1])[is_known], starts, ends)
    for_host = np.stack([starts, launched - starts])
    in_loader = _covered(for_host) + _covered(loader) - _covered(np.hstack([for_host, loader[:2]]))
    return {
        "idle_loader": in_loader,
        "idle_launch": _covered(for_host) - in_loader,
        "idle_waiting": float((ends - launched).sum()),
    }


def _on_cpu(roles: Mapping[str, Floats], names: Sequence[str]) -> _Breakdown:
    """A moment is the loader's, else an operator's, else a collective's, else Python's own."""
    loader, operators, collectives = roles["loader"], roles["operator"], roles["collective"]
    everything = np.hstack([loader, operators, collectives, roles["step"]])
    start, end = float(everything[0].min()), float((everything[0] + everything[1]).max())
    loading, working = _covered(loader), _covered(np.hstack([loader, operators]))
    busy = _covered(np.hstack([loader, operators, collectives]))
    parts = {
        "loader": loading,
        "operator": working - loading,
        "collective": busy - working,
        "python": end - start - busy,
    }
    return start, end, parts, list(_totals(operators, _own_time(operators), "operator", names))


def _covered(spans: Floats) -> float:
    """The time in which any of them ran."""
    if not spans.size:
        return 0
    order = spans[0].argsort(kind="stable")
    starts = spans[0][order] - spans[0][order[0]]
    reached = np.maximum.accumulate(starts + spans[1][order])
    return float(reached[-1] - np.maximum(starts[1:] - reached[:-1], 0).sum())


def _own_time(operators: Floats) -> Floats:
    """Of each, without that of those which it calls."""
    starts, lengths, _, threads = operators
    own, order = lengths.copy(), np.lexsort((-lengths, starts, threads))
    callers: list[tuple[float, float, int]] = []
    for place, thread, start, length in zip(order, threads[order], starts[order], lengths[order], strict=True):
        while callers and (callers[-1][0] != thread or callers[-1][1] <= start):
            callers.pop()
        if callers:
            own[callers[-1][2]] -= length
        callers.append((thread, start + length, place))
    return np.asarray(np.maximum(own, 0))


def _totals(spans: Floats, lengths: Floats, kind: KernelKind, names: Sequence[str]) -> Iterator[Total]:
    numbers = spans[2].astype(int)
    counts, sums = np.bincount(numbers), np.bincount(numbers, lengths)
    return (
        Total(names[own], kind, int(counts[own]), float(sums[own]) * _MICROSECOND)
        for own in np.flatnonzero(counts).tolist()
    )
