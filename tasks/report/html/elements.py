"""What the page is made of."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import matplotlib
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from gpulake.base.text import printable
from gpulake.tasks.report.markdown import markdown_text

# Okabe and Ito's, which people with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#d55e00",
    "#cc79a7",
    "#56b4e9",
    "#8a8f98",
)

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
    draw: Callable[[Figure], None]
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
            figure, saved = Figure(self.size, layout="constrained"), io.BytesIO()
            self.draw(figure)
            figure.savefig(saved, format=form, dpi=110)
        return saved.getvalue()


@dataclass(frozen=True)
class Item:
    """Something that needs attention."""

    kind: Literal["regression", "failed", "degraded", "missing", "grow", "saving"]
    text: str
    anchor: str | None = None


@dataclass
class Section:
    title: str
    anchor: str
    notes: list[str] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    table: Sequence[Mapping[str, str]] = ()
    table_title: str = ""
    is_urgent: bool = False

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.table[0] if self.table else ()) if any(row[name] for row in self.table)]


@dataclass
class Page:
    lake: str
    time: str
    attention: list[Item] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    is_empty: bool = True
    has_synthetic_data: bool = False

    def markdown(self) -> str:
        lines = [f"- **{item.kind}** {markdown_text(item.text)}\n" for item in self.attention]
        label = "The cluster `synthetic` is made up.\n\n" if self.has_synthetic_data else ""
        return f"## Needs attention\n\n{label}{''.join(lines) or 'Nothing.'}"

    def key_charts(self) -> list[Chart]:
        return [section.charts[0] for section in self.sections if section.charts]


def label(text: str, most: int = 40) -> str:
    """Short and on one line. A leading underscore would hide it from a legend."""
    text = " ".join(printable(text).replace("\ufffe", "").replace("\uffff", "").split())
    text = text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2 - 1) :]}"
    return f" {text}" if text.startswith("_") else text


def use_dates(axes: Axes) -> None:
    locator = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
