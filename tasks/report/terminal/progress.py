"""What a flow says while it works: lines on standard output, and progress bars and its log on standard error."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TimeElapsedColumn

from gpulake.base.logging import log
from gpulake.base.text import printable
from gpulake.tasks.engine.artifacts import FOR_PREFECT_ONLY, is_for_terminal, progress_bar, set_final_message

_errors = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
_bars: list[Progress] = []


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _errors.print(printable(record.getMessage()), style="yellow" if record.levelno > logging.INFO else "dim")


def show_log() -> None:
    handler = _Handler()
    handler.addFilter(is_for_terminal)
    log.handlers = [handler]
    log.setLevel(logging.INFO)
    log.propagate = False


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[], None]]:
    """Yields a function that counts one more. Nothing is drawn unless standard error is a terminal."""
    columns = (SpinnerColumn(), description, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    # Drawing takes CPU from the benchmark, so it is rare.
    bar = Progress(
        *columns,
        console=_errors,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=2,
        disable=not _errors.is_terminal,
    )
    task = bar.add_task(description, total=total)

    def advance() -> None:
        bar.advance(task)
        show_in_prefect(bar.tasks[0].completed / total)

    _bars.append(bar)
    try:
        with bar, progress_bar(description) as show_in_prefect:
            yield advance
    finally:
        _bars.remove(bar)


@contextmanager
def bars_hidden() -> Iterator[None]:
    """For writing to standard output, which is usually the same terminal."""
    shown = [bar for bar in _bars if not bar.disable]
    for bar in shown:
        bar.stop()
    try:
        yield
    finally:
        for bar in shown:
            bar.start()


def say(text: str, level: int = logging.INFO) -> None:
    with bars_hidden():
        print(printable(text), flush=True)
    tell_prefect(text, level)


def conclude_with(text: str) -> None:
    """If the flow run completes, this is its state's message too."""
    say(text)
    set_final_message(text)


def tell_prefect(text: str, level: int = logging.INFO) -> None:
    """For what the terminal has been shown in another form."""
    log.log(level, printable(text), extra=FOR_PREFECT_ONLY)
