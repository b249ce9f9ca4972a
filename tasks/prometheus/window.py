"""Asking Prometheus for one run's window."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gpulake.schemas.catalogue import Catalogue
from gpulake.schemas.config import Config, Target
from gpulake.schemas.profiles import Profile, Query
from gpulake.schemas.run import ENOUGH_COVERAGE, Health, Run
from gpulake.schemas.series import GAP_SPACINGS, Block, Series, usual_spacing
from gpulake.schemas.templates import Parameters
from gpulake.schemas.times import Window, now
from gpulake.schemas.validation import validate
from gpulake.tasks.engine import task
from gpulake.tasks.prometheus.arrival import await_arrival
from gpulake.tasks.prometheus.client import Client
from gpulake.tasks.prometheus.errors import BadQueryError, PrometheusError, QueryError
from gpulake.tasks.prometheus.fetch import Fetcher, Piece
from gpulake.tasks.prometheus.promql import Request, Selector, selectors_in
from gpulake.tasks.prometheus.target import Narrower, Spellings, pod_spellings

SOURCE = "prometheus"
Write = Callable[[str, str, Block], None]

_NEIGHBOURS = 2  # One bounds a counter's increase, and the next shows whether it was moving out there.
_COVERAGE_CELLS = 1000


@dataclass(frozen=True)
class Planned:
    profile: Profile
    query: Query
    request: Request

    @property
    def is_computed(self) -> bool:
        return not isinstance(self.request.expr, Selector)


def plan_queries(config: Config, profiles: Sequence[str], values: Parameters) -> list[Planned]:
    """Raw samples come first, and node profiles last, as they need the nodes that the others find."""
    chosen = {name: config.profile(name) for name in profiles}
    uses = Counter(query for profile in chosen.values() for query in profile.queries)
    planned = [
        Planned(profile, query, Request.of(name if uses[name] == 1 else f"{profile_name}.{name}", query, values))
        for profile_name, profile in chosen.items()
        for name, query in profile.queries.items()
    ]
    return sorted(planned, key=lambda one: (one.request.step is not None, one.profile.narrow == "node"))


def computed_types(planned: Sequence[Planned]) -> dict[str, str]:
    """An expression's result goes by its query's name, and is a gauge whatever that name suggests."""
    return {one.request.name: "gauge" for one in planned if one.is_computed}


@task
def query_prometheus(
    run: Run,
    config: Config,
    planned: Sequence[Planned],
    target: Target | None,
    write: Write,
    stop: Callable[[], bool],
) -> None:
    """Write the samples, and note each query's health in `run`. No failure here is the run's."""
    healths = {
        one.request.name: Health(source=SOURCE, query=one.request.name, status="failed", optional=one.query.optional)
        for one in planned
    }
    run.sources = [health for health in run.sources if health.source != SOURCE] + list(healths.values())
    try:
        fetcher = Fetcher(Client(config.need_prometheus()), Catalogue(run.metrics))
        reader = _Reader(run, fetcher, write)
        selectors = {one.request.name: reader.awaited(one) for one in planned}
        late = await_arrival(fetcher, [s for found in selectors.values() for s in found], run.lifetime.end, stop)
        catalogue = Catalogue(
            run.metrics,
            fetcher.client.types() | {one.request.name: "gauge" for one in planned if one.is_computed},
        )
        if target:
            run.selection = reader.narrower.resolve(target)
        for one in planned:
            name = one.request.name
            reader.read(one, healths[name], is_late=bool(late.intersection(selectors[name])))
        for metric in reader.metrics:
            catalogue.describe(metric)
        run.types = catalogue.types_used() | run.types
    except PrometheusError as error:
        for health in healths.values():
            if health.status == "failed" and not health.detail:
                health.detail = str(error)


class _Reader:
    def __init__(self, run: Run, fetcher: Fetcher, write: Write) -> None:
        self._run, self._fetcher, self._write = run, fetcher, write
        self.narrower = Narrower(fetcher, run.lifetime)
        self.metrics: set[str] = set()
        self._targets_series: set[Series] = set()
        self._nodes: Spellings | None = None

    def awaited(self, planned: Planned) -> list[Selector]:
        """What to watch for arrival: the target's series, rather than a whole fleet's."""
        selection, selectors = self._run.selection, selectors_in(planned.request)
        if selection and selection.pods and planned.profile.narrow == "pod" and not planned.is_computed:
            return [selectors[0].narrowed(*matchers) for matchers in pod_spellings(selection)]
        return selectors

    def read(self, planned: Planned, health: Health, is_late: bool) -> None:
        window = self._run.window
        cells = np.linspace(window.start, window.end, 2 * _COVERAGE_CELLS + 1)[1::2]
        covered, has_own = np.zeros(_COVERAGE_CELLS, bool), False
        problems: list[QueryError] = []
        try:
            for piece in self._pieces(planned, problems):
                block = validate(self._trimmed(piece), self._fetcher.catalogue)
                self._write(SOURCE, health.query, block)
                self.metrics.update(one.metric for one in block.series)
                health.row_count += len(block)
                health.flagged += block.flagged
                has_own |= bool(len(block.within(window)))
                for _, ts, _ in piece.block if not covered.all() else ():
                    steps = np.concatenate(([np.inf], np.diff(ts), [np.inf]))
                    covered |= steps[np.searchsorted(ts, cells)] < min(GAP_SPACINGS * usual_spacing(ts), 2**62)
        except (QueryError, BadQueryError) as error:
            problems.append(QueryError(error))
        health.coverage = float(covered.mean()) if has_own else 0.0
        if problems:
            health.status, health.detail = "partial" if health.row_count else "failed", str(problems[0])
        elif not health.row_count:
            whose = " of the target" if health.query in self._run.narrowed else ""
            health.status, health.detail = (
                "empty",
                f"It matched no series{whose} from {window}. Check its name and labels.",
            )
        elif is_late:
            health.status, health.detail = (
                "partial",
                "Samples past the run's end had not arrived. Raise prometheus.wait.",
            )
        elif not has_own:
            health.status = "partial"
            health.detail = "No sample falls inside the run, which is shorter than their spacing. Try `scrape`."
        elif health.coverage < ENOUGH_COVERAGE and not health.optional:
            health.status, health.detail = "partial", f"Its samples cover {health.coverage:.0%} of the run."
        else:
            health.status = "ok"

    def _pieces(self, planned: Planned, problems: list[QueryError]) -> Iterator[Piece]:
        request, lifetime, selection = planned.request, self._run.lifetime, self._run.selection
        margin = request.step * _NEIGHBOURS if request.step else self._fetcher.client.settings.margin
        if not selection or planned.profile.narrow == "none" or planned.is_computed:
            yield from self._fetcher.fetch(request, lifetime, margin, problems)
            return
        by_pod = planned.profile.narrow == "pod"
        if not by_pod and self._nodes is None:
            self._nodes = self.narrower.nodes(selection, self._targets_series)
        self._run.narrowed.append(request.name)
        earlier: dict[int, int] = {}
        for index, matchers in enumerate(pod_spellings(selection) if by_pod else self._nodes or []):
            for piece in self._fetcher.fetch(request.narrowed(*matchers), lifetime, margin, problems):
                wanted = [
                    earlier.setdefault(one.series_id, index) == index and (not by_pod or selection.matches(one))
                    for one in piece.block.series
                ]
                block = piece.block.only(wanted)
                self._targets_series.update(block.series if by_pod else ())
                yield Piece(piece.window, block)

    def _trimmed(self, piece: Piece) -> Block:
        """The piece's own samples and, at the run's two ends, the nearest outside."""
        lifetime = self._run.lifetime
        start = 0 if piece.window.start == lifetime.start else piece.window.start
        # An expression evaluated in the future repeats its last value.
        end = max(now(), lifetime.end) + 1 if piece.window.end == lifetime.end else piece.window.end
        return piece.block.around(lifetime, _NEIGHBOURS).within(Window(start, end))
