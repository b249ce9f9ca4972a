"""The parameter along which a sweep is plotted."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from gpulake.schemas.templates import text_of
from gpulake.tasks.report.html.benchmark.batch import Batch, Setting
from gpulake.tasks.report.html.charts import label

_UNSET = "(unset)"
_WIDEST_LINEAR_RANGE = 8
_CHARACTERS_ACROSS = 42
_MOST_SLANTED_TICKS = 16


@dataclass(frozen=True)
class SweptAxis:
    name: str
    places: Mapping[str, float]
    """By each value as text, from left to right."""
    is_numeric: bool

    def place_of(self, setting: Setting) -> float:
        return self.places[_text(self.name, setting)]

    def apply_to(self, axes: Axes) -> None:
        lowest, highest = min(self.places.values()), max(self.places.values())
        is_logarithmic = self.is_numeric and lowest > 0 and highest >= _WIDEST_LINEAR_RANGE * lowest
        if is_logarithmic:
            axes.set_xscale("log")
            axes.xaxis.set_minor_locator(NullLocator())
        if self.is_numeric:
            ticks = self._spaced_ticks(is_logarithmic)
            axes.set_xticks(list(ticks.values()), list(ticks))
        else:
            self._name_each_value(axes)
        axes.margins(x=0.07)
        axes.set_xlabel(label(self.name))

    def _spaced_ticks(self, is_logarithmic: bool) -> dict[str, float]:
        """A search's values crowd around the limit. Those whose labels would touch are left without one."""
        across = {text: math.log(place) if is_logarithmic else place for text, place in self.places.items()}
        width = max(across.values()) - min(across.values())
        least_distance = width * (max(map(len, across)) + 1) / _CHARACTERS_ACROSS
        ticks = {}
        last = -math.inf
        for text, position in across.items():
            if position - last >= least_distance:
                ticks[text] = self.places[text]
                last = position
        return ticks

    def _name_each_value(self, axes: Axes) -> None:
        step = math.ceil(len(self.places) / _MOST_SLANTED_TICKS)
        names = [label(text, 20) for text in self.places][::step]
        places = list(self.places.values())[::step]
        if len(names) * (max(map(len, names)) + 1) > _CHARACTERS_ACROSS:
            axes.set_xticks(places, names, rotation=35, ha="right", rotation_mode="anchor")
        else:
            axes.set_xticks(places, names)


def swept_axis(batch: Batch) -> SweptAxis | None:
    """A number before a word, and then the parameter with the most values. None if nothing varies."""
    choices = [_axis_of(batch, name) for name in batch.varying]
    return max(choices, key=lambda axis: (axis.is_numeric, len(axis.places)), default=None)


def _axis_of(batch: Batch, name: str) -> SweptAxis:
    in_order_run = sorted(batch.settings, key=lambda setting: setting.point.runs[0].row.started_at)
    values = {_text(name, setting): setting.point.params.get(name) for setting in in_order_run}
    numbers = {text: value for text, value in values.items() if not isinstance(value, str | bool | None)}
    if len(numbers) == len(values):
        return SweptAxis(name, dict(sorted(numbers.items(), key=lambda entry: entry[1])), is_numeric=True)
    return SweptAxis(name, {text: place for place, text in enumerate(values)}, is_numeric=False)


def _text(name: str, setting: Setting) -> str:
    params = setting.point.params
    return text_of(name, params) if name in params else _UNSET
