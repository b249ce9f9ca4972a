"""The switch between Prefect and plain calls, and the only package that imports Prefect.

Inside a Prefect flow run, tasks, subflows, logs, artifacts and events are Prefect's. Outside one they are plain
calls, and Prefect is never imported. Nothing relies on Prefect for retries or timeouts, so both ways behave alike.
"""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Generic, ParamSpec, TypeVar

from gpulake.base.errors import CancelledError, GpulakeError
from gpulake.base.secrets.masking import masked

P = ParamSpec("P")
R = TypeVar("R")


@dataclass
class _Subject:
    """What the tasks of a block are about, and what they have returned."""

    title: str
    outputs: list[tuple[object, Any]] = field(default_factory=list)
    """Each with the Prefect state of the task run that returned it."""


TASK_NAMES: set[str] = set()

_subject: ContextVar[_Subject] = ContextVar("subject")
_work: ContextVar["Work[Any]"] = ContextVar("work")


class Work(Generic[R]):
    """A call with its arguments bound. Prefect cannot look inside, so it meets neither samples nor secrets."""

    def __init__(self, run_name: str, call: Callable[[], R]) -> None:
        self.run_name = run_name
        self.call = call
        self.shown_error: GpulakeError | None = None
        self.returned: list[R] = []
        """Its result, if it has one and yet shows as failed."""


def show_task_as_failed(error: GpulakeError) -> None:
    """For a task that goes on to return a result, such as a launch whose command has failed."""
    if work := _work.get(None):
        work.shown_error = error


@contextmanager
def working_on(title: str) -> Iterator[None]:
    """The block's task runs carry the title in their names. One that is given another's result follows it in
    Prefect's graph."""
    outer = _subject.set(_Subject(title))
    try:
        yield
    finally:
        _subject.reset(outer)


def task(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a step that Prefect's UI is to show."""
    name = function.__name__.replace("_", " ")
    TASK_NAMES.add(name)

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if flow_run_id() is None:
            return function(*args, **kwargs)
        subject = _subject.get(_Subject(""))
        argument_ids = {id(argument) for argument in (*args, *kwargs.values())}
        feeding = [state for output, state in subject.outputs if id(output) in argument_ids]
        run_name = f"{name}: {subject.title}" if subject.title else name
        work = Work(run_name, functools.partial(function, *args, **kwargs))
        state = prefect_task(name)(work, wait_for=feeding, return_state=True)
        if work.returned:  # Prefect would not run a task that follows one which has not completed.
            return work.returned[0]
        result: R = state.result()
        if not isinstance(result, int | None):  # Python shares these, so they say nothing of where they came from.
            subject.outputs.append((result, state))
        if isinstance(result, list):  # A later task may be given just one of them.
            subject.outputs += [(member, state) for member in result]
        return result

    return call


@functools.cache
def prefect_task(name: str) -> Any:
    import prefect
    from prefect.cache_policies import NO_CACHE

    run_name: Any = _run_name  # Prefect passes it the task's parameters, which its annotation does not allow for.
    # With a cache, a second identical call would be skipped, and repeats lost.
    return prefect.task(name=name, task_run_name=run_name, cache_policy=NO_CACHE, persist_result=False)(_do)


def _run_name(parameters: dict[str, Any]) -> str:
    return str(parameters["work"].run_name)


def _do(work: Work[R]) -> Any:
    """An expected ending becomes a state with its message. Raised, it would be logged with a traceback."""
    outer = _work.set(work)
    try:
        result = work.call()
    except GpulakeError as error:
        return ended_by(error)
    finally:
        _work.reset(outer)
    if work.shown_error is None:
        return result
    work.returned.append(result)
    return ended_by(work.shown_error)


def ended_by(error: GpulakeError) -> Any:
    """The Prefect state of a task or flow."""
    from prefect.states import Cancelled, Failed

    state = Cancelled if isinstance(error, CancelledError) else Failed
    return state(message=masked(error.in_full), data=error)


def flow_run_id() -> str | None:
    if "prefect.context" not in sys.modules:
        return None
    from prefect.context import FlowRunContext

    context = FlowRunContext.get()
    return str(context.flow_run.id) if context and context.flow_run else None
