"""What a flow run shows in Prefect's UI: its log, artifacts and events. Failing to is no reason to fail the work."""

import logging
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from gpulake.base.errors import GpulakeError
from gpulake.base.logging import log
from gpulake.base.secrets.masking import masked
from gpulake.tasks.engine import TASK_NAMES, flow_run_id
from gpulake.tasks.engine.api import connected

_LONGEST_NAME = 200


@dataclass
class Answer:
    """What a flow run has found so far."""

    message: str = ""
    parts: list[str] = field(default_factory=list)

    @property
    def markdown(self) -> str:
        return "\n\n".join(self.parts)


_answers: dict[str | None, Answer] = defaultdict(Answer)
"""Of this process's flow runs, by id."""
_published: ContextVar[dict[str, Answer]] = ContextVar("published")

FOR_PREFECT_ONLY = {"is_for_prefect_only": True}
"""The `extra` of a line that the terminal is not to show."""

_PREFECTS_LOGGERS = ("prefect.flow_runs", "prefect.task_runs", "prefect.engine")


def attach_markdown(markdown: Callable[[], str], leads: bool = False) -> None:
    """Add a part to the flow run's artifact. It has only one, since Prefect's UI lists them in a random order."""
    if identity := flow_run_id():
        with _forgiving("the summary"):
            parts = _answers[identity].parts
            parts.insert(0 if leads else len(parts), masked(markdown()))


def set_final_message(message: str) -> None:
    """For the flow run's state, unless it ends in an error."""
    if identity := flow_run_id():
        _answers[identity].message = masked(message)


def publish_answer(flow: str) -> str:
    """At the flow run's end. Returns its final message, which may be empty."""
    answer = _published.get({})[flow] = _answers.pop(flow_run_id(), Answer())
    if answer.parts:
        from prefect.artifacts import create_markdown_artifact

        with _forgiving("the summary"):
            create_markdown_artifact(answer.markdown, flow)
    return answer.message


@contextmanager
def keeping_answers() -> Iterator[Mapping[str, Answer]]:
    """Yields those of the block's subflows, by flow."""
    published: dict[str, Answer] = {}
    token = _published.set(published)
    try:
        yield published
    finally:
        _published.reset(token)


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the share that is done. At the end the bar gives way to the answer."""
    if not flow_run_id():
        yield lambda _: None
        return
    from prefect.artifacts import create_progress_artifact, update_progress_artifact

    bar: Any = None
    shown: int | None = 0
    with _forgiving("the progress bar"):
        bar = create_progress_artifact(0, description=description)

    def update(share: float) -> None:
        nonlocal shown
        percent = min(int(100 * share), 100)
        if bar and shown not in (percent, None):
            shown = None  # One failure ends the updates.
            with _forgiving("the progress bar"):
                update_progress_artifact(bar, percent, description)
                shown = percent

    try:
        yield update
    finally:
        if bar and shown is not None:
            with _forgiving("the end of the progress bar"), connected() as client:
                client.delete_artifact(bar)


def name_flow_run(name: str) -> None:
    if identity := flow_run_id():
        with _forgiving("the flow run's name"), connected() as client:
            client.set_flow_run_name(UUID(identity), textwrap.shorten(masked(name), _LONGEST_NAME, placeholder=" …"))


def emit_event(name: str, resource: str, payload: Mapping[str, object]) -> None:
    if flow_run_id():
        from prefect.events import emit_event

        with _forgiving(f"the event {name}"):
            emit_event(name, {"prefect.resource.id": resource}, payload=dict(payload))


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
