"""What a flow run shows in Prefect's UI: its log, artifacts and events. Failing to is no reason to fail the work."""

import base64
import logging
import re
import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from uuid import UUID

from gpulake.base.errors import GpulakeError
from gpulake.base.logging import log
from gpulake.base.secrets.masking import masked
from gpulake.tasks.engine import TASK_NAMES, flow_run_id
from gpulake.tasks.engine.api import connected

_LONGEST_NAME = 200


_attached: ContextVar[dict[str, str]] = ContextVar("attached")
_final_messages: dict[str | None, str] = {}
"""For the state of each flow run of this process that completes, by its id."""

FOR_PREFECT_ONLY = {"is_for_prefect_only": True}
"""The `extra` of a line that the terminal is not to show."""

_PREFECTS_LOGGERS = ("prefect.flow_runs", "prefect.task_runs", "prefect.engine")


def attach_markdown(key: str, markdown: Callable[[], str], description: str | None = None) -> None:
    if flow_run_id():
        from prefect.artifacts import create_markdown_artifact

        with _forgiving("the summary"):
            text = _attached.get({})[key] = masked(markdown())
            create_markdown_artifact(text, _key(key), description)


@contextmanager
def keeping_markdown() -> Iterator[Mapping[str, str]]:
    """Yields what the block's subflows attach, by key."""
    attached: dict[str, str] = {}
    token = _attached.set(attached)
    try:
        yield attached
    finally:
        _attached.reset(token)


def set_final_message(message: str) -> None:
    """For the flow run's state, unless it ends in an error."""
    if identity := flow_run_id():
        _final_messages[identity] = masked(message)


def take_final_message() -> str | None:
    return _final_messages.pop(flow_run_id(), None)


def attach_image(key: str, png: Callable[[], bytes], description: str) -> None:
    if flow_run_id():
        from prefect.artifacts import create_image_artifact

        with _forgiving("a plot"):
            create_image_artifact(f"data:image/png;base64,{base64.b64encode(png()).decode()}", _key(key), description)


def attach_progress(description: str) -> Callable[[float, str], None]:
    """Returns a function that takes the share that is done, and the words to show from then on."""
    if not flow_run_id():
        return lambda _share, _words: None
    from prefect.artifacts import create_progress_artifact, update_progress_artifact

    artifact, shown = None, (0, description)
    with _forgiving("the progress bar"):
        artifact = create_progress_artifact(0, description=description)

    def update(share: float, words: str) -> None:
        nonlocal artifact, shown
        percent = min(int(100 * share), 100)
        if artifact and (percent, words) != shown:
            bar, shown = artifact, (percent, words)
            artifact = None  # One failure ends the updates.
            with _forgiving("the progress bar"):
                artifact = update_progress_artifact(bar, percent, words)  # type: ignore[arg-type]

    return update


def name_flow_run(name: str) -> None:
    if identity := flow_run_id():
        with _forgiving("the flow run's name"), connected() as client:
            client.set_flow_run_name(UUID(identity), textwrap.shorten(masked(name), _LONGEST_NAME, placeholder=" …"))


def emit_event(name: str, resource: str, payload: Mapping[str, object]) -> None:
    if flow_run_id():
        from prefect.events import emit_event

        with _forgiving(f"the event {name}"):
            emit_event(name, {"prefect.resource.id": resource}, payload=dict(payload))


def _key(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())


@contextmanager
def _forgiving(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.warning(f"Prefect did not take {what}: {error}")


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
