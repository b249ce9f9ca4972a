"""Helper servers on loopback that never outlive gpulake."""

import os
import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import requests

from gpulake.base.errors import GpulakeError
from gpulake.base.http import session_for
from gpulake.tasks.launch.local import ProcessTree

_START_SECONDS = 180


def free_port() -> int:
    """A connection is left in TIME_WAIT on it, so for a minute the kernel gives it only to whoever asks by number."""
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        accepted, _ = listener.accept()
        accepted.close()
        return int(listener.getsockname()[1])


def is_taken(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return True
    return False


@contextmanager
def serving(
    command: Sequence[str], ready: str, folder: Path, env: Mapping[str, str] | None = None, log_name: str = ""
) -> Iterator[None]:
    """Run a server until the block ends, or this process does."""
    log = folder / (log_name or f"{Path(command[0]).name}.log")
    with closing(ProcessTree()) as tree, session_for(ready) as session:
        deadline = tree.start(command, os.environ | dict(env or {}), folder, log) + _START_SECONDS
        while True:
            with suppress(requests.RequestException):
                if session.get(ready, timeout=5).status_code < 500:
                    break
            if tree.wait(0.1) or time.monotonic() > deadline:
                raise GpulakeError(f"{command[0]} did not start: {log.read_text(errors='replace')[-500:]}")
        yield
