"""A run's last two steps: its samples are sealed as one file in the spool, and that lands."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpulake.base.errors import StoreError
from gpulake.base.logging import log
from gpulake.base.secrets.files import redact_file
from gpulake.base.times import SECOND
from gpulake.schemas.config.benchmark import Target
from gpulake.schemas.config.secrets import known_secrets
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.commits import RunDetails, RunRow
from gpulake.schemas.records.run import Run
from gpulake.schemas.records.steps import Sampled
from gpulake.schemas.tables import RESULTS, RUNS, SOURCES
from gpulake.schemas.telemetry.catalogue import REFRESH_METRIC, Catalogue
from gpulake.schemas.telemetry.series import Block
from gpulake.tasks.engine import task
from gpulake.tasks.lake.evidence import seal_tool_rows
from gpulake.tasks.lake.kept_files import keep_files
from gpulake.tasks.lake.keys import list_units
from gpulake.tasks.lake.logs import LogTail, log_tail, shorten
from gpulake.tasks.lake.publish import Derived, publish
from gpulake.tasks.lake.redaction import redact_block, redact_run
from gpulake.tasks.lake.samples_file import SamplesWriter
from gpulake.tasks.lake.spool import Entry
from gpulake.tasks.lake.store import Store
from gpulake.tasks.launch.cancel import Cancellation
from gpulake.tasks.prometheus.promql import PlannedQuery
from gpulake.tasks.prometheus.window import Write, query_prometheus
from gpulake.tasks.sample.replay import Replay
from gpulake.tasks.summarize.run import summarize_run

_NEIGHBOURS = 2


class Asking(NamedTuple):
    """What Prometheus is asked about a run."""

    queries: Sequence[PlannedQuery]
    target: Target | None
    cancelled: Cancellation = Cancellation()
    """It ends the wait for the run's last samples."""


@task
def seal(entry: Entry, run: Run, config: Config, asking: Asking | None = None, launched_in: Entry | None = None) -> Run:
    """Returns the run as the file's footer has it. `launched_in` is the entry of its command, if that is another."""
    launched_in = launched_in or entry
    launched_in.free_reserve()
    secrets = launched_in.secrets(known_secrets(config))
    sampled_in = launched_in if run.has_run else entry
    seal_tool_rows(launched_in, entry, run, secrets)
    run = replace(run, notes=[*run.notes, *keep_files(entry, run.keep_output_bytes, secrets)])
    with SamplesWriter(entry.samples, run) as writer:

        def write(source: str, query: str, block: Block) -> None:
            writer.write(source, query, redact_block(block, secrets))

        run = run.with_samples(_copy_journals(sampled_in, run, write))
        if asking and asking.queries:
            queries, target, cancelled = asking
            run = run.with_queries(query_prometheus(run, config, queries, target, write, lambda: bool(cancelled)))
        run = redact_run(run, secrets)
        writer.seal(run)
    return run


def _copy_journals(entry: Entry, run: Run, write: Write) -> Sampled:
    replay = Replay(entry.journals)
    refreshes = {}
    for source, query, block in replay.blocks(Catalogue(run.metrics)):
        write(source, query, _own_part(block, run))
        for series, _, values in block:
            if series.metric == REFRESH_METRIC and values[0] > 0:
                refreshes[source] = round(values[0] * SECOND)
    return Sampled(sources=replay.health(run.lifetime), types=replay.types, refreshes=refreshes)


def _own_part(block: Block, run: Run) -> Block:
    """Of a command that gave several runs. What was sampled before the command shows who else used its GPUs."""
    if run.whole_launch is None or not len(block):
        return block
    before_launch = block.ts < run.launched_at
    if not run.is_first_of_launch:
        before_launch &= np.append(True, ~block.continues())  # Each series' first sample is enough.
    return block.where(before_launch | block.near(run.lifetime, _NEIGHBOURS))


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
