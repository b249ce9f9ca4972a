"""Waiting until a window's samples have reached Prometheus."""

import time
from collections.abc import Callable, Sequence

from gpulake.base.logging import log
from gpulake.base.times import SECOND, Window, now
from gpulake.schemas.telemetry.series import usual_spacing
from gpulake.tasks.prometheus.errors import BadQueryError, QueryError
from gpulake.tasks.prometheus.fetch import Fetcher
from gpulake.tasks.prometheus.promql import Request, Selector

_OVERDUE_SPACINGS = 2


def await_arrival(fetcher: Fetcher, selectors: Sequence[Selector], end: int, stop: Callable[[], bool]) -> set[Selector]:
    """Wait until each series has a sample past `end` or has plainly stopped, and return the selectors for
    which that was still not so when the wait ran out."""
    deadline = end + fetcher.client.settings.wait
    if now() >= deadline:
        return set()
    waiting = _unsettled(fetcher, set(selectors), end)
    if waiting:
        log.info("Waiting for Prometheus to have samples past the end of the run")
    pause = 0.25
    while waiting and now() < deadline and not stop():
        time.sleep(min(pause, max(deadline - now(), 0) / SECOND))
        pause = min(pause * 1.5, 3)
        waiting = _unsettled(fetcher, waiting, end)
    return waiting


def _unsettled(fetcher: Fetcher, selectors: set[Selector], end: int) -> set[Selector]:
    margin = fetcher.client.settings.margin
    recent = Window(end - margin, max(now(), end) + SECOND)
    # `up` keeps coming when a target has stopped, and so shows how far the server has got.
    newest = max(
        (round(float(sample["value"][1]) * SECOND) for sample in fetcher.client.instant("max(timestamp(up))")),
        default=0,
    )
    needed: dict[Selector, float] = {}
    for selector in selectors:
        overdue_at, seen = [], False
        try:
            for piece in fetcher.fetch(Request("arrival", selector), recent, 0):
                for _, ts, _ in piece.block:
                    newest, seen = max(newest, int(ts[-1])), True
                    if ts[-1] < end and piece.window.end == recent.end:
                        overdue_at.append(ts[-1] + min(_OVERDUE_SPACINGS * usual_spacing(ts), margin / 2))
        except (QueryError, BadQueryError):
            continue  # The real query will report it.
        needed[selector] = max(overdue_at, default=0) if seen else end
    return {selector for selector, moment in needed.items() if newest < moment}
