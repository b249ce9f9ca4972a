"""The difference between two sides, divided into causes that add up to it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from gpulake.schemas.records.training import (
    ENDING,
    PAUSES,
    STARTUP,
    STEADY,
    STEADY_STEPS,
    STEP_SECONDS,
    TRACE_STEPS,
    Cause,
    CauseName,
    Explanation,
    Per,
)
from gpulake.tasks.advise.why.sides import Side
from gpulake.tasks.advise.why.within_steps import (
    TRACE_PARTS,
    by_traces,
    in_seconds,
    largest_kernels,
    trace_part,
    went,
    within,
)

_DURATION = "duration_seconds"
_LATENCY, _FIRST_TOKEN, _QUEUE = (
    f"signal:{name}_seconds" for name in ("request_latency", "time_to_first_token", "request_queue")
)

# Without a history to show the noise, a cause must be this much of its own earlier time, and half that of the whole.
_SHARE_OF_OWN, _SHARE_OF_STEPS = 0.2, 0.05
_SHARE_WITH_HISTORY, _DEVIATIONS = 0.01, 3
_SHARE_IN_TRACES = 0.02

Figures = Mapping[str, float]


class _Part(NamedTuple):
    seconds_of: Callable[[Figures], float]
    words: str


class _View(NamedTuple):
    """One way to divide a run's time."""

    per: Per
    needs: tuple[str, ...]
    parts: Mapping[CauseName, _Part]
    to_learn_more: str = ""


def _sum_of(*names: str) -> Callable[[Figures], float]:
    return lambda run: sum(run.get(name, 0) for name in names)


def _slow_first_steps(run: Figures) -> float:
    return 0 if ENDING in run else run.get(STARTUP, 0)


def _outside_steps(run: Figures) -> float:
    return max(run.get(_DURATION, 0) - run[STEADY] - run[PAUSES] - _slow_first_steps(run), 0)


_IN_STEPS: dict[CauseName, _Part] = {
    "steps": _Part(_sum_of(STEADY), "The time in steady steps"),
    "pauses": _Part(_sum_of(PAUSES), "The time in pauses between steps"),
}
_PROFILE = "Save a PyTorch profiler's trace of a few steps in output_dir, in both runs, to see which kernels changed."
_LOG_STEPS = "Log each step, as docs/why.md shows, to tell start-up, steps and pauses apart."
_VIEWS = (
    _View(
        "request",
        (_LATENCY, _FIRST_TOKEN),
        {
            "queueing": _Part(_sum_of(_QUEUE), "By the server's metrics, a request's wait"),
            "prefill": _Part(
                lambda run: run[_FIRST_TOKEN] - run.get(_QUEUE, 0),
                "By the server's metrics, the time to the first token less any wait that they show",
            ),
            "decoding": _Part(
                lambda run: run[_LATENCY] - run[_FIRST_TOKEN], "By the server's metrics, the time after the first token"
            ),
        },
    ),
    _View(
        "run",
        (STEADY_STEPS, ENDING),
        {
            "startup": _Part(_sum_of(STARTUP), "The time until its steps were steady"),
            **_IN_STEPS,
            "ending": _Part(_sum_of(ENDING), "The time after its last step"),
        },
        _PROFILE,
    ),
    _View(
        "run",
        (STEADY_STEPS,),
        {
            "startup": _Part(_slow_first_steps, "The time in its slow first steps"),
            **_IN_STEPS,
            "unexplained": _Part(_outside_steps, "The time outside its steps, which have no time of day"),
        },
        _PROFILE,
    ),
    _View("run", (_DURATION,), {"unexplained": _Part(_sum_of(_DURATION), "Its measured phase")}, _LOG_STEPS),
    _View("step", (TRACE_STEPS,), {cause: _Part(_sum_of(*names), "") for cause, names in TRACE_PARTS.items()}),
)


def explain(now: Side, before: Side | None) -> Explanation | None:
    """None if the two have no time in common. It names no runs yet."""
    sides = [now, before] if before else [now]
    view = next((view for view in _VIEWS if all(side.has(name) for side in sides for name in view.needs)), None)
    if view is None:
        return None
    parts = [(cause, _mean(before, part) if before else None, _mean(now, part)) for cause, part in view.parts.items()]
    parts = [(cause, was, has) for cause, was, has in parts if was or has]
    if before:
        causes = _with_unexplained(
            list(_differences(view, before, now)), sum(has - (was or 0) for _, was, has in parts)
        )
    else:
        causes = [Cause(cause=cause, seconds=has, evidence=_describe(view, cause, now)) for cause, _, has in parts]
    is_quicker = sum(has - (1 - _SHARE_OF_STEPS) * (was or 0) for _, was, has in parts) < 0
    has_traces = all(side.has(TRACE_STEPS) for side in sides)
    return Explanation(
        run_ids=(),
        against=(),
        per=view.per,
        causes=[
            replace(own, per=view.per) for own in sorted(causes, key=lambda own: own.seconds, reverse=not is_quicker)
        ],
        parts=parts,
        to_learn_more="" if has_traces and view.to_learn_more == _PROFILE else view.to_learn_more,
    )


def _mean(side: Side, part: _Part) -> float:
    return sum(map(part.seconds_of, side.runs)) / len(side.runs)


def _describe(view: _View, cause: CauseName, side: Side) -> str:
    if view.per == "step":
        return largest_kernels(side, cause)
    words = f"{view.parts[cause].words}."
    if cause == "steps":
        words = f"{side[STEADY_STEPS]:,.0f} steady steps of {in_seconds(side[STEADY] / side[STEADY_STEPS])}."
    if cause in ("steps", "unexplained") and side.has(TRACE_STEPS):
        traced = (f"{own} {in_seconds(trace_part(side, own))}" for own in TRACE_PARTS if trace_part(side, own))
        words += f" In its trace, a step has {', '.join(traced)}."
    return words


def _differences(view: _View, before: Side, now: Side) -> Iterator[Cause]:
    whole = sum(_mean(before, part) for part in view.parts.values())
    if view.per == "step":
        causes = by_traces(before, now)
        if any(
            abs(own.seconds) > max(_SHARE_IN_TRACES * whole, _SHARE_OF_STEPS * trace_part(before, own.cause))
            for own in causes
        ):
            yield from causes
        return
    for cause, part in view.parts.items():
        was, has = _mean(before, part), _mean(now, part)
        if cause == "steps":
            yield from _of_steps(before, now, whole)
        elif cause == "unexplained":
            earlier = list(map(part.seconds_of, before.runs))
            if len(view.parts) == 1 and _stands_out(has - was, earlier, before, whole, _SHARE_OF_STEPS):
                traced = before.has(TRACE_STEPS) and now.has(TRACE_STEPS)
                yield from within(has - was, now[TRACE_STEPS] if traced else 1, has, before, now)
        elif _stands_out(has - was, list(map(part.seconds_of, before.runs)), before, whole, _SHARE_OF_OWN):
            yield Cause(cause=cause, seconds=has - was, evidence=f"{part.words} went {went(was, has)}.")


def _of_steps(before: Side, now: Side, whole: float) -> Iterator[Cause]:
    """The time that its own steps took longer stands apart from that of making more or fewer of them."""
    steps, (was, has) = now[STEADY_STEPS], (side[STEADY] / side[STEADY_STEPS] for side in (before, now))
    slower, more = (has - was) * steps, (steps - before[STEADY_STEPS]) * was
    if abs(more) > _SHARE_OF_STEPS * whole:
        yield Cause(
            cause="step_count",
            seconds=more,
            evidence=f"It made {steps:,.0f} steady steps, and the baseline {before[STEADY_STEPS]:,.0f}.",
        )
    # Where one run's steps vary widely, so does their mean from run to run.
    spread = before[f"{STEP_SECONDS} p99"] / (before[f"{STEP_SECONDS} p50"] or 1) - 1
    least_share = min(max(spread / 3, _SHARE_OF_STEPS), _SHARE_OF_OWN)
    earlier = [run[STEADY] / run[STEADY_STEPS] * steps for run in before.runs]
    if not _stands_out(slower, earlier, before, whole, least_share):
        return
    pace = f"A step went {went(was, has)}."
    known = [
        own
        for own in within(slower, steps, now[STEADY], before, now)
        if abs(own.seconds) >= _SHARE_OF_STEPS * abs(slower)
    ]
    yield from (replace(own, evidence=f"{pace} {own.evidence}") for own in known)
    if abs(rest := slower - sum(own.seconds for own in known)) >= _SHARE_OF_STEPS * abs(slower):
        yield Cause(cause="steps", seconds=rest, evidence=f"{pace} Nothing that was recorded says why, for this part.")


def _stands_out(difference: float, earlier: Sequence[float], before: Side, whole: float, share_of_own: float) -> bool:
    noise = before.noise(earlier)
    if noise is None:
        return abs(difference) > share_of_own * max(whole / 2, earlier[-1])
    return abs(difference) > max(_SHARE_WITH_HISTORY * whole, _DEVIATIONS * noise)


def _with_unexplained(causes: Sequence[Cause], difference: float) -> list[Cause]:
    evidence = "What is left, with the changes that do not stand out from noise."
    if not causes:
        evidence = "Nothing that was recorded differs by more than its noise, or accounts for this."
    rest = round(difference - sum(own.seconds for own in causes), 9) + 0.0
    return [*causes, Cause(cause="unexplained", seconds=rest, evidence=evidence)]
