"""A fleet's hours: which a window means, and whether a source stopped within one and has gone on since.

Pods come and go, so a series that ends says nothing. Remote write falls behind a whole scrape target at a time, so
it is a target whose series all end that is worth another look.
"""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from pydantic import SecretStr

from gpulake.base.errors import UsageError, option
from gpulake.base.text import compact_json, public_url
from gpulake.base.times import DAY, HOUR, Window
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.commits import HarvestRow, Stop
from gpulake.schemas.records.harvest import Harvest
from gpulake.schemas.telemetry.series import Block
from gpulake.schemas.telemetry.workloads import any_of
from gpulake.tasks.prometheus.fetch import Fetcher
from gpulake.tasks.prometheus.promql import Matcher, Request, Selector, plan_queries

_LONGEST_WINDOW = 3660 * DAY
_TENANT_HEADERS = ("x-scope-orgid", "thanos-tenant")

_INSTANCE = re.compile(r'"instance":("(?:[^"\\]|\\.)*")')


def hours_of(config: Config, profiles: Sequence[str], window: Window) -> list[Harvest]:
    """Oldest first, since those are the next to fall out of retention."""
    if window.end <= window.start:
        raise UsageError(
            f"The window from {window} ends before it starts. Check {option('start')} and {option('end')}."
        )
    if window.end - window.start > _LONGEST_WINDOW:
        raise UsageError(
            f"The window from {window} is longer than ten years. Check {option('start')} and {option('end')}."
        )
    settings = config.need_prometheus()
    blanks = []
    for name in profiles:
        requests = [planned.request for planned in plan_queries(config, [name], {})]
        # Only what decides the samples: rewording a description or respacing a selector is no new version.
        essence = compact_json(
            [{request.name: [str(request.expr), request.step] for request in requests}, settings.replica_label]
        )
        digest = hashlib.sha256(essence.encode()).hexdigest()[:12]
        margin = max(settings.margin, *(request.step or 0 for request in requests))
        blanks.append(
            Harvest(
                cluster=config.cluster,
                profile=name,
                start=0,
                profile_digest=digest,
                margin=margin,
                metrics=config.metrics,
                server=server_name(settings.url, settings.headers),
            )
        )
    starts = range(window.start // HOUR * HOUR, window.end, HOUR)
    return [replace(blank, start=start) for start in starts for blank in blanks]


def server_name(url: str, headers: Mapping[str, SecretStr]) -> str:
    """What tells one source from another: its address and, behind one address, its tenant. A header may be secret."""
    name = public_url(url).rstrip("/").removesuffix("/api/v1")
    for header, tenant in headers.items():
        if header.lower() in _TENANT_HEADERS:
            name += f" tenant {hashlib.sha256(tenant.get_secret_value().strip().encode()).hexdigest()[:8]}"
    return name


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
