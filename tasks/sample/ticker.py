"""The loop that drives a sampler: on a fixed grid, and on request."""

import queue
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gpulake.base.times import SECOND, Clock
from gpulake.tasks.sample.journal import Journal

# A sampler's glances may take this share of a core.
_GLANCE_SHARE = 0.002
_SHORTEST_GLANCE_MS = 100


GRID_FILE = "grid.json"


class Grid(NamedTuple):
    """When a run's ticks fall."""

    origin: int
    interval: int


@dataclass(frozen=True)
class Setting:
    """What a sampler is made from."""

    journal: Journal
    clock: Clock
    interval: int
    options: Mapping[str, Any]
    skipped_gpus: Sequence[int]


class Sampler(ABC):
    wants_glances = False

    @abstractmethod
    def sample(self) -> None:
        """Add one reading of everything to the journal, each under the time at which it was read."""

    def glance(self) -> None:  # noqa: B027
        """Take a quick look between ticks, for peaks that a tick would miss."""


def next_tick(origin: int, interval: int, now: int) -> int:
    """The next point of the grid. Ticks that have passed are not made up for, and become gaps."""
    return origin + ((now - origin) // interval + 1) * interval


def tick(sampler: Sampler, setting: Setting, origin: int, marks: "queue.SimpleQueue[Callable[[], None]]") -> None:
    """Sample for ever. A mark asks for a sample now, and is called once that is on disk."""
    clock = setting.clock
    due = next_tick(origin, setting.interval, clock.now())
    pause = _SHORTEST_GLANCE_MS if sampler.wants_glances else setting.interval
    while True:
        try:
            done = marks.get(timeout=max(min(due - clock.now(), pause), 0) / SECOND)
        except queue.Empty:
            done = None
        if not done and clock.now() < due:
            began = time.thread_time()
            sampler.glance()
            if sampler.wants_glances:
                pause = max(_SHORTEST_GLANCE_MS, round((time.thread_time() - began) * SECOND / _GLANCE_SHARE))
            continue
        if clock.now() >= due:
            due = next_tick(origin, setting.interval, clock.now())
        sampler.sample()
        setting.journal.flush()
        time.sleep(0.001)  # so that no two samples share a millisecond
        if done:
            done()
