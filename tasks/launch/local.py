"""Running a command on this machine, under a warden."""

import json
import os
import select
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from secrets import token_hex
from typing import Any

from gpulake.base import containers
from gpulake.base.containers import CALLS
from gpulake.base.errors import LaunchError
from gpulake.schemas.records.steps import Accounting, Ending
from gpulake.tasks.launch.cancel import Cancellation

_WARDEN = Path(__file__).with_name("warden.py")
_POLL_SECONDS = 0.1
_STOP_SECONDS = 30

_SCRIPT = [sys.executable, "-I", "-S", containers.__file__]


@dataclass(frozen=True)
class Exit:
    code: int | None
    at: float
    """On the monotonic clock."""
    accounting: Accounting | None

    def __str__(self) -> str:
        if self.code is None:
            return "was lost together with the process that watched it"
        if self.code == -signal.SIGKILL:
            return "was killed by SIGKILL, as when memory runs out"
        if self.code < 0:
            return f"was ended by signal {-self.code} ({signal.strsignal(-self.code)})"
        return f"exited with code {self.code}"


class ProcessTree:
    """A command and all its descendants. `pid` is their common ancestor, and exists before the command does."""

    def __init__(self, lock: int | None = None) -> None:
        """The warden keeps the machine's `lock` until the tree is gone, even if gpulake is not there to."""
        self._warden = subprocess.Popen(
            [sys.executable, "-I", "-S", str(_WARDEN)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            pass_fds=() if lock is None else (lock,),
            start_new_session=True,
        )
        assert self._warden.stdin and self._warden.stdout
        self._orders, self._events = self._warden.stdin, self._warden.stdout
        self.pid = self._warden.pid
        self.containers = Path(tempfile.gettempdir(), f"gpulake-{token_hex(8)}")
        """Where the Docker and Podman containers that it starts are noted. It exists only if there is an engine."""
        self._root: int | None = None
        self._exit: Exit | None = None
        self._next_event(None)

    def start(self, command: Sequence[str], env: Mapping[str, str], folder: Path, log: Path) -> float:
        """When it started, on the monotonic clock."""
        words, env = wrapped(command, {**env, "PWD": str(folder)}, self.containers)
        containers = {"calls": str(self.containers / CALLS), "stop": stop_command(self.containers)}
        order = {"command": words, "env": env, "folder": str(folder), "log": str(log), "containers": containers}
        self._send(json.dumps(order))
        event = self._next_event(None) or {"error": "the process that was to start it has gone"}
        if "error" in event:
            raise LaunchError(
                f'Cannot start "{command[0]}": {event["error"]}. Check the program\'s name, PATH and permissions; '
                "the command runs without a shell."
            )
        self._root = event["pid"]
        return float(event["at"])

    @property
    def has_used_containers(self) -> bool:
        return (self.containers / CALLS).exists()

    def wait(self, seconds: float) -> Exit | None:
        """How the command ended, once it and all it started are gone."""
        event = self._next_event(seconds) if self._exit is None else None
        if event is not None:
            if event:
                accounting = Accounting(event["cpu_seconds"], event["largest_process_bytes"])
                self._exit = Exit(event["exit_code"], event["at"], accounting)
            else:
                self._kill_group()
                self._exit = Exit(None, time.monotonic(), None)
        return self._exit

    def stop(self) -> Exit:
        """SIGTERM, then SIGKILL. A process stuck in a driver outlives both, and is left to its warden."""
        self._send("stop")
        return self.wait(_STOP_SECONDS) or Exit(None, time.monotonic(), None)

    def close(self) -> None:
        if self._root is not None and self._exit is None:
            self.stop()
        self._orders.close()
        self._events.close()
        with suppress(subprocess.TimeoutExpired):
            self._warden.wait(1)

    def _send(self, line: str) -> None:
        data = memoryview(line.encode() + b"\n")
        with suppress(BrokenPipeError):
            while data:
                data = data[self._orders.write(data) :]

    def _next_event(self, seconds: float | None) -> dict[str, Any] | None:
        """None if there is none yet; empty if the warden is gone."""
        if not select.select([self._events], [], [], seconds)[0]:
            return None
        event: dict[str, Any] = json.loads(self._events.readline() or "{}")
        return event

    def _kill_group(self) -> None:
        if self._root is not None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._root, signal.SIGKILL)


def await_command(
    job: ProcessTree, server: ProcessTree | None, cancelled: Cancellation, reason_to_stop: Callable[[], Ending | None]
) -> tuple[Ending, Exit]:
    """Wait for a started command to end. End it if it is cancelled, its server dies, or there is another reason."""
    while not job.wait(_POLL_SECONDS):
        ending = _as_cancelled(cancelled) if cancelled else reason_to_stop()
        if ending:
            stopped = job.stop()
            return replace(ending, exit_code=stopped.code), stopped
        if server and server.wait(0):
            break

    exited = job.wait(0) or job.stop()
    server_exit = server.wait(0) if server else None
    if cancelled and exited.code != 0:
        ending = _as_cancelled(cancelled)
    elif server_exit:
        ending = Ending("failed", f"The server {server_exit} during the run.")
    elif exited.code != 0:
        ending = Ending("failed", f"The command {exited}.")
    else:
        ending = Ending("succeeded")
    return replace(ending, exit_code=exited.code), exited


def _as_cancelled(cancelled: Cancellation) -> Ending:
    return Ending("cancelled", f"Cancelled by {cancelled.by}.")


def wrapped(command: Sequence[str], env: Mapping[str, str], folder: Path) -> tuple[list[str], dict[str, str]]:
    """The command and its environment. They stay as they are on a machine that has no engine."""
    search_path = env.get("PATH", os.defpath)
    programs = {name: path for name in containers.WRAPPED if (path := shutil.which(name, path=search_path))}
    is_by_full_path = "/" in command[0] and Path(command[0]).name in containers.WRAPPED
    if not is_by_full_path and not programs.keys() & set(containers.ENGINES):
        return list(command), dict(env)
    folder.mkdir(mode=0o700)
    call = [*_SCRIPT, "call", str(folder)]
    for name, path in programs.items():
        (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join([*call, path])} "$@"\n')
        (folder / name).chmod(0o700)
    return [*call, *command] if is_by_full_path else list(command), {
        **env,
        "PATH": f"{folder}{os.pathsep}{search_path}",
    }


def stop_command(folder: Path) -> list[str]:
    """It takes one more word: the seconds that a container has to end before it is killed."""
    return [*_SCRIPT, "stop", str(folder)]
