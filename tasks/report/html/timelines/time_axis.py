"""A timeline's axis. The measured phase takes most of it, and a long warm-up is squeezed in rather than cut off."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from gpulake.base.times import MINUTE, SECOND, Window
from gpulake.schemas.records.run import Run
from gpulake.schemas.telemetry.series import Floats

SHADE = "#eceef1"

_MOST_BESIDE = 0.12
"""The room for what comes before the measured phase, and for what comes after, as a share of that phase's."""


@dataclass(frozen=True)
class TimeAxis:
    """A place on it is 0 at the start of the measured phase, and 1 at its end."""

    whole: Window
    measured: Window

    @classmethod
    def of(cls, run: Run, first_sample: int, last_sample: int) -> Self:
        measured = Window(run.window.start, max(run.window.end, run.window.start + 1))
        start = min(first_sample, run.started_at, measured.start)
        return cls(Window(start, max(last_sample, run.lifetime.end, measured.end)), measured)

    def places_of(self, ts: ArrayLike) -> Floats:
        length = self.measured.end - self.measured.start
        before = min((self.measured.start - self.whole.start) / length, _MOST_BESIDE)
        after = min((self.whole.end - self.measured.end) / length, _MOST_BESIDE)
        corners = [self.whole.start, self.measured.start, self.measured.end, self.whole.end]
        return np.asarray(np.interp(np.asarray(ts, float), corners, [-before, 0, 1, 1 + after]))

    def apply_to(self, axes: Axes, most_ticks: int) -> None:
        step, unit = (MINUTE, "minutes") if self.measured.seconds > 600 else (SECOND, "seconds")
        length = (self.measured.end - self.measured.start) / step
        round_values = MaxNLocator(most_ticks, steps=[1, 2, 5, 10]).tick_values(0, length)
        ticks = {value / length: f"{value:g}" for value in round_values if 0 <= value <= length}
        left, right = self.places_of([self.whole.start, self.whole.end])
        if left <= -_MOST_BESIDE:
            ticks[left] = f"{(self.whole.start - self.measured.start) / step:.3g}"
        if right >= 1 + _MOST_BESIDE:
            ticks[right] = f"{(self.whole.end - self.measured.start) / step:.3g}"
        axes.set_xticks(list(ticks), list(ticks.values()))
        axes.set_xlim(left, right)
        axes.set_xlabel(f"{unit} into the measured phase")

    def shade(self, axes: Axes) -> None:
        """What is outside the measured phase."""
        left, right = self.places_of([self.whole.start, self.whole.end])
        for start, end in ((left, 0), (1, right)):
            axes.axvspan(start, end, color=SHADE, linewidth=0, zorder=0)
