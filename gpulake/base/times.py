"""Times are UTC epoch milliseconds everywhere inside gpulake, and are converted here."""

import re
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache

from gpulake.base.errors import UsageError, option

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNITS = {"w": 7 * DAY, "d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1}
_NUMBER = r"\d+(?:\.\d+)?"
_PART = re.compile(rf"({_NUMBER}) ?(ms|[smhdw]) ?")


@dataclass(frozen=True, order=True)
class Window:
    """The span from `start` up to `end`."""

    start: int
    end: int

    @property
    def seconds(self) -> float:
        return (self.end - self.start) / SECOND

    def widened(self, margin: int) -> "Window":
        return Window(self.start - margin, self.end + margin)

    def __str__(self) -> str:
        return f"{format_time(self.start)} to {format_time(self.end)} UTC"


@dataclass(frozen=True)
class Clock:
    """Wall time as it stood when the clock was made, carried on by the monotonic clock.

    A run's processes share one, so that a correction of the system's time cannot bend the run.
    """

    offset: float = field(default_factory=lambda: time.time() - time.monotonic())

    def at(self, monotonic: float) -> int:
        return int((monotonic + self.offset) * SECOND)

    def now(self) -> int:
        return self.at(time.monotonic())


def now() -> int:
    return time.time_ns() // 1_000_000


def to_datetime(at: int) -> datetime:
    return _EPOCH + timedelta(milliseconds=at)


def from_datetime(moment: datetime, zone: tzinfo = UTC) -> int:
    """`zone` applies to a time that names none."""
    aware = moment if moment.tzinfo else moment.replace(tzinfo=zone)
    return (aware - _EPOCH) // timedelta(milliseconds=1)


def month_of(at: int, zone: tzinfo) -> Window:
    day = to_datetime(at).astimezone(zone)
    first, after = (
        datetime(day.year, day.month, 1, tzinfo=zone),
        datetime(day.year + day.month // 12, day.month % 12 + 1, 1, tzinfo=zone),
    )
    return Window(from_datetime(first), from_datetime(after))


def format_time(at: int) -> str:
    return f"{to_datetime(at):%Y-%m-%d %H:%M:%S}"


@lru_cache(maxsize=4096)  # A fleet's advice names the same few hundred times, again and again.
def format_minute(at: int) -> str:
    return f"{to_datetime(at):%Y-%m-%d %H:%M}"


def parse_duration(text: str) -> int:
    """Milliseconds in `90s`, `1h30m`, or a bare number of seconds."""
    if re.fullmatch(_NUMBER, text):
        return round(float(text) * SECOND)
    if not text or _PART.sub("", text):
        raise ValueError(f'"{text}" is not a duration. Write it like 500ms, 30s, 5m, 1h30m or 7d.')
    return round(sum(float(count) * _UNITS[unit] for count, unit in _PART.findall(text)))


def format_duration(length: int) -> str:
    unit = next(unit for unit, size in _UNITS.items() if length % size == 0 and unit != "w")
    return f"{length // _UNITS[unit]}{unit}" if length else "0s"


def slurm_time(seconds: float) -> str:
    """Such as `1-02:03:04`."""
    minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    return f"{days}-" * bool(days) + f"{hour:02}:{minute:02}:{second:02}"


def parse_time(text: str) -> int:
    """ISO 8601, a date, epoch seconds, `now`, or a distance into the past such as `6h`."""
    at = _parse_time(text.strip())
    if not is_plausible(at):
        raise ValueError(f'"{text}" is not a time between the years 1970 and 2200.')
    return at


def is_plausible(at: int) -> bool:
    return 0 <= at < 230 * 365 * DAY


def _parse_time(text: str) -> int:
    if text == "now":
        return now()
    # Nine or ten digits keep 20261225 a date, and keep epoch milliseconds out.
    if re.fullmatch(r"\d{9,10}(\.\d+)?", text):
        return round(float(text) * SECOND)
    distance = text.removeprefix("-")
    if distance and not _PART.sub("", distance):
        return now() - parse_duration(distance)
    try:
        return from_datetime(datetime.fromisoformat(text.upper()))
    except ValueError:
        raise ValueError(
            f'"{text}" is not a time. Write it like 2026-03-01T14:00:00Z, 2026-03-01, '
            "1772373600 (epoch seconds) or 6h (ago)."
        ) from None


def time_to_judge(as_of: datetime | None) -> int:
    """Never in the future, or that advice would stay the latest whatever landed after it."""
    at = from_datetime(as_of) if as_of else now()
    if at > now() + DAY:  # The end of today, in any time zone, is taken as now.
        raise UsageError(
            f"{option('as-of', 'as_of')} is {format_minute(at)} UTC, which is in the future. Without it, now is meant."
        )
    return min(at, now())
