"""Ctrl-C, SIGTERM and Prefect's Cancel as a request to stop, so that a cancelled run can still land."""

import contextvars
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

from gpulake.base.errors import GpulakeError, is_from_form
from gpulake.tasks.engine import flow_run_id
from gpulake.tasks.engine.flow import is_cancelled_in_prefect

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_SAME_REQUEST_SECONDS = 1  # A terminal and a wrapper such as make can each pass on one Ctrl-C.
_ASK_PREFECT_SECONDS = 4


class Cancellation:
    def __init__(self) -> None:
        self.by: str | None = None
        self._since = 0.0

    def __bool__(self) -> bool:
        return self.by is not None

    def _request(self, number: int, _: FrameType | None) -> None:
        if not self:
            is_from_worker = number == signal.SIGTERM and is_from_form()
            self.by = "Prefect" if is_from_worker else signal.Signals(number).name
            self._since = time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self._since > _SAME_REQUEST_SECONDS:
            raise KeyboardInterrupt

    def _watch_prefect(self, over: threading.Event) -> None:
        while not over.wait(_ASK_PREFECT_SECONDS) and not self:
            with suppress(GpulakeError):  # A server that has gone away is no reason to stop.
                if is_cancelled_in_prefect() and not self:
                    self.by, self._since = "Prefect", time.monotonic()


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
    over = threading.Event()
    if flow_run_id():
        watch = (cancellation._watch_prefect, over)
        threading.Thread(target=contextvars.copy_context().run, args=watch, daemon=True).start()
    try:
        yield cancellation
    finally:
        over.set()
        for number, handler in before.items():
            signal.signal(number, handler)
