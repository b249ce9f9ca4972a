"""The loop that drives a sampler: on a fixed grid, and on request."""

import math
import platform
import queue
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gpulake.base.times import SECOND, Clock
from gpulake.tasks.sample.journal import Journal

GRID_FILE = "grid.json"

_POLLS_REMEMBERED = 50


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
    slurm_node: str | None = None
    """Inside a Slurm job, Slurm's name for this machine."""

    @property
    def node(self) -> str:
        return self.slurm_node or platform.node()


class PollBudget(NamedTuple):
    """Polls are `shortest_seconds` apart, and further where they would then take more than their share of a core."""

    shortest_seconds: float
    core_share: float
    longest_seconds: float = math.inf


class PollPace:
    """A poll's cost includes waking up for it, which in a virtual machine can be the greater part. The pace goes by
    the usual cost, so that one slow poll opens no long gap."""

    def __init__(self, budget: PollBudget) -> None:
        self.pause_seconds = budget.shortest_seconds
        self._budget = budget
        self._usual_cost = 0.0
        self._counted_until = time.thread_time()

    def note_poll(self) -> None:
        used = time.thread_time()
        self._usual_cost += (used - self._counted_until - self._usual_cost) / _POLLS_REMEMBERED
        self._counted_until = used
        affordable = self._usual_cost / self._budget.core_share
        self.pause_seconds = min(max(affordable, self._budget.shortest_seconds), self._budget.longest_seconds)

    def note_other_work(self) -> None:
        self._counted_until = time.thread_time()


class Sampler(ABC):
    polls = PollBudget(shortest_seconds=math.inf, core_share=1)

    @abstractmethod
    def sample(self, is_edge: bool) -> None:
        """Add one reading of everything to the journal, each under the time at which it was read. An edge is a
        sample just before or just after the command."""

    def poll_memory(self) -> None:  # noqa: B027
        """Take a quick look between ticks, for peaks that a tick would miss."""


def next_tick(origin: int, interval: int, now: int) -> int:
    """The next point of the grid. Ticks that have passed are not made up for, and become gaps."""
    return origin + ((now - origin) // interval + 1) * interval


def tick(sampler: Sampler, setting: Setting, origin: int, marks: "queue.SimpleQueue[Callable[[], None]]") -> None:
    """Sample for ever. A mark asks for a sample now, and is called once that is on disk."""
    clock = setting.clock
    due = next_tick(origin, setting.interval, clock.now())
    pace = PollPace(sampler.polls)
    while True:
        seconds_to_tick = max(due - clock.now(), 0) / SECOND
        try:
            done = marks.get(timeout=min(seconds_to_tick, pace.pause_seconds))
        except queue.Empty:
            done = None
        if clock.now() >= due:
            due = next_tick(origin, setting.interval, clock.now())
        elif not done:
            sampler.poll_memory()
            pace.note_poll()
            continue
        sampler.sample(is_edge=done is not None)
        setting.journal.flush()
        time.sleep(0.001)  # so that no two samples share a millisecond
        if done:
            done()
        pace.note_other_work()
