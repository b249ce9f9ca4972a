"""Servers: a benchmark's own, and those that gpulake starts on loopback."""

import os
import shutil
import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import requests

from gpulake.base.errors import CancelledError, GpulakeError, LaunchError
from gpulake.base.http import session_for
from gpulake.base.logging import log
from gpulake.base.text import public_url
from gpulake.base.times import SECOND, format_duration
from gpulake.schemas.config.benchmark import Server
from gpulake.schemas.templates import Parameters, expand_variables, fill
from gpulake.tasks.engine import task
from gpulake.tasks.launch.cancel import Cancellation
from gpulake.tasks.launch.local import ProcessTree

_START_SECONDS = 180


class ServerProcess:
    """One life of a server, which can span several runs."""

    def __init__(self, settings: Server, lock: int | None, log_file: Path) -> None:
        self.settings = settings
        self.tree = ProcessTree(lock)
        self.is_ready = False
        self._log = log_file
        self._log.write_bytes(b"")
        self._log_taken = 0

    @task
    def start_server(self, values: Parameters, env: Mapping[str, str], folder: Path, cancelled: Cancellation) -> None:
        ready = fill(expand_variables(self.settings.ready or ""), values)
        if ready and _answer(ready) is not None:
            raise LaunchError(
                f"Something already answers at {public_url(ready)}, so the wrong server would be measured. "
                "Stop it, or give the benchmark another port."
            )
        started = self.tree.start([fill(word, values) for word in self.settings.command], env, folder, self._log)
        if ready:
            log.info(f"Waiting for the server at {public_url(ready)}")
        while ready and not 200 <= (_answer(ready) or 0) < 300:
            if ended := self.tree.wait(0.1):
                raise LaunchError(f"The server {ended} before it was ready.")
            if cancelled:
                raise CancelledError(f"Cancelled by {cancelled.by} while the server was starting.")
            if time.monotonic() - started > self.settings.timeout / SECOND:
                raise LaunchError(
                    f"The server was not ready at {public_url(ready)} within "
                    f"{format_duration(self.settings.timeout)}. Check that address, or raise server.timeout."
                )
        self.is_ready = True

    def take_log(self, target: Path) -> None:
        """Copy what the server has written since the last call."""
        if target == self._log:
            return
        with self._log.open("rb") as source, target.open("wb") as copy:
            source.seek(self._log_taken)
            shutil.copyfileobj(source, copy)
            self._log_taken = source.tell()


def _answer(url: str) -> int | None:
    """The HTTP status; 0 from something that listens but is slow; None if nothing is there."""
    with requests.Session() as session:
        session.trust_env = False  # A proxy would answer in the server's place.
        try:
            with session.get(url, timeout=2, stream=True) as response:
                return response.status_code
        except requests.ReadTimeout:
            return 0
        except requests.exceptions.SSLError as error:
            raise LaunchError(f"Cannot check {public_url(url)}: its certificate is not trusted. Use http.") from error
        except requests.RequestException:
            return None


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
