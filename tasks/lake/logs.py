"""The limits on a run's logs."""

import os
from pathlib import Path
from typing import NamedTuple

from gpulake.base.text import quantity

LARGEST_LANDED = 64 << 20
LARGEST_WRITTEN = 4 << 30
_TAIL_BYTES = 4000
_TAIL_LINES = 8


def shorten(log: Path) -> None:
    """Keep its start and its end. It is done in place, since a long log may be what filled the disk."""
    size = log.stat().st_size
    if size <= LARGEST_LANDED:
        return
    head, tail = LARGEST_LANDED // 4, LARGEST_LANDED // 2
    with log.open("r+b") as file:
        end = os.pread(file.fileno(), tail, size - tail)
        file.seek(head)
        file.write(f"\n[gpulake left out {size - head - tail:,} bytes here]\n".encode() + end)
        file.truncate()


def runaway_log(folder: Path) -> str | None:
    """A reason to stop a run before its logs fill the disk."""
    for log in folder.glob("*.log"):
        if log.stat().st_size > LARGEST_WRITTEN:
            return f"Its {log.name} passed {quantity(LARGEST_WRITTEN, 'bytes')}. Make it quieter."
    return None


class LogTail(NamedTuple):
    name: str
    lines: list[str]

    @property
    def text(self) -> str:
        return "\n".join(self.lines).strip("\n")


def log_tail(log: Path, most_lines: int = _TAIL_LINES) -> LogTail:
    with log.open("rb") as file:
        file.seek(max(log.stat().st_size - _TAIL_BYTES, 0))
        return LogTail(log.name, file.read().decode(errors="replace").splitlines()[-most_lines:])
