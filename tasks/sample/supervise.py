"""Keeping the sampling processes alive for the length of a run."""

import json
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpulake.base.times import Clock
from gpulake.tasks.sample.child import FAILED, Orders
from gpulake.tasks.sample.journal import Journal
from gpulake.tasks.sample.reader_process import ReaderLostError, ReaderProcess
from gpulake.tasks.sample.ticker import GRID_FILE, Grid

_MOST_RESTARTS = 16
_FIRST_MARK_SECONDS = 60  # Loading a driver for many idle GPUs is slow.
_MARK_SECONDS = 12


def settle_grid(folder: Path, clock: Clock, interval: int) -> Grid:
    """The first to ask sets when a run's ticks fall. Other nodes, and a gpulake that reattaches, keep to that."""
    folder.mkdir(exist_ok=True)
    grid_file = folder / GRID_FILE
    if not grid_file.exists():
        grid_file.write_text(json.dumps(Grid(clock.now(), interval)._asdict()))
    return Grid(**json.loads(grid_file.read_text()))


class Samplers:
    """A run's sampling processes. Each kind has its own, so a driver that hangs cannot stop the others."""

    def __init__(self, folder: Path, clock: Clock, interval: int, slurm_node: str | None = None) -> None:
        """The nodes of a Slurm job share one folder."""
        self._folder, self._clock, self._slurm_node = folder, clock, slurm_node
        self._grid = settle_grid(folder, clock, interval)
        self._life = len(list(folder.glob("*.events")))
        self._children: list[_Child] = []
        self._marks = 0

    def start(self, kind: str, sources: Mapping[str, Mapping[str, Any]]) -> None:
        """`sources` has the options of each source that this kind of sampler is to read."""
        if sources:
            orders = Orders(kind, sources, str(self._folder), self._clock.offset, *self._grid, life=self._life)
            self._children.append(_Child(orders._replace(slurm_node=self._slurm_node)))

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

    def __init__(self, orders: Orders) -> None:
        self._orders = orders
        self._state = threading.Condition()
        self._mark = 0
        self._awaited: set[str] = set()
        self._is_over = False
        self._process = self._spawn()
        self._thread = threading.Thread(target=self._supervise, daemon=True)
        self._thread.start()

    def request(self, mark: int) -> None:
        with self._state:
            self._mark, self._awaited = mark, set(self._orders.sources)
            self._process.send(str(mark))

    def await_mark(self, deadline: float) -> None:
        with self._state:
            self._state.wait_for(lambda: self._is_over or not self._awaited, deadline - time.monotonic())

    def close(self) -> None:
        with self._state:
            self._is_over = True
            self._process.kill()  # Its journal is whole after every tick.
        self._thread.join(2)

    def _spawn(self) -> ReaderProcess:
        process = ReaderProcess("gpulake.tasks.sample.child")
        process.send(json.dumps(self._orders._asdict()))
        if self._awaited:
            process.send(str(self._mark))
        return process

    def _supervise(self) -> None:
        while True:
            loss = self._watch(self._process)
            with self._state:
                self._process.close()
                if loss is None or self._is_over or not self._restart_after(loss):
                    self._is_over = True
                    self._state.notify_all()
                    return

    def _watch(self, process: ReaderProcess) -> ReaderLostError | None:
        """Pass on acknowledgements until the process ends, and say what went wrong, if anything."""
        failure = None
        try:
            while line := process.read_line():
                source, _, rest = line.partition(" ")
                if source == FAILED:
                    failure = rest
                with self._state:
                    if rest == str(self._mark):
                        self._awaited.discard(source)
                        self._state.notify_all()
        except ReaderLostError as loss:
            return ReaderLostError(f"failed ({failure})", loss.gpu) if failure else loss
        return None

    def _restart_after(self, loss: ReaderLostError) -> bool:
        """False if it is given up on. Without a GPU to leave out, a third try would go no better."""
        orders = self._orders._replace(generation=self._orders.generation + 1)
        problem = f"The sampler {loss}"
        if loss.gpu is not None:
            orders = orders._replace(skipped_gpus=[*orders.skipped_gpus, loss.gpu])
            problem += f" while reading GPU {loss.gpu}, which is left out from there on"
        for source in orders.sources:
            with suppress(OSError):  # A full disk may be the very cause.
                journal = Journal(Path(f"{orders.journal_stem(source)}-note"), source)
                journal.problem(Clock(orders.clock_offset).now(), "", problem, serious=True)
        if orders.generation > (2 if loss.gpu is None else _MOST_RESTARTS):
            return False
        self._orders = orders
        self._process = self._spawn()
        return True
