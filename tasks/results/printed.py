"""What a tool printed, without what launchers and terminals put around it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from gpulake.base.times import from_datetime

# Colours, titles and links; Buildkite's times; and the mark that each step of a GitHub log begins with.
_COLOURS = re.compile(r"\x1b\[[0-9;:?]*[A-Za-z]|\x1b[\]_][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b\(B|\ufeff")
_REPEATS = re.compile(r" ?\[repeated \d+x across cluster\].*")  # Ray's
_STAMP = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)"
_PREFIXES = (
    # kubectl --timestamps, a node's own log, and CI services. `gh run view --log` puts the job and the step first.
    rf"(?:[^\t\n]+\t[^\t\n]+\t)?\[?{_STAMP}\]?(?: std(?:out|err) [FP]| \d\d[OE]\+?)?",
    r"\[\d\d:\d\d:\d\d\](?:[A-Za-z ]?:)?(?=\s|$)|\d\d:\d\d:\d\d (?= |$)",  # TeamCity and Jenkins
    r"\[pod/[^\]\s]+\]",  # kubectl --prefix
    r" *\d+:(?=\s|$)",  # srun --label
    r"(?:\w{3} \w{3} [ \d]\d [\d:]{8} \d{4})?(?:\[[^\]\s]+\])*<std(?:out|err)>:",  # Open MPI's mpirun
    r"\[\d+\](?= |$)",  # MPICH's and Intel's
    r"\[[a-z_]+\d+\]:",  # torchrun
    r"\((?:[^()\n]{1,80}[ ,])?pid=\d+[^()\n]*\)",  # the processes of vLLM, Ray and SkyPilot
    r"[a-z][\w.-]* +\|(?= |$)",  # docker compose
    r"[a-z][a-z._-]*\d[\w.-]*:(?= )",  # a host's name, from pdsh or DeepSpeed
)
_DECORATION = re.compile(rf"^(?:(?:{'|'.join(_PREFIXES)}) ?)+", re.MULTILINE)


@dataclass(frozen=True)
class Section:
    """One report among several in a log."""

    before: str
    """Since the heading of the one before. Tools print their settings there."""
    text: str
    """From its heading until the next."""
    at: int | None


class Printed:
    def __init__(self, decorated: str) -> None:
        self._decorated = _REPEATS.sub("", _COLOURS.sub("", decorated))
        self.text = _DECORATION.sub("", self._decorated)

    def sections(self, heading: re.Pattern[str]) -> Iterator[Section]:
        starts = [match.start() for match in heading.finditer(self.text)]
        bounds = [0, *starts, len(self.text)]
        for previous, start, end in zip(bounds, starts, bounds[2:], strict=False):
            yield Section(self.text[previous:start], self.text[start:end], self.time_at(start))

    def time_at(self, offset: int) -> int | None:
        """When a launcher says that the line at this place in `text` was printed."""
        number = self.text.count("\n", 0, offset)
        decoration = _DECORATION.match(self._decorated.split("\n", number + 1)[number])
        stamp = re.search(_STAMP, decoration[0]) if decoration else None
        if stamp:
            with suppress(ValueError):
                return from_datetime(datetime.fromisoformat(stamp[0]))
        return None


def labelled_values(text: str) -> Iterator[tuple[str, str]]:
    """From lines such as `Mean TTFT (ms):  40.00`. A label is in lower case, with single spaces."""
    for line in text.split("\n"):
        label, colon, value = line.partition(":")
        if colon and value.strip():
            yield " ".join(label.lower().split()), value.strip()
