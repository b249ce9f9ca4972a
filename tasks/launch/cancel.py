"""Ctrl-C and SIGTERM as a request to stop, so that a cancelled run can still land."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_SAME_REQUEST_SECONDS = 1  # A terminal and a wrapper such as make can each pass on one Ctrl-C.


class Cancellation:
    def __init__(self) -> None:
        self.signal_name: str | None = None
        self._since = 0.0

    def __bool__(self) -> bool:
        return self.signal_name is not None

    def _request(self, number: int, _: FrameType | None) -> None:
        if not self:
            self.signal_name, self._since = signal.Signals(number).name, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self._since > _SAME_REQUEST_SECONDS:
            raise KeyboardInterrupt


@contextmanager
def catching_signals() -> Iterator[Cancellation]:
    """A second Ctrl-C stops at once, and leaves the run in the spool. A signal that is ignored, as under
    `nohup`, stays ignored."""
    cancellation = Cancellation()
    on_main_thread = threading.current_thread() is threading.main_thread()
    before = {
        number: signal.signal(number, cancellation._request)
        for number in _SIGNALS
        if on_main_thread and (number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN)
    }
    try:
        yield cancellation
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
