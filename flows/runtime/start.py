"""Starting a flow from outside: as a Prefect flow run, or as a plain call."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from gpulake.base.errors import UsageError
from gpulake.base.logging import log
from gpulake.base.streams import outliving_readers
from gpulake.flows.runtime.configuration import REPORTS_URL, using
from gpulake.schemas.config.settings import Config
from gpulake.tasks.engine.api import QUIET_PREFECT, prefect_is_configured
from gpulake.tasks.engine.flow import Flow, Outcome
from gpulake.tasks.launch.server import free_port, is_taken, serving

R = TypeVar("R")

_UI_URL = "PREFECT_UI_URL"


def start_flow(flow: Flow[..., R], config: Config, in_prefect: bool, **parameters: Any) -> R:
    """For a command, whose exit code stands for whatever the flow found."""
    return outcome_of(flow, config, in_prefect, **parameters).checked()


def outcome_of(flow: Flow[..., R], config: Config, in_prefect: bool, **parameters: Any) -> Outcome[R]:
    """`in_prefect` asks for a flow run even where no Prefect API is configured."""
    with using(config), outliving_readers():
        if prefect_is_configured():
            return flow.start_in_prefect(**parameters)
        if not in_prefect:
            return flow(**parameters)
        with tempfile.TemporaryDirectory() as folder, own_server(free_port(), Path(folder), has_ui=False):
            return flow.start_in_prefect(**parameters)


@contextmanager
def own_server(port: int, folder: Path, has_ui: bool = True, reports: str | None = None) -> Iterator[None]:
    """A Prefect server on loopback. Prefect's own temporary one would die of the Ctrl-C that cancels a run, and
    outlive a SIGKILL. It also offers the pages in `reports`, a folder of the lake."""
    if is_taken(port):
        raise UsageError(
            f"Port {port} is in use. Choose another with --port, or if a Prefect server is there, "
            f"set PREFECT_API_URL=http://127.0.0.1:{port}/api."
        )
    log.info("Starting a Prefect server on loopback, which can take a minute")
    url = os.environ["PREFECT_API_URL"] = f"http://127.0.0.1:{port}/api"
    # Any other address of a page opens Prefect's older UI, whose drop-downs close under the mouse.
    os.environ[_UI_URL] = f"http://127.0.0.1:{port}/v2"
    command = [sys.executable, "-P", "-m", "gpulake.tasks.engine.server", str(port)]
    if reports:
        command.append(reports)
        os.environ[REPORTS_URL] = f"http://127.0.0.1:{port}/reports"
    settings = {
        "PREFECT_SERVER_UI_ENABLED": str(has_ui),
        # A lease that a restart forgot would hold its slot for ever.
        "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem",
        # By default the UI is unpacked inside Prefect's package, which may be read-only.
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(folder / "ui"),
    }
    try:
        with serving(command, f"{url}/health", folder, QUIET_PREFECT | settings, "server.log"):
            yield
    finally:
        del os.environ["PREFECT_API_URL"]
        del os.environ[_UI_URL]
        os.environ.pop(REPORTS_URL, None)
