"""From profiles to the requests that they stand for."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from gpulake.schemas.config.settings import Config
from gpulake.schemas.telemetry.profiles import Profile, Query
from gpulake.schemas.templates import Parameters
from gpulake.tasks.prometheus.promql import Request, Selector

SOURCE = "prometheus"


@dataclass(frozen=True)
class PlannedQuery:
    profile: Profile
    query: Query
    request: Request

    @property
    def is_computed(self) -> bool:
        return not isinstance(self.request.expr, Selector)

    @property
    def can_be_narrowed(self) -> bool:
        return self.profile.narrow != "none" and not self.is_computed


def plan_queries(config: Config, profiles: Sequence[str], values: Parameters) -> list[PlannedQuery]:
    """Raw samples come first, and node profiles last, as they need the nodes that the others find."""
    chosen = {name: config.profile(name) for name in profiles}
    uses = Counter(query for profile in chosen.values() for query in profile.queries)
    planned = [
        PlannedQuery(profile, query, Request.of(name if uses[name] == 1 else f"{profile_name}.{name}", query, values))
        for profile_name, profile in chosen.items()
        for name, query in profile.queries.items()
    ]
    return sorted(planned, key=lambda query: (query.request.step is not None, query.profile.narrow == "node"))


def computed_types(planned: Sequence[PlannedQuery]) -> dict[str, str]:
    """An expression's result goes by its query's name, and is a gauge whatever that name suggests."""
    return {query.request.name: "gauge" for query in planned if query.is_computed}
