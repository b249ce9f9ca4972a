"""Running calls beside each other: on threads, or on Dask workers."""

import contextvars
import functools
import logging
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from gpulake.base.errors import GpulakeError, UsageError
from gpulake.tasks.engine import Work, flow_run_id, prefect_task

R = TypeVar("R")
T = TypeVar("T")

Job = Callable[[], None]


def fan_out(function: Callable[[T], R], items: Iterable[T], name: str, limit: int, dask: str | None) -> Iterator[R]:
    """Results as they finish, with at most `limit` calls in flight: on threads, or on Dask workers."""
    with ExitStack() as stack:
        runner = stack.enter_context(_dask_runner(dask, limit)) if dask else None

        def call(item: T) -> Any:
            work = Work(f"{name}: {item}", functools.partial(function, item))
            if runner:
                return runner.submit(prefect_task(name), {"work": work}).result()
            return prefect_task(name)(work) if flow_run_id() else work.call()

        pool = ThreadPoolExecutor(limit)
        stack.callback(pool.shutdown, wait=False, cancel_futures=True)
        # Threads find the flow run only in a copy of this context.
        futures = [pool.submit(contextvars.copy_context().run, call, item) for item in items]
        try:
            for future in as_completed(futures):
                yield future.result()
        except GpulakeError:
            pool.shutdown(cancel_futures=True)
            raise


@contextmanager
def _dask_runner(where: str, limit: int) -> Iterator[Any]:
    try:
        from prefect_dask.task_runners import DaskTaskRunner
    except ImportError:
        raise UsageError("Dask is not installed. Install gpulake with its `dask` extra.") from None
    local = {
        "n_workers": min(limit, os.cpu_count() or 1),
        "threads_per_worker": -(-limit // (os.cpu_count() or 1)),
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "silence_logs": logging.CRITICAL,  # A heartbeat that crosses the shutdown is logged with a traceback.
    }
    with DaskTaskRunner(cluster_kwargs=local) if where == "local" else DaskTaskRunner(address=where) as runner:
        try:
            _ = runner.client  # connects
        except (OSError, ValueError) as error:
            raise GpulakeError(f"Cannot use Dask at {where}: {error}. Check the scheduler's address.") from None
        yield runner


@contextmanager
def backlog(longest: int) -> Iterator[Callable[[Job], None]]:
    """Yields a function that hands a job over, and that waits while `longest` jobs are not done. With 0, it does each
    job itself.

    All are done when the block ends. If one fails, its error is raised here, at the latest then.
    """
    waiting: deque[Future[None]] = deque()
    worker = ThreadPoolExecutor(1)

    def hand_over(job: Job) -> None:
        if longest == 0:
            job()
            return
        if len(waiting) >= longest:
            waiting.popleft().result()
        waiting.append(worker.submit(contextvars.copy_context().run, job))

    try:
        yield hand_over
        for future in waiting:
            future.result()
    finally:
        worker.shutdown(cancel_futures=True)
