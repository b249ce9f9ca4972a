"""What a flow says on standard output. Nobody sees that of a deployment, so a flow run's log gets it too."""

import logging

from gpulake.base.logging import log
from gpulake.base.text import printable
from gpulake.tasks.engine.artifacts import set_final_message
from gpulake.tasks.engine.logs import FOR_PREFECT_ONLY
from gpulake.tasks.report.terminal.progress import bars_hidden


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
