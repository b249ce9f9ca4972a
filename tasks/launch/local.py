"""Running a command on this machine, under a warden."""

import json
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpulake.base.errors import GpulakeError
from gpulake.base.times import Clock, format_duration
from gpulake.schemas.records.run import Accounting, Run
from gpulake.tasks.engine import task
from gpulake.tasks.launch.cancel import Cancellation

_WARDEN = Path(__file__).with_name("warden.py")
_POLL_SECONDS = 0.1
_STOP_SECONDS = 20


class LaunchError(GpulakeError):
    """The run could not begin. It lands as failed, with this as its reason."""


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
        self._root: int | None = None
        self._exit: Exit | None = None
        self._next_event(None)

    def start(self, command: Sequence[str], env: Mapping[str, str], folder: Path, log: Path) -> float:
        """When it started, on the monotonic clock."""
        order = {"command": command, "env": dict(env), "folder": str(folder), "log": str(log)}
        self._send(json.dumps(order))
        event = self._next_event(None) or {"error": "the process that was to start it has gone"}
        if "error" in event:
            raise LaunchError(
                f'Cannot start "{command[0]}": {event["error"]}. Check the program\'s name, PATH and permissions; '
                "the command runs without a shell."
            )
        self._root = event["pid"]
        return float(event["at"])

    def wait(self, seconds: float) -> Exit | None:
        """How the command ended, once it and all it started are gone."""
        if self._exit is None and (event := self._next_event(seconds)) is not None:
            if event:
                self._exit = Exit(event["exit_code"], event["at"], Accounting.model_validate(event))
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


@task
def await_command(
    run: Run,
    job: ProcessTree,
    server: ProcessTree | None,
    clock: Clock,
    timeout: int | None,
    cancelled: Cancellation,
    guard: Callable[[], str | None],
) -> None:
    """Wait for a started command to end, or end it, and note in `run` how it went. `guard` may give a reason to."""
    run.status = "succeeded"
    while (ended := job.wait(_POLL_SECONDS)) is None:
        if cancelled:
            run.fail(f"Cancelled by {cancelled.by}.", "cancelled")
        elif timeout and clock.now() - run.started_at > timeout:
            run.fail(f"The command ran past its timeout of {format_duration(timeout)}.", "timed_out")
        elif breach := guard():
            run.fail(breach)
        elif server is None or server.wait(0) is None:
            continue
        ended = job.stop()
        break
    run.ended_at = max(clock.at(ended.at), run.started_at + 1)
    run.exit_code, run.accounting = ended.code, ended.accounting
    if run.status != "succeeded":
        return
    if cancelled and ended.code != 0:
        run.fail(f"Cancelled by {cancelled.by}.", "cancelled")
    elif server and (gone := server.wait(0)):
        run.fail(f"The server {gone} during the run.")
    elif ended.code != 0:
        run.fail(f"The command {ended}.")
