"""Asking Prometheus for one run's window."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain

from gpulake.base.logging import log
from gpulake.base.times import SECOND, Window, now
from gpulake.schemas.config.benchmark import Target
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.measurements import ENOUGH_COVERAGE, Health, SourceStatus
from gpulake.schemas.records.run import Run
from gpulake.schemas.records.steps import Queried
from gpulake.schemas.telemetry.catalogue import Catalogue
from gpulake.schemas.telemetry.series import Block, Coverage, Series, usual_spacing
from gpulake.schemas.telemetry.validation import validate
from gpulake.tasks.engine import task
from gpulake.tasks.prometheus.client import Client
from gpulake.tasks.prometheus.errors import BadQueryError, PrometheusError, QueryError
from gpulake.tasks.prometheus.fetch import Fetcher, Piece
from gpulake.tasks.prometheus.nodes import NodeFinder
from gpulake.tasks.prometheus.promql import SOURCE, PlannedQuery, Request, Selector, computed_types, selectors_in
from gpulake.tasks.prometheus.target import Narrower, Spellings, pod_spellings

Write = Callable[[str, str, Block], None]

_NEIGHBOURS = 2  # One bounds a counter's increase, and the next shows whether it was moving out there.

_OVERDUE_SPACINGS = 2


@task
def query_prometheus(
    run: Run,
    config: Config,
    queries: Sequence[PlannedQuery],
    target: Target | None,
    write: Write,
    stop_waiting: Callable[[], bool],
) -> Queried:
    """Write the samples, and say how each query did. No failure here is the run's."""
    sources: list[Health] = []
    narrowed: list[str] = []
    selection, types = run.selection, {}
    try:
        client = Client(config.need_prometheus())
        fetcher = Fetcher(client, Catalogue(run.metrics, client.types() | computed_types(queries)))
        # A target's own series are watched, rather than a whole fleet's.
        late = _await_queries(_Reader(run, fetcher, target), queries, stop_waiting)
        reader = _Reader(run, fetcher, target)  # The target may have new pods by now.
        selection = reader.selection
        for planned in queries:
            if reader.narrows(planned):
                narrowed.append(planned.request.name)
            sources.append(reader.read(planned, write, is_late=planned.request.name in late))
            types = fetcher.catalogue.types_used()
    except PrometheusError as error:
        sources += [replace(_unasked(planned), detail=str(error)) for planned in queries[len(sources) :]]
    return Queried(sources=sources, types=types, selection=selection, narrowed=narrowed)


def _unasked(planned: PlannedQuery) -> Health:
    return Health(source=SOURCE, query=planned.request.name, status="failed", optional=planned.query.optional)


def _await_queries(reader: "_Reader", queries: Sequence[PlannedQuery], stop: Callable[[], bool]) -> set[str]:
    """The names of those whose last samples had not arrived when the wait ran out."""
    selectors = {
        planned.request.name: [selector for request in reader.requests(planned) for selector in selectors_in(request)]
        for planned in queries
    }
    late = await_arrival(reader.fetcher, list(chain(*selectors.values())), reader.run.lifetime.end, stop)
    return {name for name, own in selectors.items() if late.intersection(own)}


class _Reader:
    def __init__(self, run: Run, fetcher: Fetcher, target: Target | None) -> None:
        self.run, self.fetcher = run, fetcher
        self._narrower = Narrower(fetcher, run.lifetime)
        self._nodes = NodeFinder(fetcher.client, run.lifetime.widened(fetcher.client.settings.margin))
        self.selection = self._narrower.resolve(target) if target else run.selection
        self._targets_series: set[Series] = set()

    def narrows(self, planned: PlannedQuery) -> bool:
        return self.selection is not None and planned.can_be_narrowed

    def requests(self, planned: PlannedQuery) -> list[Request]:
        """The query as it stands, or once for each way of spelling the target."""
        if not self.selection or not planned.can_be_narrowed:
            return [planned.request]
        spellings = pod_spellings(self.selection) if planned.profile.narrow == "pod" else self._node_spellings
        return [planned.request.narrowed(*matchers) for matchers in spellings]

    def read(self, planned: PlannedQuery, write: Write, is_late: bool) -> Health:
        window, catalogue = self.run.window, self.fetcher.catalogue
        coverage = Coverage(window)
        problems: list[QueryError] = []
        row_count = flagged = rows_inside = 0
        try:
            for piece in self._pieces(planned, problems):
                block = validate(self._trimmed(piece), catalogue)
                write(SOURCE, planned.request.name, block)
                row_count += len(block)
                flagged += block.flagged
                rows_inside += len(block.within(window))
                for series, ts, _ in piece.block:
                    catalogue.describe(series.metric)  # so that the run keeps the server's type for it
                    coverage.add(ts)
        except BadQueryError as error:
            problems.append(QueryError(error))

        share = coverage.share if rows_inside else 0.0
        status: SourceStatus = "partial"
        if problems:
            status, detail = "partial" if row_count else "failed", str(problems[0])
        elif not row_count:
            whose = " of the target" if self.narrows(planned) else ""
            status, detail = "empty", f"It matched no series{whose} from {window}. Check its name and labels."
        elif is_late:
            detail = "Samples past the run's end had not arrived. Raise prometheus.wait."
        elif not rows_inside:
            detail = "No sample falls inside the run. If it is shorter than their spacing, try `scrape`."
        elif share < ENOUGH_COVERAGE and not planned.query.optional:
            detail = f"Its samples cover {share:.0%} of the run."
        else:
            status, detail = "ok", None
        return replace(
            _unasked(planned), status=status, row_count=row_count, flagged=flagged, coverage=share, detail=detail
        )

    @cached_property
    def _node_spellings(self) -> Spellings:
        return self._narrower.nodes(self.selection, self._targets_series) if self.selection else []

    def _pieces(self, planned: PlannedQuery, problems: list[QueryError]) -> Iterator[Piece]:
        step = planned.request.step
        margin = step * _NEIGHBOURS if step else self.fetcher.client.settings.margin
        pods = self.selection if planned.can_be_narrowed and planned.profile.narrow == "pod" else None
        found_by: dict[int, Request] = {}
        for request in self.requests(planned):
            for piece in self.fetcher.fetch(request, self.run.lifetime, margin, problems):
                wanted = [
                    found_by.setdefault(series.series_id, request) is request and (not pods or pods.matches(series))
                    for series in piece.block.series
                ]
                block = piece.block.only(wanted)
                self._targets_series.update(block.series if pods else ())
                yield Piece(piece.window, self._nodes.place(block))

    def _trimmed(self, piece: Piece) -> Block:
        """The piece's own samples and, at the run's two ends, the nearest outside."""
        lifetime = self.run.lifetime
        start = 0 if piece.window.start == lifetime.start else piece.window.start
        # An expression evaluated in the future repeats its last value.
        end = max(now(), lifetime.end) + 1 if piece.window.end == lifetime.end else piece.window.end
        return piece.block.around(lifetime, _NEIGHBOURS).within(Window(start, end))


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
