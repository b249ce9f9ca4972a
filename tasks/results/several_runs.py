"""The runs of one command. A tool's own sweep gives one for each point."""

import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from gpulake.base.times import Window
from gpulake.schemas.records.run import Run, run_id, stored_params
from gpulake.schemas.records.steps import ToolResults


def runs_of(launched: Run, points: Sequence[ToolResults]) -> list[tuple[Run, Sequence[object]]]:
    """Each with its rows of the tool's tables. The first keeps the id that the command was launched under."""
    if len(points) == 1:
        return [(launched.with_results(points[0]), points[0].tool_rows)]
    launched = replace(launched, launch_id=launched.run_id)
    timed = sorted(((point.measured, point) for point in points if point.measured), key=lambda pair: pair[0].start)
    if len(timed) == len(points):
        return list(zip(_sharing_its_life(launched, timed), (point.tool_rows for _, point in timed), strict=True))
    return list(zip(_beside_it(launched, points), [(), *(point.tool_rows for point in points)], strict=True))


def _sharing_its_life(launched: Run, timed: Sequence[tuple[Window, ToolResults]]) -> list[Run]:
    """Each has the time from the end of the one before, so that its warm-up is its own."""
    runs: list[Run] = []
    start = launched.started_at
    for measured, point in timed:
        start = min(start, measured.start)
        is_last = len(runs) == len(timed) - 1
        part = replace(
            launched,
            run_id=_new_id(start) if runs else launched.run_id,
            started_at=start,
            ended_at=launched.ended_at if is_last else measured.end,
            whole_launch=launched.lifetime,
            accounting=None,
        )
        runs.append(_with_point(part, point))
        start = measured.end
    return _numbered(runs)


def _beside_it(launched: Run, points: Sequence[ToolResults]) -> list[Run]:
    """Nothing says which part of the telemetry is whose, so it stays with a run for the whole command."""
    note = f"The tool does not say when it measured this, so the telemetry is that of run {launched.run_id}."
    runs = []
    for place, point in enumerate(points, start=1):
        at = launched.started_at + place  # so that they keep their order
        untimed = replace(
            launched,
            run_id=_new_id(at),
            started_at=at,
            ended_at=at,
            subject="unknown",
            selection=None,
            accounting=None,
            sources=(),
            required=(),
            notes=[note],
        )
        runs.append(_with_point(untimed, replace(point, measured=None, window_from="given")))
    whole = launched.with_results(ToolResults(notes=[f"The tool's {len(points)} results are runs of their own."]))
    return [whole, *_numbered(runs)]


def _with_point(run: Run, point: ToolResults) -> Run:
    return replace(run, params={**run.params, **point.params}).with_results(point)


def _numbered(runs: Sequence[Run]) -> list[Run]:
    """Points with the same parameters are repeats."""
    totals = Counter(stored_params(run.params) for run in runs)
    seen: Counter[str] = Counter()
    numbered = []
    for run in runs:
        params = stored_params(run.params)
        numbered.append(replace(run, repeat_index=run.repeat_index * totals[params] + seen[params]))
        seen[params] += 1
    return numbered


def _new_id(at: int) -> str:
    return run_id(at, secrets.token_hex(4))
