"""A small plot of one figure over time. The page draws it itself, so that hundreds of rows can each have one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from gpulake.base.text import quantity
from gpulake.base.times import HOUR, SECOND, Window, format_minute
from gpulake.schemas.records.advice import HourlyUse
from gpulake.schemas.records.recommendation import Recommendation

Steps = Sequence[float | None]
"""Over equal parts of a period. None is a gap."""


@dataclass(frozen=True)
class Strip:
    title: str
    period: Window
    unit: str
    areas: Mapping[str, Steps]
    """By name. Each is drawn in front of the next."""
    levels: Mapping[str, float] = field(default_factory=dict)
    marks: Mapping[str, Window] = field(default_factory=dict)

    @cached_property
    def top(self) -> float:
        values = [value for steps in self.areas.values() for value in steps if value]
        return max([*values, *self.levels.values()], default=0) or 1

    @property
    def length(self) -> int:
        return max(map(len, self.areas.values()))

    @property
    def edges(self) -> tuple[str, str]:
        return format_minute(self.period.start), format_minute(self.period.end)

    def written(self, value: float) -> str:
        return quantity(float(f"{value:.3g}") if self.unit == "GPUs" else value, self.unit)

    def highest(self, steps: Steps) -> str:
        values = [value for value in steps if value is not None]
        return f"up to {self.written(max(values))}" if values else "not measured"

    def depth_of(self, value: float) -> float:
        """From the top, in hundredths of the height."""
        return round(100 - 100 * value / self.top, 1)

    def place_of(self, at: int) -> float:
        """From the left, in steps."""
        share = (at - self.period.start) / (self.period.end - self.period.start)
        return round(min(max(share, 0), 1) * self.length, 2)

    def outline(self, steps: Steps) -> str:
        """As an SVG path. A zero is a thin line, and a gap is nothing."""
        depths = [100 if value is None else min(round(self.depth_of(value)), 98) for value in steps]
        corners = (f"H{place}V{own}" for place, own in enumerate(depths) if not place or own != depths[place - 1])
        return f"M0 100{''.join(corners)}H{len(steps)}V100Z"


def held_and_busy(hourly: Sequence[HourlyUse], marks: Mapping[str, Window] = {}) -> list[Strip]:
    """Several holders' hours are added up. It is empty if there are none."""
    if not hourly:
        return []
    period = Window(min(own.start for own in hourly) // HOUR * HOUR, -(-max(own.end for own in hourly) // HOUR) * HOUR)
    count = (period.end - period.start) // HOUR
    busy: list[float | None] = [None] * count
    held: list[float | None] = [None] * count
    for hour in hourly:
        place, hours = (hour.start - period.start) // HOUR, (hour.end - hour.start) / HOUR
        measured = hour.busy_gpu_hours + hour.unused_gpu_hours + hour.unallocated_gpu_hours
        held[place] = (held[place] or 0) + (measured + hour.unmeasured_gpu_hours) / hours
        if measured:
            busy[place] = (busy[place] or 0) + hour.busy_gpu_hours / hours
    return [Strip("GPUs, hour by hour", period, "GPUs", {"busy": busy, "held": held}, marks=marks)]


def use_of(row: Recommendation, marks: Mapping[str, Window] = {}) -> list[Strip]:
    """With what it has, and what is advised. It is empty for a benchmark."""
    peaks = row.evidence.over_time
    if not peaks or row.peak_value is None:
        return []
    period = Window(row.window_end - len(peaks.percent_of_peak) * peaks.step_seconds * SECOND, row.window_end)
    steps = [None if percent is None else row.peak_value * percent / 100 for percent in peaks.percent_of_peak]
    levels = {"now": row.current_request, "advised": row.request_value}
    if row.resource == "gpu":
        # A server that is told what to reserve uses all of that, and may need far less.
        needed = row.evidence.observed if row.setting else None
        levels = {"now": row.current_limit, "advised": row.limit_value, "needed": needed}
    elif row.resource == "memory" and row.current_limit != row.current_request:
        levels["limit"] = row.current_limit
    title = {"cpu": "CPU", "memory": "Memory", "gpu": "GPU memory"}[row.resource]
    unit = "cores" if row.resource == "cpu" else "bytes"
    known = {name: value for name, value in levels.items() if value}
    return [Strip(f"{title} of the busiest pod", period, unit, {"use": steps}, known, marks)]
