"""What is known of a launch so far."""

from collections.abc import Callable

from gpulake.schemas.records.steps import Launch


class Checkpoint:
    """Each version is written down, in case the process is killed."""

    def __init__(self, launch: Launch, write: Callable[[Launch], None]) -> None:
        self.launch = launch
        self._write = write

    def save(self, launch: Launch) -> None:
        self.launch = launch
        self._write(launch)
