"""Keeping the sampling processes alive for the length of a run."""

import json
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpulake.base.times import Clock
from gpulake.tasks.sample.journal import Journal

# -P keeps the benchmark's own folder, with its own modules, off the path.
_CHILD = [sys.executable, "-P", "-c", "from gpulake.tasks.sample.child import main; main()"]
_HUNG_SECONDS = 5
_MOST_RESTARTS = 16
_FIRST_MARK_SECONDS = 60  # Loading a driver for many idle GPUs is slow.
_MARK_SECONDS = 12


class Samplers:
    """A run's sampling processes. Each kind has its own, so a driver that hangs cannot stop the others."""

    def __init__(self, folder: Path, clock: Clock, interval: int) -> None:
        folder.mkdir(exist_ok=True)
        self._folder, self._clock = folder, clock
        grid = folder / "grid.json"
        if not grid.exists():  # A run that is reattached to goes on where it was.
            grid.write_text(json.dumps({"origin": clock.now(), "interval": interval}))
        life = len(list(folder.glob("*.events")))
        self._orders = {"folder": str(folder), "offset": clock.offset, "life": life, **json.loads(grid.read_text())}
        self._children: list[_Child] = []
        self._marks = 0

    def start(self, kind: str, sources: Mapping[str, Mapping[str, Any]]) -> None:
        """`sources` has the options of each source that this kind of sampler is to read."""
        if sources:
            self._children.append(_Child(self._orders | {"kind": kind}, sources, self._folder, self._clock))

    def mark(self) -> None:
        """Have every source sampled now, and wait for it, within a limit."""
        deadline = time.monotonic() + (_MARK_SECONDS if self._marks else _FIRST_MARK_SECONDS)
        self._marks += 1
        for child in self._children:
            child.request(self._marks)
        for child in self._children:
            child.await_mark(deadline)

    def close(self) -> None:
        while self._children:
            self._children.pop().close()


class _Child:
    """One process, started again without the GPU to blame whenever it dies or hangs."""

    def __init__(self, orders: Mapping[str, Any], sources: Mapping[str, Mapping[str, Any]], folder: Path, clock: Clock):
        self._orders, self._sources, self._folder, self._clock = orders, sources, folder, clock
        self._busy_file = folder / f"{orders['kind']}.busy"
        self._skip: list[int] = []
        self._state = threading.Condition()
        self._mark, self._awaited = 0, set[str]()
        self._over = False
        self._process = self._spawn(0)
        self._thread = threading.Thread(target=self._supervise, daemon=True)
        self._thread.start()

    def request(self, mark: int) -> None:
        with self._state:
            self._mark, self._awaited = mark, set(self._sources)
            self._send(self._process, str(mark))

    def await_mark(self, deadline: float) -> None:
        with self._state:
            self._state.wait_for(lambda: self._over or not self._awaited, deadline - time.monotonic())

    def close(self) -> None:
        with self._state:
            self._over = True
            self._process.kill()  # Its journal is whole after every tick.
        self._thread.join(2)

    def _spawn(self, generation: int) -> "subprocess.Popen[bytes]":
        self._busy_file.write_bytes(b"")
        process = subprocess.Popen(
            _CHILD,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )
        shared = {"skip": self._skip, "busy_file": str(self._busy_file)}
        sources = {name: {**options, **shared} for name, options in self._sources.items()}
        self._send(process, json.dumps({**self._orders, "sources": sources, "generation": generation}))
        if self._awaited:
            self._send(process, str(self._mark))
        return process

    def _supervise(self) -> None:
        for generation in range(1, _MOST_RESTARTS + 2):
            cause = self._watch(self._process)
            with self._state:
                if self._over or cause is None:
                    break
                gpu = self._busy()
                blame = f" while reading GPU {gpu[0]}, which is left out from there on" if gpu else ""
                self._note(f"The sampler {cause}{blame}", generation)
                if generation > _MOST_RESTARTS or (gpu is None and generation > 2):
                    break
                self._skip += [gpu[0]] if gpu else []
                self._process = self._spawn(generation)
        with self._state:
            self._over = True
            self._state.notify_all()

    def _watch(self, process: "subprocess.Popen[bytes]") -> str | None:
        """Pass on acknowledgements until the process ends, and say what went wrong, if anything."""
        assert process.stdin and process.stdout
        cause = None
        with process.stdin, process.stdout:
            while not self._over:
                if not select.select([process.stdout], [], [], 1)[0]:
                    if (gpu := self._busy()) and time.monotonic() - gpu[1] > _HUNG_SECONDS:
                        process.kill()
                        with suppress(subprocess.TimeoutExpired):  # It may be stuck in the driver for good.
                            process.wait(1)
                        return "hung"
                    continue
                if not (line := process.stdout.readline()):
                    break
                source, _, rest = line.decode(errors="replace").strip().partition(" ")
                with self._state:
                    if source == "!":
                        cause = f"failed ({rest})"
                    elif rest == str(self._mark):
                        self._awaited.discard(source)
                        self._state.notify_all()
            code = process.wait()
        return cause or (f"crashed ({signal.strsignal(-code) if code < 0 else f'code {code}'})" if code else None)

    def _busy(self) -> tuple[int, float] | None:
        """The GPU that is being read, and since when."""
        with suppress(OSError, ValueError):
            index, since = self._busy_file.read_bytes().split()
            return int(index), float(since)
        return None

    def _note(self, problem: str, generation: int) -> None:
        for source in self._sources:
            with suppress(OSError):  # A full disk may be the very cause.
                journal = Journal(self._folder / f"{source}.{self._orders['life']}-{generation}-note", source)
                journal.problem(self._clock.now(), "", problem, serious=True)

    @staticmethod
    def _send(process: "subprocess.Popen[bytes]", line: str) -> None:
        assert process.stdin
        with suppress(OSError, ValueError):  # It has ended, which the watching thread reports.
            os.write(process.stdin.fileno(), line.encode() + b"\n")
