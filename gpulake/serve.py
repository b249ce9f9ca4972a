"""`gpulake serve`: a Prefect server, the deployments and a worker, on one machine."""

import os
import sys
import time
from collections.abc import Collection
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from uuid import UUID

from gpulake.base.errors import GpulakeError
from gpulake.base.folders import state_folder
from gpulake.base.streams import outliving_readers
from gpulake.flows.deployed import FLOWS
from gpulake.flows.runtime.deploy import deploy
from gpulake.flows.runtime.start import own_server
from gpulake.schemas.config.file import ConfigSource
from gpulake.tasks.engine import deployments
from gpulake.tasks.engine.api import check_prefect, prefect_is_configured, ui_address
from gpulake.tasks.launch.cancel import catching_signals
from gpulake.tasks.launch.local import ProcessTree

_GRACE_SECONDS = 25  # for a run that is under way to land as cancelled


def serve(source: ConfigSource, port: int, pool: str | None) -> None:
    config = source.section("prefect", "nightly", "benchmarks")
    pool = pool or config.prefect.name
    folder = state_folder() / "serve" / pool
    folder.mkdir(parents=True, exist_ok=True)
    with outliving_readers(), ExitStack() as stack:
        has_own_server = not prefect_is_configured()
        if has_own_server:
            stack.enter_context(own_server(port, folder, reports=f"{source.load(lake_only=True).lake}/reports"))
        environment, api = dict(os.environ), check_prefect()
        kind = deployments.pool_type(pool)
        if kind is None:
            deployments.create_process_pool(pool)
        elif kind != "process":
            raise GpulakeError(
                f'The pool "{pool}" is of type {kind}. Name another with --pool, or use `gpulake deploy`.'
            )
        made = deploy(FLOWS, source, pool, None, skips_missing_pools=True)
        if has_own_server:
            deployments.end_stranded(pool, made.values(), "`gpulake serve` was killed before this had ended.")
        cancelled = stack.enter_context(catching_signals())
        worker = stack.enter_context(closing(ProcessTree()))
        log = folder / "worker.log"
        worker.start(_worker_command(pool), environment, folder, log)
        print(
            f"Serving {', '.join(made)}.\n"
            f'The nightly flow starts at "{config.nightly.cron}", {config.nightly.timezone}.\n'
            f"UI:   {ui_address()}/deployments\n"
            f"API:  {api} (export it as PREFECT_API_URL, and commands show in the UI too)\n"
            f"Logs: {folder}\n"
            "Ctrl-C stops. Start again after changing the configuration.",
            flush=True,
        )
        try:
            while not cancelled:
                if ended := worker.wait(0.5):
                    raise GpulakeError(f"Prefect's worker {ended}. {_last_line(log)} Its log is {log}.")
        finally:
            with suppress(GpulakeError):
                # Otherwise the nights that are missed would start at the next `serve`.
                deployments.pause(made[f"nightly/{config.prefect.name}"])
                _cancel_running(pool, made.values())
                worker.stop()
                deployments.end_stranded(pool, made.values(), "`gpulake serve` was stopped before this had started.")


def _cancel_running(pool: str, made: Collection[UUID]) -> None:
    """A worker that is stopped kills its flow runs outright, which would leave their runs in the spool."""
    for flow_run in deployments.running_on(pool, made):
        print(f"Cancelling the flow run {flow_run}", flush=True)
        deployments.cancel_remote(flow_run)
    deadline = time.monotonic() + _GRACE_SECONDS
    while deployments.running_on(pool, made) and time.monotonic() < deadline:
        time.sleep(0.5)


def _worker_command(pool: str) -> list[str]:
    options = ["--pool", pool, "--type", "process", "--install-policy", "never"]
    return [sys.executable, "-P", "-m", "prefect", "worker", "start", *options]


def _last_line(log: Path) -> str:
    return "".join(log.read_text(errors="replace").strip().splitlines()[-1:])
