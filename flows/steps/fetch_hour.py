"""A profile's hours, from Prometheus through the spool into the lake, and again if samples came late."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import pyarrow as pa

from gpulake.base.errors import SpooledError, StoreError
from gpulake.base.logging import log
from gpulake.base.times import HOUR, Window, now
from gpulake.flows.steps.land_hour import Intent, land_hour
from gpulake.schemas.config.secrets import known_secrets
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.commits import HarvestRow
from gpulake.schemas.records.harvest import Harvest, HourOutcome
from gpulake.schemas.records.measurements import Health
from gpulake.schemas.telemetry.catalogue import Catalogue
from gpulake.schemas.telemetry.validation import validate
from gpulake.tasks.engine.parallel import backlog, fan_out
from gpulake.tasks.lake.commits import list_hours, sound_hours
from gpulake.tasks.lake.redaction import redact_block, redact_health, redact_names
from gpulake.tasks.lake.samples_file import SamplesWriter
from gpulake.tasks.lake.spool import Entry, Spool
from gpulake.tasks.lake.store import Store, open_store
from gpulake.tasks.prometheus.client import Client
from gpulake.tasks.prometheus.errors import QueryError
from gpulake.tasks.prometheus.fetch import Fetcher, Piece
from gpulake.tasks.prometheus.harvests import LastSamples, has_late_samples, hours_of
from gpulake.tasks.prometheus.nodes import NodeFinder
from gpulake.tasks.prometheus.promql import SOURCE, Request, computed_types, plan_queries
from gpulake.tasks.report.terminal.progress import progress
from gpulake.tasks.summarize.hour import describe_contradicted_energy, save_margins
from gpulake.tasks.summarize.usage import Usage

# An hour that is fetched alone has its pieces written while the server works on the next query. Several hours fill
# each other's waits already, and a further thread for each only costs time and memory.
_PIECES_WAITING = 8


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


def collect_hours(config: Config, client: Client, hours: Sequence[Harvest], intent: Intent) -> Iterator[HourOutcome]:
    """Those that have settled, several at a time. Outcomes come as the hours finish."""
    if not hours:
        return
    present = client.now()
    due = []
    for hour in hours:
        if hour.window.end + config.collect.settle > present:
            yield HourOutcome(hour, "unsettled")
        else:
            due.append(hour)
    if not due:
        return
    concurrency = client.settings.concurrency
    give_up_before = present - config.collect.give_up_after
    harvester = Harvester(config, intent, client.types(), give_up_before, is_alone=min(len(due), concurrency) == 1)
    with progress("Collecting", len(due)) as advance:
        for outcome in fan_out(harvester.collect_hour, due, "collect hour", concurrency, config.collect.dask):
            yield outcome
            advance()


def catch_up(config: Config, client: Client, late: LateHours) -> Iterator[HourOutcome]:
    """The hours that show that a source stopped go last, so that they show it until its other hours are whole."""
    intent = Intent(catch_up=True)
    has_failed = False
    for outcome in collect_hours(config, client, late.neighbours, intent):
        has_failed |= outcome.result == "failed"
        yield outcome
    if not has_failed:
        yield from collect_hours(config, client, late.resumed, intent)


@dataclass
class Harvester:
    """Collects hours on any thread, or on a Dask worker, which opens connections of its own."""

    config: Config
    intent: Intent
    types: dict[str, str]
    give_up_before: int
    is_alone: bool

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def collect_hour(self, blank: Harvest) -> HourOutcome:
        with Spool(self.config).new("hour", str(blank)) as entry:
            try:
                self.intent.save(entry)
                usage = self._fetch_or_give_up(blank, entry)
            except QueryError as error:
                entry.discard()
                return HourOutcome(blank, "failed", detail=str(error))
            except BaseException:
                entry.discard()
                raise
            try:
                return land_hour(self._store, entry, usage)
            except StoreError as error:
                raise SpooledError(f"{error}\nWhat was fetched waits in the spool for `gpulake flush`.") from None

    def _fetch_or_give_up(self, blank: Harvest, entry: Entry) -> pa.Table:
        try:
            return self._fetch(blank, entry, strict=True)
        except QueryError:
            if blank.window.end > self.give_up_before:
                raise
        return self._fetch(blank, entry, strict=False)

    def _fetch(self, blank: Harvest, entry: Entry, strict: bool) -> pa.Table:
        """Seal the hour's samples, and return its usage, worked out while they streamed past.

        Unless it is `strict`, it takes what can be had of a query that fails.
        """
        entry.margins.unlink(missing_ok=True)
        planned = plan_queries(self.config, [blank.profile], {})
        catalogue = Catalogue(blank.metrics, self.types | computed_types(planned))
        usage = Usage(catalogue, blank.margin)
        last_samples, secrets = LastSamples(), known_secrets(self.config)
        nodes = NodeFinder(self._fetcher.client, blank.window)
        tallies = [_Tally(query.request) for query in planned]

        def take(piece: Piece, tally: _Tally) -> None:
            query = tally.request.name
            block = redact_block(validate(piece.block, catalogue), secrets)
            usage.add(query, block, piece.window)
            last_samples.add(query, block)
            save_margins(entry.margins, block, blank.window)
            inside = block.within(piece.window)
            writer.write(SOURCE, query, inside)
            tally.row_count += len(inside)
            tally.flagged += inside.flagged

        with SamplesWriter(entry.samples) as writer:
            with backlog(_PIECES_WAITING if self.is_alone else 0) as hand_over:
                for tally in tallies:
                    problems = None if strict else tally.problems
                    for piece in self._fetcher.fetch(tally.request, blank.window, blank.margin, problems):
                        hand_over(partial(take, Piece(piece.window, nodes.place(piece.block)), tally))
            table = usage.table()
            harvest = replace(
                blank,
                queries=[redact_health(tally.health(), secrets) for tally in tallies],
                types=redact_names(catalogue.types_used(), secrets.unmistakable),
                last_sample_at=last_samples.newest,
                stops=last_samples.before(blank.window.end),
                remark=describe_contradicted_energy(table, usage.gpus_with_energy),
            )
            writer.seal(harvest)
        return table

    @cached_property
    def _fetcher(self) -> Fetcher:
        return Fetcher(Client(self.config.need_prometheus()), Catalogue(self.config.metrics))

    @cached_property
    def _store(self) -> Store:
        store = open_store(self.config.lake)
        if not store.exists():  # The flow made it, so this is a worker on another machine.
            raise StoreError(f"This worker cannot see the lake at {store.url}. Use S3, or a shared folder.")
        return store


@dataclass
class _Tally:
    """What one query has given so far."""

    request: Request
    row_count: int = 0
    flagged: int = 0
    problems: list[QueryError] = field(default_factory=list)

    def health(self) -> Health:
        query = self.request.name
        health = Health(source=SOURCE, query=query, status="ok", row_count=self.row_count, flagged=self.flagged)
        if self.problems:
            return replace(health, status="partial" if self.row_count else "failed", detail=str(self.problems[0]))
        return health if self.row_count else replace(health, status="empty")
