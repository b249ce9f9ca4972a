"""From the spool into the lake, and the exit status that follows from how that went."""

from collections.abc import Iterator
from contextlib import contextmanager

from gpulake.base.errors import CancelledError, GpulakeError, SpooledError, StoreError, UsageError
from gpulake.base.logging import log
from gpulake.base.quantities import counted
from gpulake.flows.steps.fetch_hour import land_hour
from gpulake.flows.steps.seal_run import living_job, recover_run
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.run import Run
from gpulake.schemas.tables import RUNS
from gpulake.tasks.engine import task
from gpulake.tasks.engine.artifacts import attach_markdown
from gpulake.tasks.lake.keys import list_units
from gpulake.tasks.lake.logs import log_tail, shorten
from gpulake.tasks.lake.publish import Derived, publish
from gpulake.tasks.lake.redact import known_secrets, redact
from gpulake.tasks.lake.samples_file import read_record
from gpulake.tasks.lake.spool import Destination, Entry, Spool
from gpulake.tasks.lake.store import Store, open_store
from gpulake.tasks.notify.alerts import alert
from gpulake.tasks.report.terminal.run_summary import RunSummary
from gpulake.tasks.summarize.run import summarize_run


class Landing:
    """Lands entries, and remembers what did not land or did not succeed."""

    def __init__(self, config: Config, shows_summaries: bool = True, expects_failures: bool = False) -> None:
        """With `expects_failures`, a run that fails is a finding rather than trouble."""
        self._config, self._shows_summaries, self._expects_failures = config, shows_summaries, expects_failures
        self.spool = Spool(config)
        self.store = open_store(config.lake)
        self.landed = self.awaiting_jobs = 0
        self._stores = {self.spool.destination: self.store}
        self._waiting = 0
        self._store_errors: dict[Store, str] = {}
        self._failures: list[str] = []

    def check_store(self) -> None:
        try:
            self.store.exists()  # A lake of a newer format is refused before any work is done.
        except StoreError as error:
            log.warning(f"{error} Until then, data waits in the spool.")

    def landed_runs(self, partition: str = "") -> list[str]:
        try:
            return list(list_units(self.store, RUNS, partition))
        except StoreError:
            return []  # Landing one again later does no harm.

    def land_run(self, entry: Entry) -> None:
        """Land a run that this process has sealed, and show its summary."""
        run = Run.model_validate_json(read_record(entry.samples))
        self._clean_attachments(entry)
        tails = [log_tail(path) for path in sorted(entry.attachments.glob("*.log")) if run.status != "succeeded"]
        derived = self._publish_run(self.store, entry) or summarize_run(entry.samples)
        if self._shows_summaries:
            summary = RunSummary(run.benchmark, derived.commit_row, derived.tables)
            summary.print(tails)
            attach_markdown(f"run-{run.benchmark}", summary.markdown, f"Run {run.run_id} of {run.benchmark}")
        if not self._expects_failures and (failure := _raise_alert(run)):
            self._failures.append(failure)

    def land_leftovers(self, *, everywhere: bool = False, moved_from: str | None = None) -> None:
        """Land what earlier commands left in the spool for this lake, or for every lake.

        Entries for the lake `moved_from` go to this one instead.
        """
        self._waiting = 0  # This command's own are among them, and are counted again.
        self.spool.sweep()
        for entry in self.spool.abandoned():
            destination = entry.ticket.destination
            if destination.lake == moved_from:
                destination = self.spool.destination
            if everywhere or destination == self.spool.destination:
                try:
                    self._land_leftover(entry, self._store_for(destination))
                except (ValueError, LookupError, FileNotFoundError) as error:  # as after a power cut
                    damage = str(error).splitlines()[0]
                    self.fail(
                        f"The spool entry {entry.folder} is damaged ({damage}). Save what you need, and delete it."
                    )

    def fail(self, reason: str) -> None:
        self._failures.append(reason)

    @contextmanager
    def noting_failure(self) -> Iterator[None]:
        """For work whose failure, such as an unreachable cluster, must not keep the rest from being done."""
        try:
            yield
        except (UsageError, CancelledError):
            raise
        except GpulakeError as error:
            self.fail(str(error))

    def conclude(self, interruption: GpulakeError | None = None) -> None:
        """Raise the error that the exit code is to stand for, if there is one."""
        if self._waiting:
            waits = f"{counted(self._waiting, 'entry waits', 'entries wait')} in the spool at {self.spool.folder}"
            lines = [*self._failures, *self._store_errors.values(), f"{waits}. Then run `gpulake flush`."]
            raise SpooledError("\n".join(lines))
        if interruption:
            raise interruption
        if self._failures:
            raise GpulakeError("\n".join(self._failures))

    def _land_leftover(self, entry: Entry, store: Store) -> None:
        is_run = entry.ticket.kind == "run"
        if is_run and not entry.samples.exists() and (waits := living_job(entry)):
            log.warning(waits)
            self.awaiting_jobs += 1
            return
        if not entry.samples.exists() and not (is_run and recover_run(entry, self._config)):
            entry.discard()  # It holds nothing that cannot be fetched again.
            return
        if store in self._store_errors:
            self._waiting += 1
            return
        if is_run:
            self._clean_attachments(entry)
            if derived := self._publish_run(store, entry):
                run = derived.commit_row
                log.info(f"Landed run {run['run_id']} of {entry.ticket.name} ({run['status']}) in {store.url}")
                if run["status"] == "crashed":
                    text = f"Run {run['run_id']} of {entry.ticket.name} did not succeed. {run['reason']}"
                    alert("gpulake.run.failed", f"gpulake.run.{run['run_id']}", text)
            return
        try:
            outcome = land_hour(store, entry)
            log.info(f"Hour {outcome.hour} UTC from the spool: {outcome.result}. {outcome.detail or ''}".strip())
            self.landed += 1
        except StoreError as error:
            self._keep(store, error)

    def _publish_run(self, store: Store, entry: Entry) -> Derived | None:
        try:
            derived = land(store, entry)
        except StoreError as error:
            self._keep(store, error)
            return None
        self._store_errors.pop(store, None)
        self.landed += 1
        return derived

    def _keep(self, store: Store, error: StoreError) -> None:
        self._waiting += 1
        self._store_errors[store] = str(error)

    def _clean_attachments(self, entry: Entry) -> None:
        for path in entry.attachments.iterdir():
            if path.suffix == ".log":
                shorten(path)
            redact(path, known_secrets(self._config))

    def _store_for(self, destination: Destination) -> Store:
        if destination not in self._stores:
            self._stores[destination] = destination.open()
        return self._stores[destination]


@task
def land(store: Store, entry: Entry) -> Derived:
    run = Run.model_validate_json(read_record(entry.samples))
    derived = publish(store, entry, RUNS, run.unit, summarize_run)
    entry.discard()
    return derived


def _raise_alert(run: Run) -> str | None:
    """Returns the words for what the command has to fail on."""
    name, resource, failure = f"Run {run.run_id} of {run.benchmark}", f"gpulake.run.{run.run_id}", None
    if run.status != "succeeded":
        failure = f"{name} did not succeed. {run.reason}"
    elif run.unmet:
        failure = f"{name} lacks a required source: {', '.join(run.unmet)}."
    if failure and run.status != "cancelled":
        alert("gpulake.run.failed", resource, failure)
    elif not failure and (trouble := next((health for health in run.sources if health.is_trouble), None)):
        alert(
            "gpulake.run.degraded", resource, f"{name} is degraded. {trouble.source} {trouble.query}: {trouble.detail}"
        )
    return failure
