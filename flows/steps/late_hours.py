"""Which landed hours to fetch again, because samples reached Prometheus after they landed."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpulake.base.logging import log
from gpulake.base.times import HOUR, Window, now
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.commits import HarvestRow
from gpulake.schemas.records.harvest import Harvest
from gpulake.schemas.telemetry.catalogue import Catalogue
from gpulake.tasks.lake.commits import list_hours, sound_hours
from gpulake.tasks.lake.store import Store
from gpulake.tasks.prometheus.client import Client
from gpulake.tasks.prometheus.errors import QueryError
from gpulake.tasks.prometheus.fetch import Fetcher
from gpulake.tasks.prometheus.harvests import has_late_samples, hours_of
from gpulake.tasks.prometheus.promql import Request, plan_queries


@dataclass(frozen=True)
class LateHours:
    resumed: Sequence[Harvest] = ()
    """Those in which a source had stopped, and now has more."""
    neighbours: Sequence[Harvest] = ()
    """Those that may have lacked the same source without showing it."""


def find_late_hours(config: Config, client: Client, store: Store, profiles: Sequence[str], window: Window) -> LateHours:
    """It looks at the window's hours that are younger than `collect.give_up_after`."""
    young = Window(now() - config.collect.give_up_after, now())
    if window.end <= young.start or young.end <= young.start:
        return LateHours()
    commits = sound_hours(store, list_hours(store, days=young))
    fetcher = Fetcher(client, Catalogue(config.metrics))
    resumed: list[Harvest] = []
    neighbours: list[Harvest] = []
    for profile in profiles:
        requests = [planned.request for planned in plan_queries(config, [profile], {})]
        landed = [
            hour
            for hour in hours_of(config, [profile], young)
            if hour.unit in commits and commits[hour.unit].profile_digest == hour.profile_digest
        ]
        asked_for = [hour for hour in landed if hour.window.end > window.start and hour.start < window.end]
        own = [hour for hour in asked_for if _has_resumed(fetcher, requests, hour, commits[hour.unit])]
        if not own:
            continue
        first = own[0].start
        for hour in landed:
            # A commit from before `stops` was recorded cannot say that the source stopped in it.
            may_have_stopped = hour.start == first - HOUR and commits[hour.unit].stops is None
            if hour not in own and (hour.start > first or may_have_stopped):
                neighbours.append(hour)
        resumed += own
    return LateHours(resumed, neighbours)


def _has_resumed(fetcher: Fetcher, requests: Sequence[Request], hour: Harvest, landed: HarvestRow) -> bool:
    try:
        return has_late_samples(fetcher, requests, hour, landed)
    except QueryError as error:
        log.warning(f"Could not look for late samples of {hour} UTC; the next collect tries again. {error}.")
        return False
