"""A chart on the page, and what all charts share."""

import base64
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import matplotlib
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure as Canvas
from matplotlib.rcsetup import cycler

from gpulake.base.text import xml_text
from gpulake.tasks.report.markdown import markdown_text

# Okabe and Ito's, which people with any common colour blindness can tell apart.
BLUE = "#0072b2"
ORANGE = "#e69f00"
GREEN = "#009e73"
RED = "#d55e00"
PURPLE = "#cc79a7"
SKY = "#56b4e9"
GREY = "#8a8f98"

_STYLE = {
    "text.parse_math": False,  # A label's $ is a $.
    "svg.fonttype": "none",
    "font.size": 9,
    "font.family": "sans-serif",
    "axes.prop_cycle": cycler(color=[BLUE, ORANGE, GREEN, PURPLE, SKY, RED, "#555555", "#999933"]),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#eceef1",
    "legend.frameon": False,
    "legend.fontsize": 8,
    "lines.linewidth": 1.3,
    "timezone": "UTC",
}


@dataclass(frozen=True)
class Chart:
    caption: str
    draw: Callable[[Canvas], None]
    size: tuple[float, float] = (5, 2.7)
    """In inches. One over 7 wide takes the whole row."""

    @property
    def markdown_caption(self) -> str:
        return markdown_text(self.caption)

    def svg_url(self) -> str:
        """As an image, an SVG runs no script and its ids meet no other's."""
        return f"data:image/svg+xml;base64,{base64.b64encode(self._saved('svg')).decode()}"

    def png(self) -> bytes:
        return self._saved("png")

    def _saved(self, form: str) -> bytes:
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
            warnings.simplefilter("ignore")  # such as a glyph that the font lacks, and the browser has
            figure, saved = Canvas(self.size, layout="constrained"), io.BytesIO()
            self.draw(figure)
            figure.savefig(saved, format=form, dpi=110)
        return saved.getvalue()


def label(text: str, most: int = 40) -> str:
    """Short and on one line. A leading underscore would hide it from a legend."""
    text = " ".join(xml_text(text).split())
    text = text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2 - 1) :]}"
    return f" {text}" if text.startswith("_") else text


def use_dates(axes: Axes) -> None:
    locator = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
