"""A sealed run, from the spool into the lake."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpulake.base.errors import StoreError
from gpulake.base.logging import log
from gpulake.base.secrets.files import redact_file
from gpulake.schemas.config.secrets import known_secrets
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.commits import RunDetails, RunRow
from gpulake.schemas.records.run import Run
from gpulake.schemas.tables.runs import RESULTS, RUNS, SOURCES
from gpulake.tasks.engine import task
from gpulake.tasks.lake.keys import list_units
from gpulake.tasks.lake.logs import LogTail, log_tail, shorten
from gpulake.tasks.lake.publish import Derived, publish
from gpulake.tasks.lake.spool import Entry
from gpulake.tasks.lake.store import Store
from gpulake.tasks.summarize.run import summarize_run


@dataclass(frozen=True)
class LandedRun:
    run: Run
    details: RunDetails
    log_tails: Sequence[LogTail]
    """Of a run that did not succeed."""
    outage: str | None
    """Why the store did not take it. It then waits in the spool."""


def land_run(store: Store, entry: Entry, run: Run, config: Config) -> LandedRun:
    secrets = entry.secrets(known_secrets(config))
    for path in entry.attachments.glob("*.log"):
        shorten(path)
        redact_file(path, secrets, scratch=entry.folder / "redacted")
    logs = [] if run.status == "succeeded" else sorted(entry.attachments.glob("*.log"))
    tails = [log_tail(path) for path in logs]

    outage = None
    try:
        derived = land(store, entry, run)
    except StoreError as error:
        outage = str(error)
        derived = summarize_run(entry.samples)
    results, sources = RESULTS.to_records(derived.tables[RESULTS]), SOURCES.to_records(derived.tables[SOURCES])
    return LandedRun(run, RunDetails(derived.commit_row, results, sources), tails, outage)


@task
def land(store: Store, entry: Entry, run: Run) -> Derived[RunRow]:
    derived = publish(store, entry, RUNS, run.unit, summarize_run)
    entry.discard()
    return derived


def check_store(store: Store) -> None:
    """A lake of a newer format is refused before any work is done. One that is down is no reason to stop."""
    try:
        store.exists()
    except StoreError as error:
        log.warning(f"{error} Until then, data waits in the spool.")


def landed_units(store: Store, partition: str = "") -> list[str]:
    try:
        return list(list_units(store, RUNS, partition))
    except StoreError:
        return []  # Landing one again later does no harm.
