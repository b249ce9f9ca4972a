"""One profile's hour, from Prometheus through the spool into the lake."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic import BaseModel

from gpulake.base.errors import SpooledError, StoreError
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.harvest import Harvest, HourOutcome
from gpulake.schemas.records.run import Health
from gpulake.schemas.tables import FLEET_SAMPLES, HARVESTS
from gpulake.schemas.telemetry.catalogue import Catalogue
from gpulake.schemas.telemetry.validation import validate
from gpulake.tasks.lake.commits import Commit, is_sound, read_commit
from gpulake.tasks.lake.keys import key_of
from gpulake.tasks.lake.publish import Derived, fetch_whole_samples, publish
from gpulake.tasks.lake.samples_file import SamplesWriter, read_record
from gpulake.tasks.lake.spool import Entry, Spool
from gpulake.tasks.lake.store import Store, open_store
from gpulake.tasks.prometheus.client import Client
from gpulake.tasks.prometheus.errors import QueryError
from gpulake.tasks.prometheus.fetch import Fetcher
from gpulake.tasks.prometheus.plan import SOURCE, computed_types, plan_queries
from gpulake.tasks.summarize.hour import describe_hour, save_margins, usage_from_file
from gpulake.tasks.summarize.usage import Usage

_INTENT = "intent.json"
_MARGINS = "margins"


class Intent(BaseModel):
    """Kept in the spool, so that `flush` finishes what was asked for."""

    refresh: bool = False
    force: bool = False


@dataclass
class Harvester:
    """Collects hours on any thread, or on a Dask worker, which opens connections of its own."""

    config: Config
    intent: Intent
    types: dict[str, str]
    give_up_before: int

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def collect_hour(self, blank: Harvest) -> HourOutcome:
        with Spool(self.config).new("hour", str(blank)) as entry:
            try:
                entry.save(_INTENT, self.intent)
                usage = self._fetch_or_give_up(blank, entry)
            except BaseException as error:
                entry.discard()
                if isinstance(error, QueryError):
                    return HourOutcome(blank, "failed", detail=str(error))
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
        """Seal the hour's samples, and return its usage, worked out while they streamed past."""
        harvest, margins = blank.model_copy(update={"queries": []}), entry.folder / _MARGINS
        margins.unlink(missing_ok=True)
        planned = plan_queries(self.config, [harvest.profile], {})
        catalogue = Catalogue(harvest.metrics, self.types | computed_types(planned))
        usage = Usage(catalogue, harvest.margin)
        with SamplesWriter(entry.samples) as writer:
            for request in (one.request for one in planned):
                health, problems = Health(source=SOURCE, query=request.name, status="ok"), list[QueryError]()
                for piece in self._fetcher.fetch(request, harvest.window, harvest.margin, None if strict else problems):
                    block = validate(piece.block, catalogue)
                    usage.add(request.name, block, piece.window)
                    save_margins(margins, block, harvest.window)
                    writer.write(SOURCE, request.name, own := block.within(piece.window))
                    health.row_count += len(own)
                    health.flagged += own.flagged
                if problems:
                    health.status, health.detail = "partial" if health.row_count else "failed", str(problems[0])
                elif not health.row_count:
                    health.status = "empty"
                harvest.queries.append(health)
            harvest.types = catalogue.types_used()
            writer.seal(harvest)
        return usage.table()

    @cached_property
    def _fetcher(self) -> Fetcher:
        return Fetcher(Client(self.config.need_prometheus()), Catalogue(self.config.metrics))

    @cached_property
    def _store(self) -> Store:
        store = open_store(self.config.lake)
        if not store.exists():  # The flow made it, so this is a worker on another machine.
            raise StoreError(f"This worker cannot see the lake at {store.url}. Use S3, or a shared folder.")
        return store


def land_hour(store: Store, entry: Entry, usage: pa.Table | None = None) -> HourOutcome:
    """Land a sealed hour, unless the lake has it already or would lose by it."""
    harvest = Harvest.model_validate_json(read_record(entry.samples))
    intent = Intent.model_validate_json((entry.folder / _INTENT).read_bytes())
    replace = False
    if commit := read_commit(store, HARVESTS, harvest.unit):
        sound = is_sound(store, harvest.unit, commit)
        loss = _loss(commit, harvest, intent.force)
        # An hour whose replacement was cut short is mended from the samples that it has.
        is_mendable = not sound and loss and fetch_whole_samples(store, key_of(FLEET_SAMPLES, harvest.unit), entry)
        if (sound and not intent.refresh) or (loss and not is_mendable):
            entry.discard()
            return (
                HourOutcome(harvest, "present")
                if sound and not intent.refresh
                else HourOutcome(harvest, "kept", detail=loss)
            )
        replace = not loss

    def derive(samples: Path) -> Derived:
        is_known = usage is not None and samples == entry.samples
        return describe_hour(samples, usage if is_known else usage_from_file(samples, entry.folder / _MARGINS))

    row = publish(
        store, entry, HARVESTS, harvest.unit, derive, replace_samples=replace, replace_commit=bool(commit)
    ).commit_row
    entry.discard()
    problems = [f'Query "{one["query"]}": {one["detail"]}' for one in json.loads(row["queries"]) if one["detail"]]
    return HourOutcome(harvest, row["status"], row["row_count"], row["flagged"], next(iter(problems), None))


def _loss(commit: Commit, harvest: Harvest, force: bool) -> str | None:
    """What replacing the committed hour would cost, unless that is accepted."""
    if commit.row.get("row_count") and not harvest.row_count:
        return "Prometheus has nothing for it any more"
    if harvest.problems and commit.row.get("status") == "ok":
        return f"The new copy is partial. {harvest.problems[0].detail}"
    rows = {query.query: query.row_count for query in harvest.queries}
    for before in [] if force else json.loads(commit.row.get("queries", "[]")):
        if (now := rows.get(before["query"], 0)) < before["row_count"]:
            change = f"from {before['row_count']:,} rows to {now:,}"
            return f'Query "{before["query"]}" would go {change}. --refresh --force accepts that'
    return None
