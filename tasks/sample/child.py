"""A sampling process. It gets its orders as a line of JSON, then a line for each mark, and ends with its input."""

import functools
import importlib
import json
import os
import queue
import signal
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gpulake.base.times import Clock
from gpulake.schemas.gpu.nvidia import NVML
from gpulake.tasks.sample.journal import Journal
from gpulake.tasks.sample.ticker import Setting, tick

# By name, so that a process imports only its own.
SAMPLERS = {
    NVML: "gpulake.tasks.sample.gpus:GpuSampler",
    "host": "gpulake.tasks.sample.host:HostSampler",
    "scrape": "gpulake.tasks.sample.scrape:ScrapeSampler",
}


FAILED = "!"
"""Starts the line in which the process says why it is about to end. No source can have this name."""


class Orders(NamedTuple):
    kind: str
    sources: Mapping[str, Mapping[str, Any]]
    """Each source's options."""
    folder: str
    clock_offset: float
    origin: int
    interval: int
    life: int
    """Tells the journals of this gpulake from those of one that sampled the same run before."""
    generation: int = 0
    """How often the process has been started again."""
    skipped_gpus: Sequence[int] = ()
    slurm_node: str | None = None

    def journal_stem(self, source: str) -> Path:
        node = f"@{self.slurm_node}" if self.slurm_node else ""
        return Path(self.folder, f"{source}.{self.life}-{self.generation}{node}")


class UnavailableError(Exception):
    """This machine does not have the source at all."""


def _serve(orders: Orders, source: str, marks: "queue.SimpleQueue[Callable[[], None]]") -> None:
    try:
        journal = Journal(orders.journal_stem(source), source)
        clock = Clock(orders.clock_offset)
        setting = Setting(
            journal, clock, orders.interval, orders.sources[source], orders.skipped_gpus, orders.slurm_node
        )
        module, _, name = SAMPLERS[orders.kind].partition(":")
        sampler = getattr(importlib.import_module(module), name)(setting)
        tick(sampler, setting, orders.origin, marks)
    except UnavailableError as error:
        journal.event(unavailable=str(error))
        os._exit(0)
    except Exception as error:
        os.write(1, f"{FAILED} {type(error).__name__}: {' '.join(str(error).split())}\n".encode())
        os._exit(1)


def main() -> None:
    first_line = sys.stdin.readline()
    if not first_line:
        return
    orders = Orders(**json.loads(first_line))
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Slurm sends it to all of a job, whose last sample is still to come.
    # A thread a source, so that a slow one delays no other, and none can keep the process from ending.
    inboxes: dict[str, queue.SimpleQueue[Callable[[], None]]] = {name: queue.SimpleQueue() for name in orders.sources}
    for source, inbox in inboxes.items():
        threading.Thread(target=_serve, args=(orders, source, inbox), daemon=True).start()
    for mark in sys.stdin:
        for source, inbox in inboxes.items():
            inbox.put(functools.partial(_acknowledge, source, mark))
    os._exit(0)


def _acknowledge(source: str, mark: str) -> None:
    os.write(1, f"{source} {mark}".encode())
