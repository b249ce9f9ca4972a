"""Starting a flow from outside: as a Prefect flow run, or as a plain call."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gpulake.schemas.config import Config
from gpulake.schemas.config_file import using
from gpulake.tasks.engine import QUIET_PREFECT, Flow, log, prefect_is_configured
from gpulake.tasks.launch.service import free_port, serving


def start_flow(flow: Flow[...], config: Config, in_prefect: bool, **parameters: Any) -> None:
    """`in_prefect` asks for a flow run even where no Prefect API is configured."""
    with using(config):
        if prefect_is_configured():
            flow.start_in_prefect(**parameters)
        elif in_prefect:
            with _temporary_server():
                flow.start_in_prefect(**parameters)
        else:
            flow(**parameters)


@contextmanager
def _temporary_server() -> Iterator[None]:
    """Prefect's own temporary server would die of the Ctrl-C that cancels a run, and outlive a SIGKILL."""
    log.info("Starting a temporary Prefect server, which can take a minute")
    port = str(free_port())
    url = os.environ["PREFECT_API_URL"] = f"http://127.0.0.1:{port}/api"
    command = [sys.executable, "-m", "prefect", "server", "start", "--host", "127.0.0.1", "--port", port, "--no-ui"]
    try:
        with tempfile.TemporaryDirectory() as folder, serving(command, f"{url}/health", Path(folder), QUIET_PREFECT):
            yield
    finally:
        del os.environ["PREFECT_API_URL"]
