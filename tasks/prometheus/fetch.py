"""Getting every sample of a window exactly once, in requests that the server accepts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from gpulake.base.times import SECOND, Window
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.schemas.telemetry.catalogue import Catalogue
from gpulake.schemas.telemetry.series import Block, Floats, Integers, Series, usual_spacing
from gpulake.schemas.telemetry.workloads import any_of
from gpulake.tasks.prometheus.client import Client
from gpulake.tasks.prometheus.decode import Decoder
from gpulake.tasks.prometheus.errors import BadQueryError, PartialAnswerError, QueryError, TooLargeError
from gpulake.tasks.prometheus.promql import Matcher, Request, Selector, seconds

LabelSets = Sequence[Mapping[str, str]]

_MOST_POINTS = 10_000  # Servers refuse a range query of more than 11,000.
_MOST_BUFFERED_BYTES = 64 << 20
_SHORTEST_REQUEST = 10 * SECOND
_MOST_FAILURES = 3


@dataclass(frozen=True)
class Piece:
    """Some series, whole within `window`, with their samples from the margin on each side of it."""

    window: Window
    block: Block


@dataclass(frozen=True)
class _Job:
    request: Request
    window: Window
    margin: int
    problems: list[QueryError] | None
    delivered: set[int] = field(default_factory=set)
    """Series that a try which broke off has delivered for this window already."""
    known: LabelSets | None = None


class Fetcher:
    def __init__(self, client: Client, catalogue: Catalogue) -> None:
        self.client, self.catalogue = client, catalogue
        self._decoder = Decoder(catalogue, client.settings.replica_label)
        self._refused: dict[str, int] = {}

    def fetch(
        self, request: Request, window: Window, margin: int, problems: list[QueryError] | None = None
    ) -> Iterator[Piece]:
        """Pieces that tile the window for each series. They are cut only at five-minute marks.

        Given a list of `problems`, it takes what can be had and notes there what could not.
        """

        def fetch_selector(selector: Selector) -> Iterator[Piece]:
            return self._fetch(_Job(replace(request, expr=selector), window, margin, problems))

        try:
            if isinstance(request.expr, Selector):
                yield from self.client.by_metric_name(request.expr, fetch_selector)
            else:
                yield from self._fetch(_Job(request, window, margin, problems))
        except BadQueryError as error:
            raise BadQueryError(
                f'Prometheus refused query "{request.name}" with {error}. Correct its PromQL.'
            ) from None
        except QueryError as error:
            raise QueryError(f'Query "{request.name}": {error}') from None

    def _fetch(self, job: _Job) -> Iterator[Piece]:
        if sum(not isinstance(problem, PartialAnswerError) for problem in job.problems or ()) >= _MOST_FAILURES:
            return  # A server that has stalled would otherwise be waited for once a piece.
        try:
            try:
                yield from self._whole(job)
            except TooLargeError as error:
                yield from self._in_parts(job, error)
        except QueryError as error:
            if job.problems is None:
                raise
            job.problems.append(error)

    def _whole(self, job: _Job) -> Iterator[Piece]:
        length = job.window.end - job.window.start
        if length >= self._refused.get(job.request.name, length + 1) and _middle_mark(job.window):
            raise TooLargeError("A window of this length was too large before")
        for block in self._blocks(job, job.window.widened(job.margin), job.delivered):
            yield Piece(job.window, block)

    def _in_parts(self, job: _Job, error: TooLargeError) -> Iterator[Piece]:
        """Split by time, then by label, and then ask for the few series that are left bit by bit."""
        window, request = job.window, job.request
        if middle := _middle_mark(window):
            length = window.end - window.start
            self._refused[request.name] = min(length, self._refused.get(request.name, length))
            for half in (Window(window.start, middle), Window(middle, window.end)):
                yield from self._fetch(replace(job, window=half, delivered=set(job.delivered)))
            return
        if isinstance(request.expr, Selector):
            known = job.known or self.client.series(str(request.expr), window.widened(job.margin))
            if halves := _split_by_label(known, self.client.settings.replica_label):
                for matcher, part in halves:
                    yield from self._fetch(replace(job, request=request.narrowed(matcher), known=part))
                return
        block = Block.merge(list(self._bit_by_bit(job, window.widened(job.margin), error)))
        yield Piece(window, block)

    def _bit_by_bit(self, job: _Job, span: Window, error: TooLargeError) -> Iterator[Block]:
        if span.end - span.start < 2 * _SHORTEST_REQUEST:
            raise QueryError(f"{error}, even for the smallest request")
        middle = (span.start + span.end) // 2
        for half in (Window(span.start, middle), Window(middle, span.end)):
            try:
                yield from list(self._blocks(job, half, set(job.delivered)))
            except TooLargeError as again:
                yield from self._bit_by_bit(job, half, again)

    def _blocks(self, job: _Job, span: Window, delivered: set[int]) -> Iterator[Block]:
        """The samples in `span`, of series not yet `delivered`, tried again after passing failures."""
        for attempt in self.client.attempts():
            with attempt:
                for block in self._ask(job, span):
                    fresh = block.only([series.series_id not in delivered for series in block.series]).within(span)
                    delivered.update(series.series_id for series in block.series)
                    if len(fresh):
                        yield fresh

    def _ask(self, job: _Job, span: Window) -> Iterator[Block]:
        request, strict = job.request, job.problems is None
        # Thanos and VictoriaMetrics each have their own word for this.
        fields = {"partial_response": str(not strict).lower(), "deny_partial_response": str(int(strict))}
        if request.step is None:
            # Prometheus 2 includes a range's left end and Prometheus 3 does not, so ask for more and cut.
            length = -(-(span.end - span.start) // SECOND) + 1
            endpoint = "query"
            fields |= {"query": f"{request.expr}[{length}s]", "time": seconds(span.end)}
        else:
            # Mimir and Cortex move a range query onto the epoch's grid anyway.
            first, last = (
                -(-span.start // request.step) * request.step,
                (span.end - 1) // request.step * request.step,
            )
            if last < first:
                return
            if (last - first) // request.step > _MOST_POINTS:
                raise TooLargeError("The step is too small")
            endpoint = "query_range"
            fields |= {"query": str(request.expr), "start": seconds(first), "end": seconds(last)}
            fields |= {"step": seconds(request.step), "nocache": "1"}
        chunks = self.client.stream(endpoint, fields)
        if not self.client.settings.replica_label:
            yield from self._decoder.decode(chunks, request.name)
            return
        blocks: list[Block] = []
        try:
            blocks.extend(self._decoder.decode(_limited(chunks), request.name))
        except PartialAnswerError:
            yield merge_replicas(blocks)
            raise
        yield merge_replicas(blocks)


def _limited(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Replicas can be anywhere in an answer, so all of it is held at once."""
    size = 0
    for chunk in chunks:
        size += len(chunk)
        if size > _MOST_BUFFERED_BYTES:
            raise TooLargeError("The answer is too large to merge replicas in")
        yield chunk


def _middle_mark(window: Window) -> int | None:
    first, last = window.start // USAGE_INTERVAL + 1, (window.end - 1) // USAGE_INTERVAL
    return (first + last) // 2 * USAGE_INTERVAL if first <= last else None


def _split_by_label(known: LabelSets, never: str | None) -> list[tuple[Matcher, LabelSets]]:
    """A matcher and its opposite, so that a series which discovery missed is still in exactly one half."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for label in {label for labels in known for label in labels} - {never}:
        counts[label].update(labels.get(label, "") for labels in known)
    options = []
    for label, by_value in counts.items():
        chosen, size = set(), 0
        for value, count in sorted(by_value.items(), key=lambda item: (-item[1], item[0])):
            if value and 2 * (size + count) <= len(known):
                chosen.add(value)
                size += count
        if not chosen and len(by_value) > 1:
            chosen, size = {min(filter(None, by_value))}, 0
        if chosen:
            is_even = 4 * size >= len(known)
            options.append(((0 if is_even else len(known) - size), len(any_of(chosen)), label, chosen))
    if not options:
        return []
    *_, label, chosen = min(options)
    return [
        (
            Matcher(label, operator, any_of(chosen)),
            [labels for labels in known if (labels.get(label) in chosen) == inside],
        )
        for operator, inside in (("=~", True), ("!~", False))
    ]


def merge_replicas(blocks: Iterable[Block]) -> Block:
    """The fullest copy of each series, with its gaps filled from the others.

    Replicas scrape at different moments. Taking all their samples would double the rows, and a little skew
    between their clocks would make a counter seem to reset.
    """
    copies: dict[Series, list[tuple[Integers, Floats]]] = defaultdict(list)
    for block in blocks:
        for series, ts, values in block:
            copies[series].append((ts, values))
    merged = []
    for series, own in copies.items():
        (ts, values), *others = sorted(own, key=lambda copy: (-len(copy[0]), copy[0][0]))
        clearance = 0.5 * usual_spacing(ts)
        for more_ts, more_values in others:
            after = np.searchsorted(ts, more_ts)
            padded = np.concatenate(([-np.inf], ts, [np.inf]))
            in_gap = (more_ts - padded[after] > clearance) & (padded[after + 1] - more_ts > clearance)
            in_gap &= padded[after + 1] - padded[after] > 3 * clearance
            ts = np.insert(ts, after[in_gap], more_ts[in_gap])
            values = np.insert(values, after[in_gap], more_values[in_gap])
        merged.append(Block([series], np.array([0, len(ts)]), ts, values))
    return Block.merge(merged)
