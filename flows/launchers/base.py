"""What a batch asks of a launcher."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from typing import Any

from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.run import Run
from gpulake.schemas.templates import Parameters
from gpulake.tasks.lake.spool import Entry
from gpulake.tasks.launch.cancel import Cancellation


class Launcher(ABC):
    """It serves one batch. What it puts on `stack` is closed when the batch ends."""

    def __init__(self, config: Config, name: str, cancelled: Cancellation, stack: ExitStack) -> None:
        self.config, self.benchmark, self.cancelled = config, config.benchmark(name), cancelled

    @staticmethod
    @abstractmethod
    def check(config: Config, name: str) -> None:
        """Raise what can be known to be wrong before anything starts."""

    @staticmethod
    @abstractmethod
    def limit_name(config: Config) -> str:
        """The concurrency limit for a benchmark that names no pool."""

    @abstractmethod
    def launched(self, run: Run, entry: Entry, values: Parameters) -> AbstractContextManager[None]:
        """Enter once the command has ended and `run` says how. Until the block ends, the run can be had again.

        Raises `LaunchError` or `CancelledError` if it never started.
        """

    def unfinished(self) -> Iterator[dict[str, Any]]:
        """The fields of runs that an earlier gpulake launched and did not land. `launched` takes these over."""
        yield from ()

    def after_sealing(self, entry: Entry) -> None:  # noqa: B027
        """Called once Prometheus has been asked."""
