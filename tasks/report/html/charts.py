"""A chart on the page, and what all charts share."""

import base64
import io
import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure as Canvas
from matplotlib.rcsetup import cycler

from gpulake.base.groups import grouped
from gpulake.base.text import xml_text

# Okabe and Ito's, which people with any common colour blindness can tell apart.
BLUE = "#0072b2"
ORANGE = "#e69f00"
GREEN = "#009e73"
RED = "#d55e00"
PURPLE = "#cc79a7"
SKY = "#56b4e9"
GREY = "#8a8f98"
PALE = "#c9ced6"
INK = "#24292f"

SERIES_COLOURS = (BLUE, ORANGE, GREEN, PURPLE, SKY, "#999933", "#332288", "#882255")
"""For things of one kind. Red is kept for targets and failures."""

Width = Literal["third", "half", "whole"]
_INCHES: dict[Width, float] = {"third": 3.8, "half": 5.9, "whole": 12}

_STYLE = {
    "text.parse_math": False,  # A label's $ is a $.
    "svg.fonttype": "none",
    "font.size": 8.5,
    "font.family": "sans-serif",
    "axes.prop_cycle": cycler(color=SERIES_COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-12, 12),
    "grid.color": "#eceef1",
    "legend.frameon": False,
    "legend.fontsize": 8,
    "legend.handlelength": 1.6,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.2,
    "lines.linewidth": 1.3,
    "timezone": "UTC",
}


@dataclass(frozen=True)
class Chart:
    caption: str
    draw: Callable[[Canvas], None]
    width: Width = "third"
    """Its share of a row of the page."""
    height_inches: float = 2.9
    cluster: str | None = None
    """Where its data comes from, if that is only one of its section's clusters."""
    stamp: str = ""
    """Words for its corner."""

    def svg_url(self, for_phone: bool = False) -> str:
        """As an image, an SVG runs no script and its ids meet no other's. For a phone it is drawn again, since its
        words would be too small to read if it were scaled down."""
        width_inches = _INCHES["third" if for_phone else self.width]
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
            warnings.simplefilter("ignore")  # such as a glyph that the font lacks, and the browser has
            canvas = Canvas((width_inches, self.height_inches), layout="constrained")
            self.draw(canvas)
            if self.stamp:
                canvas.supxlabel(self.stamp, x=0.99, ha="right", fontsize=7, color="#7a5a00")
            saved = io.BytesIO()
            canvas.savefig(saved, format="svg", dpi=110)
        return f"data:image/svg+xml;base64,{base64.b64encode(saved.getvalue()).decode()}"


def is_narrow(canvas: Canvas) -> bool:
    return canvas.get_figwidth() <= _INCHES["third"]


def add_legend(canvas: Canvas, entries: Mapping[str, Artist] | None = None) -> None:
    """Above the plot, where no line runs through it, in as many columns as fit. By default, of what has a label."""
    if entries is None:
        handles, names = canvas.axes[0].get_legend_handles_labels()
        entries = dict(zip(names, handles, strict=True))
    if not entries:
        return
    inches_an_entry = 0.42 + 0.062 * max(map(len, entries))
    columns = max(int(canvas.get_figwidth() / inches_an_entry), 1)
    rows = math.ceil(len(entries) / columns)
    canvas.set_figheight(canvas.get_figheight() + 0.17 * (rows - 1))
    canvas.legend(list(entries.values()), list(entries), loc="outside upper left", ncols=columns)


def label(text: str, most: int = 40) -> str:
    """Short and on one line. A leading underscore would hide it from a legend."""
    text = " ".join(xml_text(text).split())
    text = text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2 - 1) :]}"
    return f" {text}" if text.startswith("_") else text


def distinct_labels(texts: Iterable[str], most: int = 40) -> dict[str, str]:
    """By text. Those that would read alike keep the part in which they differ."""
    labels: dict[str, str] = {}
    for short, alike in grouped(dict.fromkeys(texts), lambda text: label(text, most)).items():
        shared = sum(1 for _ in takewhile(lambda letters: len(set(letters)) == 1, zip(*alike, strict=False)))
        start = max(shared - most // 4, 0)
        own = {text: label(f"{text[: most // 4]}…{text[start : start + most * 2 // 3]}…", most + 2) for text in alike}
        if len(set(own.values())) < len(alike):
            own = {text: f"{short} ({number})" for number, text in enumerate(alike, start=1)}
        labels |= own if len(alike) > 1 else {alike[0]: short}
    return labels


def use_dates(axes: Axes, most_ticks: int = 5) -> None:
    locator = AutoDateLocator(minticks=2, maxticks=most_ticks)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    # The usual note in the corner names the last tick's month, whatever the others are in.
    ticks = ["%Y", "%b %Y", "%d %b", "%H:%M\n%d %b", "%H:%M\n%d %b", "%H:%M:%S"]
    formatter = ConciseDateFormatter(locator, formats=ticks, zero_formats=ticks, show_offset=False)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_formatter(formatter)
