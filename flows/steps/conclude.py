"""The end of a flow that lands data: the error, if any, that its exit code is to stand for."""

from collections.abc import Sequence

from gpulake.base.errors import CancelledError, GpulakeError, SpooledError
from gpulake.base.quantities import counted
from gpulake.flows.steps.announce import describe_log_end, failure_of
from gpulake.flows.steps.land_run import LandedRun
from gpulake.flows.steps.recover import Backlog
from gpulake.schemas.config.settings import Config
from gpulake.tasks.lake.spool import Spool

_MOST_LOGS_SHOWN = 3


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
