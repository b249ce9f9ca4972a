"""A sampling process. It gets its orders as a line of JSON, then a line for each mark, and ends with its input."""

import functools
import importlib
import json
import os
import queue
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gpulake.base.times import Clock
from gpulake.tasks.sample.journal import Journal
from gpulake.tasks.sample.ticker import Setting, tick

# By name, so that a process imports only its own.
SAMPLERS = {
    "nvml": "gpulake.tasks.sample.gpus:GpuSampler",
    "host": "gpulake.tasks.sample.host:HostSampler",
    "scrape": "gpulake.tasks.sample.scrape:ScrapeSampler",
}


class UnavailableError(Exception):
    """This machine does not have the source at all."""


def _serve(orders: dict[str, Any], source: str, marks: "queue.SimpleQueue[Callable[[], None]]") -> None:
    try:
        journal = Journal(Path(orders["folder"], f"{source}.{orders['life']}-{orders['generation']}"), source)
        setting = Setting(journal, Clock(orders["offset"]), orders["interval"], orders["sources"][source])
        module, _, name = SAMPLERS[orders["kind"]].partition(":")
        sampler = getattr(importlib.import_module(module), name)(setting)
        tick(sampler, setting, orders["origin"], marks)
    except UnavailableError as error:
        journal.event(unavailable=str(error))
        os._exit(0)
    except Exception as error:
        os.write(1, f"! {type(error).__name__}: {' '.join(str(error).split())}\n".encode())
        os._exit(1)


def main() -> None:
    orders = json.loads(sys.stdin.readline() or "null") or sys.exit()
    # A thread a source, so that a slow one delays no other, and none can keep the process from ending.
    inboxes: dict[str, queue.SimpleQueue[Callable[[], None]]] = {
        name: queue.SimpleQueue() for name in orders["sources"]
    }
    for source, inbox in inboxes.items():
        threading.Thread(target=_serve, args=(orders, source, inbox), daemon=True).start()
    for mark in sys.stdin:
        for source, inbox in inboxes.items():
            inbox.put(functools.partial(_acknowledge, source, mark))
    os._exit(0)


def _acknowledge(source: str, mark: str) -> None:
    os.write(1, f"{source} {mark}".encode())
