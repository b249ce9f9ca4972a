"""What a flow run's log in Prefect holds."""

import logging

from gpulake.base.errors import GpulakeError
from gpulake.base.logging import log
from gpulake.tasks.engine import TASK_NAMES, flow_run_id

FOR_PREFECT_ONLY = {"is_for_prefect_only": True}
"""The `extra` of a line that the terminal is not to show."""

_PREFECTS_LOGGERS = ("prefect.flow_runs", "prefect.task_runs", "prefect.engine")


def is_for_terminal(record: logging.LogRecord) -> bool:
    return not getattr(record, "is_for_prefect_only", False)


def send_log_to_prefect() -> None:
    from prefect.logging.handlers import APILogHandler

    if not any(isinstance(handler, APILogHandler) for handler in log.handlers):
        handler = APILogHandler()
        handler.addFilter(lambda _: flow_run_id() is not None)
        log.addHandler(handler)
        log.setLevel(logging.INFO)
    for name in _PREFECTS_LOGGERS:
        logging.getLogger(name).addFilter(_is_news)


def _is_news(record: logging.LogRecord) -> bool:
    """Prefect logs a traceback for every ending but success. An expected one has its state's message instead."""
    if not record.exc_info:
        return True
    error = record.exc_info[1]
    is_of_returned_state = error is None and getattr(record, "task_name", None) in TASK_NAMES
    return not (isinstance(error, GpulakeError) or is_of_returned_state)
