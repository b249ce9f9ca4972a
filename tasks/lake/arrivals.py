"""When each part of a command's log arrived: a file of the log's sizes, each with its time."""

import re
import struct
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from gpulake.base.times import SECOND, Clock
from gpulake.schemas.telemetry.series import Floats

ARRIVALS = "command.arrivals"
"""The file's name, among a run's journals."""
POLL_SECONDS = 0.02

_MOST_POLLS_SO_FAR = 20_000  # A long run is looked at less often, so that the file stays small.
_LINE_END = re.compile(rb"\r\n?|\n")


def note_arrivals(journal: Path, sizes: Mapping[int, int]) -> None:
    """`sizes` are the log's, by time."""
    with suppress(OSError), journal.open("ab") as file:
        file.write(b"".join(struct.pack("<qq", size, at) for at, size in sizes.items()))


@contextmanager
def noting_arrivals(log: Path, journal: Path, clock: Clock) -> Iterator[None]:
    """The command writes straight to its log, so that nothing of gpulake's can hold it up."""
    is_over, began = threading.Event(), clock.now()

    def watch() -> None:
        noted, is_last = 0, False
        while not is_last:
            is_last = is_over.wait(max(POLL_SECONDS, (clock.now() - began) / SECOND / _MOST_POLLS_SO_FAR))
            with suppress(OSError):
                if (size := log.stat().st_size) > noted:
                    note_arrivals(journal, {clock.now(): size})
                    noted = size

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        is_over.set()
        watcher.join()


def line_times(log: Path, journal: Path) -> Floats:
    """For each line of the log, when its end arrived. It is empty if that was not noted."""
    if not journal.exists():
        return np.empty(0)
    data = journal.read_bytes()
    sizes, times = np.frombuffer(data, "<i8", count=len(data) // 16 * 2).reshape(-1, 2).T
    text = log.read_bytes()
    ends = [*(end.end() for end in _LINE_END.finditer(text)), len(text)]
    places = np.maximum.accumulate(sizes).searchsorted(ends)
    arrived: Floats = np.append(times.astype(float), np.nan)[places]
    return arrived
