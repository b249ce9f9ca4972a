"""Running a benchmark on its own work pool, from a flow that runs somewhere else."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple, Self
from uuid import UUID

from gpulake.base.errors import CancelledError, GpulakeError
from gpulake.base.logging import log
from gpulake.base.times import MINUTE, format_duration, now
from gpulake.schemas.config.settings import Config
from gpulake.tasks.engine import flow_run_id
from gpulake.tasks.engine.deployments import RemoteState, cancel_remote, remote_state, start_remote
from gpulake.tasks.launch.cancel import catching_signals

_ASK_SECONDS = 2
_WAITING = ("scheduled", "starting")
_STARTING_TIME = 30 * MINUTE  # It may have an image to pull.


def deployment_name(config: Config, pool: str | None) -> str:
    return f"{config.prefect.name}-{pool}" if pool else config.prefect.name


def runs_elsewhere(config: Config, name: str) -> bool:
    """Without Prefect there are no pools, and everything runs from here."""
    return bool(config.benchmark(name).pool and flow_run_id())


class _Sent(NamedTuple):
    benchmark: str
    pool: str | None
    waiting_since: int


class Dispatcher:
    """Flow runs of `benchmark` on other pools. Leaving the block cancels those that have not ended."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._running: dict[UUID, _Sent] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for flow_run in self._running:
            with suppress(GpulakeError):
                cancel_remote(flow_run)

    def start(self, name: str, **parameters: Any) -> None:
        pool = self._config.benchmark(name).pool
        deployment = f"benchmark/{deployment_name(self._config, pool)}"
        flow_run = start_remote(deployment, name, {"benchmarks": [name], **parameters})
        self._running[flow_run] = _Sent(name, pool, now())
        log.info(f"Sent {name} to the pool {pool}")

    def failures(self) -> Iterator[tuple[str, GpulakeError]]:
        """Wait for them all, and yield each benchmark that did not complete."""
        with catching_signals() as cancelled:
            answered = now()
            while self._running:
                if cancelled:
                    raise CancelledError(f"Cancelled by {cancelled.by}.")
                try:
                    yield from self._ask()
                    answered = now()
                except GpulakeError:  # The server may be restarting.
                    if now() - answered > self._config.nightly.wait:
                        raise
                time.sleep(_ASK_SECONDS if self._running else 0)

    def _ask(self) -> Iterator[tuple[str, GpulakeError]]:
        states = {flow_run: remote_state(flow_run) for flow_run in self._running}
        working = {self._running[flow_run].pool for flow_run, state in states.items() if state.stage not in _WAITING}
        for flow_run, state in states.items():
            sent = self._running[flow_run]
            if state.stage not in ("scheduled", "starting", "running"):
                del self._running[flow_run]
                if state.stage != "completed":
                    yield sent.benchmark, GpulakeError(state.message)
            elif sent.pool in working:  # A worker that takes one at a time is still a worker.
                self._running[flow_run] = sent._replace(waiting_since=now())
            elif problem := self._why_given_up(sent, state):
                cancel_remote(flow_run)
                del self._running[flow_run]
                yield sent.benchmark, GpulakeError(problem)

    def _why_given_up(self, sent: _Sent, state: RemoteState) -> str | None:
        """`nightly.wait` bounds the wait for a worker. One that has taken the run is given time to start it."""
        waited, wait = now() - sent.waiting_since, self._config.nightly.wait
        if state.stage == "scheduled" and waited > wait:
            return (
                f'No worker of the pool "{sent.pool}" took {sent.benchmark} within {format_duration(wait)}. Start one.'
            )
        if state.stage == "starting" and waited > wait + _STARTING_TIME:
            return f'A worker of the pool "{sent.pool}" took {sent.benchmark}, and did not start it. Look at its log.'
        return None
