"""Landing what earlier commands left in the spool."""

from dataclasses import replace
from functools import cache

from gpulake.base.errors import StoreError
from gpulake.base.logging import log
from gpulake.base.text import sentence
from gpulake.flows.launchers import LAUNCHERS
from gpulake.flows.steps.conclude import Backlog, raise_alert
from gpulake.flows.steps.land_hour import land_hour
from gpulake.flows.steps.land_run import land_run, seal
from gpulake.flows.steps.make_run import save_runs
from gpulake.schemas.config.benchmark import Benchmark
from gpulake.schemas.config.secrets import known_secrets
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.run import Run
from gpulake.schemas.records.steps import template_values
from gpulake.tasks.engine import working_on
from gpulake.tasks.lake.samples_file import read_record
from gpulake.tasks.lake.spool import Destination, Entry, Spool
from gpulake.tasks.lake.store import Store
from gpulake.tasks.results.of_run import ResultFiles
from gpulake.tasks.sample.replay import Replay

_MOST_UNFINISHED_ATTEMPTS = 2  # One may be chance. An entry that takes too much memory would kill every command.


def land_leftovers(
    config: Config, *, outage: str | None = None, is_flush: bool = False, moved_from: str | None = None
) -> Backlog:
    """Those for this lake. No entry fails the caller, whatever is wrong with it.

    A flush takes those for every lake, and those that other commands have died of. Entries for the lake `moved_from`
    go to this one instead.
    `outage` says that this lake's store has just failed, so it is not tried again.
    """
    spool = Spool(config)
    spool.sweep()
    open_once = cache(Destination.open)
    outages = {spool.destination: outage} if outage else {}
    landed = waiting = still_running = 0
    stuck = []
    for entry in spool.abandoned():
        destination = spool.destination if entry.ticket.destination.lake == moved_from else entry.ticket.destination
        if destination != spool.destination and not is_flush:
            continue
        if entry.unfinished_attempts >= _MOST_UNFINISHED_ATTEMPTS and not is_flush:
            stuck.append(
                f"Commands have died while landing the spool entry {entry.folder}. `gpulake flush` tries again."
            )
            continue
        try:
            with entry.attempt():
                if awaited := _why_still_awaited(entry):
                    log.warning(awaited)
                    still_running += 1
                elif not _ensure_sealed(entry, config):
                    entry.discard()  # It holds nothing that cannot be fetched again.
                elif destination in outages:
                    waiting += 1
                else:
                    _land_sealed(open_once(destination), entry, config)
                    landed += 1
        except StoreError as error:
            outages[destination] = str(error)
            waiting += 1
        except Exception as error:
            stuck.append(_why_stuck(entry, error))
    if not is_flush:  # A flush fails with these instead.
        for words in stuck:
            log.warning(words)
    return Backlog(landed, waiting, still_running, list(outages.values()), stuck)


def _why_stuck(entry: Entry, error: Exception) -> str:
    cause = str(error).partition("\n")[0] or type(error).__name__
    if isinstance(error, ValueError | LookupError | FileNotFoundError):  # as after a power cut
        return f"The spool entry {entry.folder} is damaged ({cause}). Save what you need, and delete it."
    return f"The spool entry {entry.folder} did not land: {sentence(cause)} It stays, and `gpulake flush` tries again."


def _why_still_awaited(entry: Entry) -> str | None:
    run = None if entry.samples.exists() else entry.saved_run()
    if run is None or run.ended_at is not None:
        return None
    return next(filter(None, (launcher.why_still_awaited(run) for launcher in LAUNCHERS.values())), None)


def _ensure_sealed(entry: Entry, config: Config) -> bool:
    """Seal the run that a killed gpulake left. False if it had begun none, or was fetching an hour."""
    if entry.samples.exists():
        return True
    run = entry.saved_run()
    if run is None:
        return False
    if run.ended_at is None:
        reason = "gpulake was killed during the run. Its last sample stands for its end."
        run = replace(
            run, status="crashed", reason=reason, ended_at=max(Replay(entry.journals).last_ts, run.started_at)
        )
    elif not run.has_read_results:
        benchmark = config.benchmarks.get(run.benchmark) or Benchmark(command=["unknown"])
        values, secrets = template_values(run, entry.output), entry.secrets(known_secrets(config))
        result_files = ResultFiles(benchmark, values, entry, secrets, is_late=True)
        run = save_runs(entry, run, result_files.read_results(run))[0]
    for further in entry.further_runs() if run.launch_id else ():
        # One that has landed already does no harm.
        with Spool(config).new("run", further.benchmark, entry.ticket.destination) as own_entry:
            seal(own_entry, further, config, launched_in=entry)
    with working_on(run.title):
        seal(entry, run, config)
    return True


def _land_sealed(store: Store, entry: Entry, config: Config) -> None:
    if entry.ticket.kind == "hour":
        outcome = land_hour(store, entry)
        log.info(f"Hour {outcome.hour} UTC from the spool: {outcome.result}. {outcome.detail or ''}".strip())
        return
    run = read_record(entry.samples, Run)
    with working_on(run.title):
        landed = land_run(store, entry, run, config)
    if landed.outage:
        raise StoreError(landed.outage)
    status = landed.details.row.status
    log.info(f"Landed run {run.run_id} of {run.benchmark} ({status}) in {store.url}")
    if status == "crashed":  # Of any other, its own gpulake lived to tell.
        raise_alert(run)
