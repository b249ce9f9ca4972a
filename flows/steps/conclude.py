"""Telling people how runs went, and the error, if any, with which a flow that lands data ends."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from gpulake.base.errors import CancelledError, GpulakeError, SpooledError, UsageError
from gpulake.base.logging import log
from gpulake.base.text import counted, printable
from gpulake.flows.steps.land_run import LandedRun
from gpulake.schemas.config.benchmark import Benchmark
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.run import Run
from gpulake.tasks.advise.sweeps.best import rank
from gpulake.tasks.advise.sweeps.points import points_of
from gpulake.tasks.engine.artifacts import attach_markdown
from gpulake.tasks.lake.logs import LogTail
from gpulake.tasks.lake.spool import Spool
from gpulake.tasks.notify import alert
from gpulake.tasks.report.batch import BatchSummary
from gpulake.tasks.report.ranking import describe_winners
from gpulake.tasks.report.terminal.progress import tell_prefect
from gpulake.tasks.report.terminal.run_summary import RunSummary

_MOST_LOGS_SHOWN = 3


@dataclass(frozen=True)
class Backlog:
    """What became of the spool's entries."""

    landed: int = 0
    waiting: int = 0
    """For a store that is down."""
    still_running: int = 0
    outages: Sequence[str] = ()
    stuck: Sequence[str] = ()
    """Words for each entry that could not be landed for a reason of its own."""


def show_summary(landed: LandedRun, is_alone: bool = True) -> None:
    """Among several, only one that did not succeed is printed in full. The others wait for the batch's table."""
    run, summary = landed.run, RunSummary(landed.details, log_tails=landed.log_tails)
    if is_alone or landed.log_tails:
        summary.print()
    has_failed = run.status not in ("succeeded", "cancelled")
    log_ends = [describe_log_end(run, tail) for tail in landed.log_tails if tail.text and has_failed]
    outcome = f"{summary.title}. Run {run.run_id}. {run.reason or ''}".strip()
    tell_prefect("\n".join([outcome, *log_ends]), logging.ERROR if has_failed else logging.INFO)
    if is_alone or has_failed:
        attach_markdown(summary.markdown)


def show_batch(benchmark: Benchmark, runs: Sequence[LandedRun], is_alone: bool, is_search: bool) -> str:
    """One table of its runs, and then which of them is best within its `slo`. Returns that in a few sentences."""
    if not runs:
        return ""
    if is_alone and len(runs) == 1 and not benchmark.slo:
        return BatchSummary([runs[0].details], [], []).in_short()
    details = [landed.details for landed in runs]
    winners = []
    if benchmark.slo and points_of(details) and not is_search:
        try:
            winners = describe_winners(rank(details, benchmark.objectives, goal=None, by=None))
        except UsageError as error:  # The runs have landed all the same.
            log.warning(str(error))
    searched = next(iter(benchmark.search)) if is_search else None
    summary = BatchSummary(details, benchmark.objectives, winners, searched)
    summary.print()
    tell_prefect(summary.in_short())
    attach_markdown(summary.markdown, leads=True)
    return summary.in_short()


def describe_log_end(run: Run, tail: LogTail) -> str:
    return printable(f"The {tail.name} of {run.title} ends:\n{tail.text}")


def failure_of(run: Run) -> str | None:
    """Words for what a command has to fail on."""
    if run.status != "succeeded":
        return f"Run {run.run_id} of {run.benchmark} did not succeed. {run.reason}"
    if run.unmet:
        return f"Run {run.run_id} of {run.benchmark} lacks a required source: {', '.join(run.unmet)}."
    return None


def raise_alert(run: Run) -> None:
    """For a run that failed or is degraded. Whoever cancelled one knows of it already, and probes are meant to fail."""
    if run.status == "cancelled" or run.purpose == "probe":
        return
    resource = f"gpulake.run.{run.run_id}"
    troubled = [health for health in run.sources if health.is_trouble]
    if failure := failure_of(run):
        alert("gpulake.run.failed", resource, failure)
    elif troubled:
        cause = f"{troubled[0].source} {troubled[0].query}: {troubled[0].detail}"
        alert("gpulake.run.degraded", resource, f"Run {run.run_id} of {run.benchmark} is degraded. {cause}")


def conclude(
    config: Config,
    failures: Sequence[str],
    backlog: Backlog,
    cancelled_by: str | None = None,
    notes: Sequence[str] = (),
) -> GpulakeError | None:
    """Raises if data waits in the spool, or if it was cancelled. Any other failure is part of the flow's outcome."""
    if backlog.waiting:
        waits = f"{counted(backlog.waiting, 'entry waits', 'entries wait')} in the spool at {Spool(config).folder}"
        raise SpooledError("\n".join([*failures, *backlog.outages, f"{waits}. Then run `gpulake flush`."]))
    if cancelled_by:
        raise CancelledError(f"Cancelled by {cancelled_by}.")
    error = GpulakeError("\n".join(failures))
    for note in notes:
        error.add_note(note)
    return error if failures else None


def failures_of(runs: Sequence[LandedRun]) -> list[str]:
    """A probe that fails has found a value that is too high."""
    return list(filter(None, (failure_of(landed.run) for landed in runs if landed.run.purpose != "probe")))


def log_ends_of(runs: Sequence[LandedRun]) -> list[str]:
    """Of the first runs that failed. Repeats that ended alike count once."""
    by_text: dict[str, str] = {}
    for landed in runs:
        for tail in landed.log_tails:
            if tail.text and landed.run.purpose != "probe":
                by_text.setdefault(tail.text, describe_log_end(landed.run, tail))
    return list(by_text.values())[:_MOST_LOGS_SHOWN]


def backlog_of(runs: Sequence[LandedRun]) -> Backlog:
    """For a flow that does not look in the spool again."""
    outages = [landed.outage for landed in runs if landed.outage]
    return Backlog(landed=len(runs) - len(outages), waiting=len(outages), outages=outages[-1:])
