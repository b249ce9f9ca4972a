"""Noticing that a source stopped within an hour, and that more of its samples have come since.

Pods come and go, so a series that ends says nothing. Remote write falls behind a whole scrape target at a time, so
it is a target whose series all end that is worth another look.
"""

import json
import re
from collections.abc import Mapping, Sequence

from gpulake.base.times import Window
from gpulake.schemas.records.commits import HarvestRow, Stop
from gpulake.schemas.records.harvest import Harvest
from gpulake.schemas.telemetry.series import Block
from gpulake.schemas.telemetry.workloads import any_of
from gpulake.tasks.prometheus.fetch import Fetcher
from gpulake.tasks.prometheus.promql import Matcher, Request, Selector

_INSTANCE = re.compile(r'"instance":("(?:[^"\\]|\\.)*")')


class LastSamples:
    """The time of each query's newest sample from each scrape target."""

    def __init__(self) -> None:
        self._newest: dict[tuple[str, str], int] = {}

    def add(self, query: str, block: Block) -> None:
        for series, last_at in zip(block.series, block.ts[block.offsets[1:] - 1].tolist(), strict=True):
            match = _INSTANCE.search(series.labels)
            key = query, match[1] if match else '""'
            if last_at > self._newest.get(key, 0):
                self._newest[key] = last_at

    @property
    def newest(self) -> int | None:
        return max(self._newest.values(), default=None)

    def before(self, end: int) -> list[Stop]:
        stopped = sorted((key, last_at) for key, last_at in self._newest.items() if last_at < end)
        return [Stop(query, json.loads(quoted), last_at) for (query, quoted), last_at in stopped]


def has_late_samples(fetcher: Fetcher, requests: Sequence[Request], hour: Harvest, landed: HarvestRow) -> bool:
    """Whether the server has samples now that it lacked when the hour landed. It asks only about what had stopped."""
    for request in requests:
        stops = {stop.instance: stop.last_at for stop in landed.stops or () if stop.query == request.name}
        if not landed.row_count and any(len(piece.block) for piece in fetcher.fetch(request, hour.window, 0)):
            return True
        if stops and _has_gone_on(fetcher, request, stops, hour.window.end + hour.margin):
            return True
    return False


def _has_gone_on(fetcher: Fetcher, request: Request, stops: Mapping[str, int], end: int) -> bool:
    if isinstance(request.expr, Selector):
        request = request.narrowed(Matcher("instance", "=~", any_of(stops)))
    seen = LastSamples()
    for piece in fetcher.fetch(request, Window(min(stops.values()) + 1, end), 0):
        seen.add(request.name, piece.block)
    return any(stop.last_at > stops.get(stop.instance, end) for stop in seen.before(end))
