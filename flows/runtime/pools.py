"""Running a benchmark on its own work pool, from a flow that runs somewhere else."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Self
from uuid import UUID

from gpulake.base.errors import CancelledError, GpulakeError
from gpulake.base.logging import log
from gpulake.base.times import format_duration, now
from gpulake.schemas.config.settings import Config
from gpulake.tasks.engine import flow_run_id
from gpulake.tasks.engine.deployments import cancel_remote, remote_state, start_remote
from gpulake.tasks.launch.cancel import catching_signals

_ASK_SECONDS = 2


def deployment_name(config: Config, pool: str | None) -> str:
    return f"{config.prefect.name}-{pool}" if pool else config.prefect.name


def runs_elsewhere(config: Config, name: str) -> bool:
    """Without Prefect there are no pools, and everything runs from here."""
    return bool(config.benchmark(name).pool and flow_run_id())


class Dispatcher:
    """Flow runs of `benchmark` on other pools. Leaving the block cancels those that have not ended."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._running: dict[UUID, tuple[str, int]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for flow_run in self._running:
            with suppress(GpulakeError):
                cancel_remote(flow_run)

    def start(self, name: str, **parameters: Any) -> None:
        pool = self._config.benchmark(name).pool
        deployment = f"benchmark/{deployment_name(self._config, pool)}"
        self._running[start_remote(deployment, name, {"benchmarks": [name], **parameters})] = name, now()
        log.info(f"Sent {name} to the pool {pool}")

    def failures(self) -> Iterator[tuple[str, GpulakeError]]:
        """Wait for them all, and yield each benchmark that did not complete."""
        with catching_signals() as cancelled:
            heard = now()
            while self._running:
                if cancelled:
                    raise CancelledError(f"Cancelled by {cancelled.by}.")
                try:
                    yield from self._ask()
                    heard = now()
                except GpulakeError:  # The server may be restarting.
                    if now() - heard > self._config.nightly.wait:
                        raise
                time.sleep(_ASK_SECONDS if self._running else 0)

    def _ask(self) -> Iterator[tuple[str, GpulakeError]]:
        states = {flow_run: remote_state(flow_run) for flow_run in self._running}
        pools = {flow_run: self._config.benchmark(name).pool for flow_run, (name, _) in self._running.items()}
        working = {pools[flow_run] for flow_run, state in states.items() if state.stage != "scheduled"}
        for flow_run, state in states.items():
            name, since = self._running[flow_run]
            if pools[flow_run] in working:
                self._running[flow_run] = name, now()  # A worker that takes one at a time is still a worker.
            elif now() - since > self._config.nightly.wait:
                cancel_remote(flow_run)
                del self._running[flow_run]
                waited = f"within {format_duration(self._config.nightly.wait)}"
                yield name, GpulakeError(f'No worker of the pool "{pools[flow_run]}" took {name} {waited}. Start one.')
            if state.stage not in ("scheduled", "running"):
                del self._running[flow_run]
                if state.stage != "completed":
                    yield name, GpulakeError(state.message)
