"""Asking Prometheus for one run's window."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from gpulake.base.times import Window, now
from gpulake.schemas.config.benchmark import Target
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.run import ENOUGH_COVERAGE, Health, Run, SourceStatus
from gpulake.schemas.telemetry.catalogue import Catalogue
from gpulake.schemas.telemetry.series import Block, Coverage, Series
from gpulake.schemas.telemetry.validation import validate
from gpulake.tasks.engine import task
from gpulake.tasks.prometheus.arrival import await_arrival
from gpulake.tasks.prometheus.client import Client
from gpulake.tasks.prometheus.errors import BadQueryError, PrometheusError, QueryError
from gpulake.tasks.prometheus.fetch import Fetcher, Piece
from gpulake.tasks.prometheus.plan import SOURCE, Planned, computed_types
from gpulake.tasks.prometheus.promql import Request, selectors_in
from gpulake.tasks.prometheus.target import Narrower, Spellings, pod_spellings

Write = Callable[[str, str, Block], None]

_NEIGHBOURS = 2  # One bounds a counter's increase, and the next shows whether it was moving out there.


@task
def query_prometheus(
    run: Run, config: Config, planned: Sequence[Planned], target: Target | None, write: Write, stop: Callable[[], bool]
) -> None:
    """Write the samples, and note each query's health in `run`. No failure here is the run's."""
    healths = [
        Health(source=SOURCE, query=one.request.name, status="failed", optional=one.query.optional) for one in planned
    ]
    run.sources = [health for health in run.sources if health.source != SOURCE] + healths
    try:
        client = Client(config.need_prometheus())
        catalogue = Catalogue(run.metrics, client.types() | computed_types(planned))
        fetcher = Fetcher(client, catalogue)
        # A target's own series are watched, rather than a whole fleet's. It may have new pods by the end.
        watcher = _Reader(run, fetcher, target)
        awaited = [[found for request in watcher.requests(one) for found in selectors_in(request)] for one in planned]
        late = await_arrival(fetcher, [found for some in awaited for found in some], run.lifetime.end, stop)
        reader = _Reader(run, fetcher, target)
        for one, health, selectors in zip(planned, healths, awaited, strict=True):
            reader.read(one, health, write, is_late=bool(late.intersection(selectors)))
            run.types = catalogue.types_used() | run.types
    except PrometheusError as error:
        for health in healths:
            if health.status == "failed" and not health.detail:
                health.detail = str(error)


class _Reader:
    def __init__(self, run: Run, fetcher: Fetcher, target: Target | None) -> None:
        self._run, self._fetcher = run, fetcher
        self._narrower = Narrower(fetcher, run.lifetime)
        self._selection = run.selection = self._narrower.resolve(target) if target else run.selection
        self._targets_series: set[Series] = set()

    def requests(self, planned: Planned) -> list[Request]:
        """The query as it stands, or once for each way of spelling the target."""
        if not self._selection or not planned.can_be_narrowed:
            return [planned.request]
        spellings = pod_spellings(self._selection) if planned.profile.narrow == "pod" else self._node_spellings
        return [planned.request.narrowed(*matchers) for matchers in spellings]

    def read(self, planned: Planned, health: Health, write: Write, is_late: bool) -> None:
        window, catalogue = self._run.window, self._fetcher.catalogue
        coverage, has_own, problems = Coverage(window), False, list[QueryError]()
        if self._selection and planned.can_be_narrowed:
            self._run.narrowed.append(health.query)
        try:
            for piece in self._pieces(planned, problems):
                write(SOURCE, health.query, block := validate(self._trimmed(piece), catalogue))
                health.row_count += len(block)
                health.flagged += block.flagged
                has_own |= bool(len(block.within(window)))
                for series, ts, _ in piece.block:
                    catalogue.describe(series.metric)  # so that the run keeps the server's type for it
                    coverage.add(ts)
        except BadQueryError as error:
            problems.append(QueryError(error))
        health.coverage = coverage.share if has_own else 0.0
        health.status, health.detail = self._judge(health, problems, is_late, has_own)

    @cached_property
    def _node_spellings(self) -> Spellings:
        return self._narrower.nodes(self._selection, self._targets_series) if self._selection else []

    def _judge(
        self, health: Health, problems: Sequence[QueryError], is_late: bool, has_own: bool
    ) -> tuple[SourceStatus, str | None]:
        if problems:
            return "partial" if health.row_count else "failed", str(problems[0])
        if not health.row_count:
            whose = " of the target" if health.query in self._run.narrowed else ""
            return "empty", f"It matched no series{whose} from {self._run.window}. Check its name and labels."
        if is_late:
            return "partial", "Samples past the run's end had not arrived. Raise prometheus.wait."
        if not has_own:
            return "partial", "No sample falls inside the run. If it is shorter than their spacing, try `scrape`."
        if (health.coverage or 0) < ENOUGH_COVERAGE and not health.optional:
            return "partial", f"Its samples cover {health.coverage:.0%} of the run."
        return "ok", None

    def _pieces(self, planned: Planned, problems: list[QueryError]) -> Iterator[Piece]:
        step = planned.request.step
        margin = step * _NEIGHBOURS if step else self._fetcher.client.settings.margin
        pods = self._selection if planned.can_be_narrowed and planned.profile.narrow == "pod" else None
        found_by: dict[int, Request] = {}
        for request in self.requests(planned):
            for piece in self._fetcher.fetch(request, self._run.lifetime, margin, problems):
                wanted = [
                    found_by.setdefault(one.series_id, request) is request and (not pods or pods.matches(one))
                    for one in piece.block.series
                ]
                block = piece.block.only(wanted)
                self._targets_series.update(block.series if pods else ())
                yield Piece(piece.window, block)

    def _trimmed(self, piece: Piece) -> Block:
        """The piece's own samples and, at the run's two ends, the nearest outside."""
        lifetime = self._run.lifetime
        start = 0 if piece.window.start == lifetime.start else piece.window.start
        # An expression evaluated in the future repeats its last value.
        end = max(now(), lifetime.end) + 1 if piece.window.end == lifetime.end else piece.window.end
        return piece.block.around(lifetime, _NEIGHBOURS).within(Window(start, end))
