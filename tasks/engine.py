"""The switch between Prefect and plain calls.

Inside a Prefect flow run, tasks, subflows, logs and artifacts are Prefect's. Outside one they are plain calls,
and Prefect is never imported. Nothing relies on Prefect for retries or timeouts, so both ways behave alike.
"""

import contextvars
import functools
import logging
import os
import re
import sys
import tomllib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar

from pydantic import ValidationError, validate_call

from gpulake.schemas.errors import CancelledError, GpulakeError, UsageError
from gpulake.schemas.templates import public_url

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")

log = logging.getLogger("gpulake")

_DRAIN_SECONDS = 20

QUIET_PREFECT = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
}


class Flow(Generic[P]):
    """A flow function. It reports trouble by raising a `GpulakeError`."""

    def __init__(self, name: str, function: Callable[P, None]) -> None:
        self.name = name
        self._function = function

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> None:
        """Run as a subflow inside a flow run, and as a plain call outside one."""
        if flow_run_id() is None:
            self._call(*args, **kwargs)
        else:
            self._run_in_prefect(*args, **kwargs)

    def start_in_prefect(self, *args: P.args, **kwargs: P.kwargs) -> None:
        """Run as a flow run on the configured Prefect API, and return once the API has heard of all of it."""
        # The command line reports for itself. Prefect's own lines still reach its UI.
        for name, value in (QUIET_PREFECT | {"PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL"}).items():
            os.environ.setdefault(name, value)
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

        check_prefect()
        try:
            self._run_in_prefect(*args, **kwargs)
        finally:
            for worker in (EventsWorker, APILogWorker):
                worker.drain_all(timeout=_DRAIN_SECONDS)

    @functools.cached_property
    def as_prefect(self) -> Any:
        import prefect
        from prefect.logging.handlers import APILogHandler
        from prefect.states import Cancelled, Failed

        @functools.wraps(self._function)
        def with_final_state(*args: P.args, **kwargs: P.kwargs) -> Any:
            if not any(isinstance(handler, APILogHandler) for handler in log.handlers):
                handler = APILogHandler()
                handler.addFilter(lambda _: flow_run_id() is not None)
                log.addHandler(handler)
                log.setLevel(logging.INFO)
            try:
                return self._call(*args, **kwargs)
            except GpulakeError as error:
                state = Cancelled if isinstance(error, CancelledError) else Failed
                return state(message=str(error), data=error)

        return prefect.flow(name=self.name, persist_result=False)(with_final_state)

    def _call(self, *args: P.args, **kwargs: P.kwargs) -> None:
        try:
            validate_call(self._function)(*args, **kwargs)
        except ValidationError as error:
            if error.title != self._function.__qualname__:
                raise
            problems = (
                f"{problem['loc'][0]}: {problem['msg'].removeprefix('Value error, ')}" for problem in error.errors()
            )
            raise UsageError("\n".join(problems)) from None

    def _run_in_prefect(self, *args: P.args, **kwargs: P.kwargs) -> None:
        outcome = self.as_prefect(*args, **kwargs, return_state=True).result(raise_on_failure=False)
        if isinstance(outcome, BaseException):
            raise outcome


def flow(name: str) -> Callable[[Callable[P, None]], Flow[P]]:
    return lambda function: Flow(name, function)


def task(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a stage's entry point."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if flow_run_id() is None:
            return function(*args, **kwargs)
        # Bound arguments keep Prefect from walking through samples and secrets.
        result: R = _prefect_task(function.__name__)(functools.partial(function, *args, **kwargs))
        return result

    return call


def fan_out(function: Callable[[T], R], items: Iterable[T], name: str, limit: int, dask: str | None) -> Iterator[R]:
    """Results as they finish, with at most `limit` calls in flight: on threads, or on Dask workers."""
    with ExitStack() as stack:
        runner = stack.enter_context(_dask_runner(dask, limit)) if dask else None

        def call(item: T) -> Any:
            work = functools.partial(function, item)
            if runner:
                return runner.submit(_prefect_task(name), {"work": work}).result()
            return _prefect_task(name)(work) if flow_run_id() else work()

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


def flow_run_id() -> str | None:
    if "prefect.context" not in sys.modules:
        return None
    from prefect.context import FlowRunContext

    context = FlowRunContext.get()
    return str(context.flow_run.id) if context and context.flow_run else None


def attach_markdown(key: str, markdown: Callable[[], str]) -> None:
    """Show a page beside the flow run. Failing to is no reason to fail the work."""
    if flow_run_id() is None:
        return
    from prefect.artifacts import create_markdown_artifact

    try:
        create_markdown_artifact(markdown(), key=re.sub(r"[^a-z0-9]+", "-", key.lower()))
    except Exception as error:
        log.warning(f"Prefect did not take the summary: {error}")


def prefect_is_configured() -> bool:
    """Whether Prefect would find an API address. Asking Prefect itself takes seconds."""
    if "PREFECT_API_URL" in os.environ:
        return bool(os.environ["PREFECT_API_URL"])
    home = Path(os.environ.get("PREFECT_HOME", "~/.prefect")).expanduser()
    profiles = _toml(Path(os.environ.get("PREFECT_PROFILES_PATH", home / "profiles.toml")))
    active = os.environ.get("PREFECT_PROFILE", profiles.get("active"))
    return bool(
        re.search(r"^(export )?PREFECT_API_URL *= *\S", _text(Path(".env")), re.MULTILINE)
        or _toml(Path("prefect.toml")).get("api", {}).get("url")
        or _toml(Path("pyproject.toml")).get("tool", {}).get("prefect", {}).get("api", {}).get("url")
        or profiles.get("profiles", {}).get(active, {}).get("PREFECT_API_URL")
    )


def check_prefect() -> str | None:
    """The configured API's address once it has answered, or None if there is none."""
    from prefect.client.orchestration import get_client
    from prefect.settings import get_current_settings

    if not (url := get_current_settings().api.url):
        return None
    with get_client(sync_client=True) as client:
        if problem := client.api_healthcheck():
            raise GpulakeError(
                f"Prefect's API at {public_url(url)} does not answer ({problem}). Start it, or run without it "
                "by setting PREFECT_API_URL to nothing."
            )
    return public_url(url)


def _do(work: Callable[[], R]) -> R:
    return work()


@functools.cache
def _prefect_task(name: str) -> Any:
    import prefect
    from prefect.cache_policies import NO_CACHE

    # With a cache, a second identical call would be skipped, and repeats lost.
    return prefect.task(name=name.replace("_", " "), cache_policy=NO_CACHE, persist_result=False)(_do)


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


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8", errors="replace")
    except OSError:
        return ""


def _toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(_text(path))
    except tomllib.TOMLDecodeError:
        return {}
