"""A run's traces as its figures, and as rows of `kernels`."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean, median

from gpulake.base.text import quantity
from gpulake.schemas.records.measurements import Result
from gpulake.schemas.records.training import SLOWEST_RANK, TRACE_STEPS, KernelRow
from gpulake.tasks.results.parsed import Parsed
from gpulake.tasks.results.training.traces import Trace

_LEAST_WAIT_SHARE = 0.02


def of_traces(traces: Sequence[Trace]) -> Parsed:
    cases = _case_names(traces)
    results = [figure for trace, case in zip(traces, cases, strict=True) for figure in _figures(trace, case)]
    rows = [
        KernelRow(trace=case, rank=trace.rank, name=own.name, kind=own.kind, count=own.times, seconds=own.seconds)
        for trace, case in zip(traces, cases, strict=True)
        for own in sorted(trace.totals, key=lambda own: -own.seconds)
    ]
    cut = [trace.path.name for trace in traces if not trace.is_whole]
    whole = [trace for trace in traces if trace.is_whole]
    if whole:
        per_step = fmean(trace.seconds / (trace.steps or 1) for trace in whole)
        results.append(Result(metric="trace_step_seconds", value=per_step, unit="seconds", better="lower"))
    notes = []
    if waited_for := _waited_for(whole):
        results.append(
            Result(case_name=cases[traces.index(waited_for[0])], metric=SLOWEST_RANK, value=waited_for[0].rank)
        )
        notes.append(waited_for[1])
    return Parsed(
        results,
        at=min((trace.at for trace in traces if trace.at), default=None),
        notes=notes,
        shortfall=f"{cut[0]} is cut short or damaged, so only its first events were read." if cut else None,
        tool_rows=rows,
    )


def _case_names(traces: Sequence[Trace]) -> list[str]:
    """A profiler's file names have a host and a time in them, so they would differ from run to run."""
    if len(traces) == 1:
        return [""]
    traces_of_rank: dict[int | None, list[str]] = {}
    for trace in traces:
        traces_of_rank.setdefault(trace.rank, []).append(os.fspath(trace.path))
    names = []
    for trace in traces:
        own = sorted(traces_of_rank[trace.rank])
        place = f"trace {own.index(os.fspath(trace.path)) + 1}" if len(own) > 1 or trace.rank is None else ""
        names.append(f"{'' if trace.rank is None else f'rank {trace.rank}'} {place}".strip())
    return names


def _figures(trace: Trace, case: str) -> Iterator[Result]:
    like = Result(case_name=case, metric=TRACE_STEPS, value=trace.steps, flag=None if trace.is_whole else "incomplete")
    yield like
    yield from (
        replace(like, metric=f"trace_{name}_seconds", value=own, unit="seconds") for name, own in trace.parts.items()
    )


def _waited_for(traces: Sequence[Trace]) -> tuple[Trace, str] | None:
    """A collective ends for all ranks at once. So the rank that spends the least time in them comes to them last."""

    def waiting(trace: Trace) -> float:
        return trace.parts.get("communication", trace.parts.get("collective", 0)) / (trace.steps or 1)

    ranked = [trace for trace in traces if trace.rank is not None]
    last = min(ranked, key=waiting, default=None)
    others = [waiting(trace) for trace in ranked if last and trace.rank != last.rank]
    if not (last and others) or median(others) - waiting(last) < _LEAST_WAIT_SHARE * last.seconds / (last.steps or 1):
        return None
    own, theirs = quantity(waiting(last), "seconds"), quantity(median(others), "seconds")
    return last, f"The other ranks wait for rank {last.rank}: it spends {own} a step in collectives, and they {theirs}."
