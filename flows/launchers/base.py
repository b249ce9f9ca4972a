"""The one interface through which a launcher is checked, deployed, launched and recovered."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from gpulake.base.errors import CancelledError, GpulakeError, LaunchError
from gpulake.base.times import now
from gpulake.flows.machine.command import Checkpoint
from gpulake.schemas.config.secrets import known_secrets
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.measurements import Device, Health
from gpulake.schemas.records.run import Run
from gpulake.schemas.records.steps import Launch, Resources, RunRequest
from gpulake.schemas.templates import Parameters
from gpulake.tasks.engine import show_task_as_failed, task
from gpulake.tasks.lake.spool import Entry, Spool
from gpulake.tasks.launch.cancel import Cancellation


@dataclass(frozen=True)
class LaunchOrder:
    request: RunRequest
    entry: Entry
    values: Parameters
    """What its templates may use."""
    size: Resources | None
    """What a proof is held to."""


class Launcher(ABC):
    """It serves one batch. What it puts on `stack` is closed when the batch ends."""

    def __init__(self, config: Config, name: str, cancelled: Cancellation, stack: ExitStack) -> None:
        self.config = config
        self.benchmark = config.benchmark(name)
        self.cancelled = cancelled

    @staticmethod
    @abstractmethod
    def check(config: Config, name: str) -> None:
        """Raise what can be known to be wrong before anything starts."""

    @staticmethod
    @abstractmethod
    def diagnose(config: Config, request: RunRequest, values: Parameters, devices: Sequence[Device]) -> str:
        """For `doctor`: raise what would keep this run from starting, or say what was found to be well.

        `devices` are this machine's.
        """

    @staticmethod
    @abstractmethod
    def limit_name(config: Config, name: str) -> str:
        """The concurrency limit for a benchmark that names no pool."""

    @staticmethod
    def files_to_deploy(config: Config, name: str) -> dict[Path, str]:
        """The checked text of the files that a worker needs along with the configuration."""
        return {}

    @staticmethod
    def why_still_awaited(run: Run) -> str | None:
        """Words for a run in the spool that outlived its gpulake, and so must not land as crashed."""
        return None

    def unfinished(self, usual: RunRequest) -> Iterator[RunRequest]:
        """The runs that an earlier gpulake launched and did not land. `launch` takes these over.

        `usual` supplies what the runs themselves do not say.
        """
        yield from ()

    def lasting_folder(self, request: RunRequest) -> Path | None:
        """A folder that a gpulake which reattaches to this run will find again, if the launcher has one."""
        return None

    @task
    def launch(self, order: LaunchOrder) -> Launch:
        """Run the command, and say how it ended, even if it never started."""

        def save_in_spool(launch: Launch) -> None:
            order.entry.save_run(Run.of(order.request, launch))

        checkpoint = Checkpoint(self._before_launch(order), save_in_spool)
        try:
            self._run(order, checkpoint)
        except (LaunchError, CancelledError) as error:
            checkpoint.save(checkpoint.launch.never_started(error))
        order.entry.free_reserve()
        if checkpoint.launch.status != "succeeded":
            secrets = order.entry.secrets(known_secrets(self.config))
            kind = CancelledError if checkpoint.launch.status == "cancelled" else GpulakeError
            show_task_as_failed(kind(secrets.redact(checkpoint.launch.reason or "")))
        return checkpoint.launch

    @abstractmethod
    def _run(self, order: LaunchOrder, checkpoint: Checkpoint) -> None:
        """Return once the checkpoint says how it ended. Raise `LaunchError` or `CancelledError` if it never started."""

    def release(self) -> None:  # noqa: B027
        """Called once the run's results are safe in the spool. Until then, the run can be had again."""

    def after_sealing(self, entry: Entry) -> None:  # noqa: B027
        """Called once Prometheus has been asked."""

    def _entries_left_of(self, run_id: str) -> Iterator[Entry]:
        """What a gpulake that died on this machine had of a run."""
        for entry in Spool(self.config).abandoned():
            with suppress(ValueError):
                run = entry.saved_run()
                if run and run.run_id == run_id:
                    yield entry

    def _before_launch(self, order: LaunchOrder) -> Launch:
        launch = Launch(started_at=now(), resources=order.size)
        if self.benchmark.profiles:
            detail = "gpulake was stopped before asking."
            launch = replace(launch, sources=[Health(source="prometheus", query="all", status="failed", detail=detail)])
        if self.benchmark.target:
            launch = replace(launch, subject="target", selection=self.benchmark.target.filled(order.values).by_name())
        return launch
