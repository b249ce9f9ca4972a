"""A flow: a Prefect flow run where there is an API to report to, and a plain call otherwise."""

import functools
import inspect
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Generic, ParamSpec, TypeVar
from uuid import UUID

from pydantic import ValidationError, validate_call

from gpulake.base.errors import GpulakeError, UsageError
from gpulake.base.logging import log
from gpulake.tasks.engine import ended_by, flow_run_id
from gpulake.tasks.engine.api import check_prefect, connected
from gpulake.tasks.engine.artifacts import publish_answer, send_log_to_prefect

P = ParamSpec("P")
R = TypeVar("R")

Arguments = Mapping[str, Any]
"""A flow's, by name."""

_DRAIN_SECONDS = 10

_lineage: ContextVar[tuple[str, ...]] = ContextVar("lineage", default=())
"""The flow runs of this process that the current code is inside."""
_outcome: ContextVar[Future[Any]] = ContextVar("outcome")
"""Gets the result or the error of the innermost one's work. Prefect would walk through a result, row by row."""
_arguments: ContextVar[Arguments] = ContextVar("arguments")
"""The innermost one's, as they were given. Prefect stores a copy that has no secrets."""


@dataclass(frozen=True)
class Outcome(Generic[R]):
    """What a flow made. With an error, its work was done and what it found is bad, such as a run that failed."""

    result: R
    error: GpulakeError | None = None

    def checked(self) -> R:
        if self.error:
            raise self.error
        return self.result


class Flow(Generic[P, R]):
    """A flow function. It returns its `Outcome`, and raises a `GpulakeError` where it cannot do its work."""

    def __init__(
        self, name: str, function: Callable[P, Outcome[R]], without_secrets: Callable[[Arguments], Arguments]
    ) -> None:
        self.name = name
        self._without_secrets = without_secrets
        self._function = function

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Outcome[R]:
        """Run as a subflow inside a flow run, and as a plain call outside one."""
        if flow_run_id() is None:
            return self._call(*args, **kwargs)
        return self._run_in_prefect(*args, **kwargs)

    def start_in_prefect(self, *args: P.args, **kwargs: P.kwargs) -> Outcome[R]:
        """Run as a flow run on the configured Prefect API, and return once the API has received all of it."""
        check_prefect()
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

        try:
            return self._run_in_prefect(*args, **kwargs)
        finally:
            for worker in (EventsWorker, APILogWorker):
                worker.drain_all(timeout=_DRAIN_SECONDS)

    @functools.cached_property
    def as_prefect(self) -> Any:
        import prefect
        from prefect.states import Completed

        @functools.wraps(self._function)
        def with_final_state(*args: P.args, **kwargs: P.kwargs) -> Any:
            send_log_to_prefect()
            try:
                _do_in_flow_run(self._call, self._by_name(*args, **kwargs)).checked()
            except GpulakeError as error:
                return ended_by(error)
            finally:
                message = publish_answer(self.name)
            return Completed(message=message) if message else None

        # `_call` checks the parameters, and says in a line what Prefect would say in a traceback.
        return prefect.flow(name=self.name, persist_result=False, validate_parameters=False)(with_final_state)

    def _by_name(self, *args: P.args, **kwargs: P.kwargs) -> Arguments:
        return inspect.signature(self._function).bind(*args, **kwargs).arguments

    def _call(self, *args: P.args, **kwargs: P.kwargs) -> Outcome[R]:
        try:
            checked: Callable[..., Outcome[R]] = validate_call(self._function)
            return checked(**self._by_name(*args, **kwargs))
        except ValidationError as error:
            if error.title != self._function.__qualname__:
                raise
            problems = (
                f"{problem['loc'][0]}: {problem['msg'].removeprefix('Value error, ')}" for problem in error.errors()
            )
            raise UsageError("\n".join(problems)) from None

    def _run_in_prefect(self, *args: P.args, **kwargs: P.kwargs) -> Outcome[R]:
        """The work's own outcome counts, even if Prefect's server is no longer there to hear of it."""
        from httpx import HTTPError

        outcome: Future[Outcome[R]] = Future()
        arguments = self._by_name(*args, **kwargs)
        outer, outer_arguments = _outcome.set(outcome), _arguments.set(arguments)
        try:
            state = self.as_prefect(**self._without_secrets(arguments), return_state=True)
            in_prefect = state.result(raise_on_failure=False)
        except HTTPError as error:
            in_prefect = error
        finally:
            _outcome.reset(outer)
            _arguments.reset(outer_arguments)
        if isinstance(in_prefect, HTTPError):
            log.warning(
                f"Prefect's API does not answer, so its record of the flow {self.name} is incomplete. Check it."
            )
        elif isinstance(in_prefect, BaseException) and not (isinstance(in_prefect, GpulakeError) and outcome.done()):
            raise in_prefect
        return outcome.result() if outcome.done() else self._call(*args, **kwargs)


def _do_in_flow_run(work: Callable[..., Outcome[R]], stored: Arguments) -> Outcome[R]:
    """Kept out of the flow's own function, which Dask pickles along with the variables that it names."""
    outcome = _outcome.get(Future())
    outer = _lineage.set((*_lineage.get(), str(flow_run_id())))
    try:
        made = work(**_arguments.get(stored))
        outcome.set_result(made)
        return made
    except Exception as error:
        outcome.set_exception(error)
        raise
    finally:
        _lineage.reset(outer)


def is_cancelled_in_prefect() -> bool:
    """Prefect signals only a process that a worker started, and never for a subflow."""
    from prefect.exceptions import ObjectNotFound

    states = []
    with connected() as client, suppress(ObjectNotFound):
        states = [client.read_flow_run(UUID(flow_run)).state for flow_run in _lineage.get()]
    return any(state and (state.is_cancelling() or state.is_cancelled()) for state in states)
