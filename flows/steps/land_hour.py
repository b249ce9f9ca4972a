"""A sealed hour, from the spool into the lake."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from gpulake.base.errors import option
from gpulake.schemas.records.commits import HarvestRow
from gpulake.schemas.records.declaring import from_json
from gpulake.schemas.records.harvest import Harvest, HourOutcome, HourResult
from gpulake.schemas.tables import FLEET_SAMPLES, HARVESTS
from gpulake.tasks.lake.commits import list_hours, read_commit
from gpulake.tasks.lake.keys import key_of
from gpulake.tasks.lake.publish import Derived, fetch_whole_samples, publish
from gpulake.tasks.lake.samples_file import read_record
from gpulake.tasks.lake.spool import Entry
from gpulake.tasks.lake.store import Store
from gpulake.tasks.summarize.hour import describe_hour, usage_from_file

_INTENT = "intent.json"


@dataclass(frozen=True)
class Intent:
    """Kept in the spool, so that `flush` finishes what was asked for."""

    refresh: bool = False
    force: bool = False
    catch_up: bool = False
    """Replace an hour only if the server has more of it now."""

    def save(self, entry: Entry) -> None:
        entry.save(_INTENT, self)


def land_hour(store: Store, entry: Entry, usage: pa.Table | None = None) -> HourOutcome:
    """Land it, unless the lake has it already or would lose by it. `usage` saves deriving that again."""
    harvest = read_record(entry.samples, Harvest)
    intent = from_json(Intent, (entry.folder / _INTENT).read_bytes())
    commit = read_commit(store, HARVESTS, harvest.unit)
    loss = _loss(commit.row, harvest, intent.force) if commit and commit.row else None
    if commit:
        is_sound = commit.agrees_with(store, list_hours(store, harvest.partition))
        is_wanted = intent.refresh or (intent.catch_up and commit.row is not None and _has_more(harvest, commit.row))
        if is_sound and not is_wanted:
            entry.discard()
            return HourOutcome(harvest, "present")
        # An hour whose replacement was cut short is mended from the samples that it has.
        if loss and (is_sound or not fetch_whole_samples(store, key_of(FLEET_SAMPLES, harvest.unit), entry)):
            entry.discard()
            return HourOutcome(harvest, "kept", detail=loss)

    def derive(samples: Path) -> Derived[HarvestRow]:
        if usage is not None and samples == entry.samples:
            return describe_hour(samples, usage)
        return describe_hour(samples, usage_from_file(samples, entry.margins))

    is_replacement = commit is not None
    row = publish(
        store,
        entry,
        HARVESTS,
        harvest.unit,
        derive,
        replace_samples=is_replacement and not loss,
        replace_commit=is_replacement,
    ).commit_row
    entry.discard()
    problems = [f'Query "{query.query}": {query.detail}' for query in row.queries if query.detail]
    result: HourResult = "caught_up" if intent.catch_up and row.status == "ok" else row.status
    detail = problems[0] if problems else None
    return HourOutcome(harvest, result, row.row_count, row.flagged, detail, row.stopped_at, row.remark)


def _has_more(harvest: Harvest, committed: HarvestRow) -> bool:
    """More rows, or a sample past the hour's end where there was none, which completes its last five minutes."""
    return harvest.row_count > committed.row_count or list(harvest.stops or ()) != list(committed.stops or ())


def _loss(committed: HarvestRow, harvest: Harvest, force: bool) -> str | None:
    """What replacing the committed hour would cost, unless that is accepted."""
    if committed.row_count and not harvest.row_count:
        return "Prometheus has nothing for it any more"
    if harvest.problems and committed.status == "ok":
        return f"The new copy is partial. {harvest.problems[0].detail}"
    if force:
        return None
    new_counts = {health.query: health.row_count for health in harvest.queries}
    for before in committed.queries:
        count = new_counts.get(before.query, 0)
        if count < before.row_count:
            change = f"from {before.row_count:,} rows to {count:,}"
            return f'Query "{before.query}" would go {change}. {option("refresh")} with {option("force")} accepts that'
    return None
