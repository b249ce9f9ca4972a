"""The switch between Prefect and plain calls, and the only package that imports Prefect.

Inside a Prefect flow run, tasks, subflows, logs, artifacts and events are Prefect's. Outside one they are plain
calls, and Prefect is never imported. Nothing relies on Prefect for retries or timeouts, so both ways behave alike.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


def task(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a stage's entry point."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if flow_run_id() is None:
            return function(*args, **kwargs)
        # Bound arguments keep Prefect from walking through samples and secrets.
        result: R = prefect_task(function.__name__)(functools.partial(function, *args, **kwargs))
        return result

    return call


def flow_run_id() -> str | None:
    if "prefect.context" not in sys.modules:
        return None
    from prefect.context import FlowRunContext

    context = FlowRunContext.get()
    return str(context.flow_run.id) if context and context.flow_run else None


@functools.cache
def prefect_task(name: str) -> Any:
    import prefect
    from prefect.cache_policies import NO_CACHE

    # With a cache, a second identical call would be skipped, and repeats lost.
    return prefect.task(name=name.replace("_", " "), cache_policy=NO_CACHE, persist_result=False)(_do)


def _do(work: Callable[[], R]) -> R:
    return work()
