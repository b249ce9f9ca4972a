"""Which hours a window means."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

from pydantic import SecretStr

from gpulake.base.errors import UsageError
from gpulake.base.http import public_url
from gpulake.base.options import option
from gpulake.base.text import compact_json
from gpulake.base.times import DAY, HOUR, Window
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.harvest import Harvest
from gpulake.tasks.prometheus.plan import plan_queries

_LONGEST_WINDOW = 3660 * DAY
_TENANT_HEADERS = ("x-scope-orgid", "thanos-tenant")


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
