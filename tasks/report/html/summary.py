"""The top of the page: what needs attention, and what can be saved."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, get_args

from gpulake.base.groups import grouped
from gpulake.base.text import counted
from gpulake.schemas.records.gpu_hours import Waste
from gpulake.tasks.report.html.elements import SYNTHETIC, Item, ItemKind, Saving
from gpulake.tasks.report.sizing import describe_freed
from gpulake.tasks.report.tables import Tone, markdown_text, written
from gpulake.tasks.report.unmeasured import Gap

_MOST_OF_A_KIND = 5
_MOST_SAVINGS = 10
_NOUNS: dict[ItemKind, tuple[str, str | None]] = {
    "slower": ("regression", None),
    "harm": ("change that hurt", "changes that hurt"),
    "sick": ("GPU fault", None),
    "stalled": ("stalled job", None),
    "failed": ("failure", None),
    "missed": ("missed target", None),
    "degraded": ("degraded benchmark", None),
    "missing": ("gap in the data", "gaps in the data"),
    "full": ("full pool", None),
    "grow": ("size to raise", "sizes to raise"),
}
_GRAVE = ("slower", "harm", "sick", "stalled", "failed")


class Line(NamedTuple):
    text: str
    anchor: str
    amount: str = ""
    kind: str = ""
    tone: Tone = ""
    is_synthetic: bool = False


@dataclass(frozen=True)
class Card:
    title: str
    anchor: str
    headline: str
    tone: Tone
    note: str
    lines: Sequence[Line] = ()

    def markdown(self) -> str:
        words = (" ".join(filter(None, [own.text, own.amount and f"({own.amount})"])) for own in self.lines)
        lines = "".join(
            f"- {f'**{line.kind}** ' if line.kind else ''}{markdown_text(text)}\n"
            for line, text in zip(self.lines, words, strict=True)
        )
        return f"## {self.title}: {markdown_text(self.headline)}\n\n{markdown_text(self.note)}\n\n{lines}\n"


def attention_card(items: Sequence[Item], gaps: Sequence[Gap]) -> Card:
    """The worst of each kind comes before the second of any, so that the first few lines show them all."""
    by_kind = grouped(sorted(items, key=lambda item: get_args(ItemKind).index(item.kind)), lambda item: item.kind)
    ranked: list[tuple[int, Line]] = []
    for kind, own in by_kind.items():
        tone: Tone = "bad" if kind in _GRAVE else "warning"
        lines = [Line(item.text, item.anchor, item.amount, kind, tone, item.is_synthetic) for item in own]
        ranked += enumerate(_first_few(lines, _MOST_OF_A_KIND))
    counts = ", ".join(counted(len(own), *_NOUNS[kind]) for kind, own in by_kind.items())
    unmeasured = f"Not measured: {', '.join(gap.topic for gap in gaps)}." if gaps else ""
    return Card(
        title="Needs attention",
        anchor="attention",
        headline=counted(len(items), "thing") if items else "Nothing found",
        tone=_tone_of(items, gaps),
        note=f"{counts}. {unmeasured}".strip(". ") + "." if counts or gaps else "",
        lines=[line for _, line in sorted(ranked, key=lambda entry: (entry[1].tone != "bad", entry[0]))],
    )


def _tone_of(items: Sequence[Item], gaps: Sequence[Gap]) -> Tone:
    if items:
        return "bad" if any(item.kind in _GRAVE for item in items) else "warning"
    return "" if gaps else "good"


def savings_card(savings: Sequence[Saving], has_fleet: bool, week: Sequence[Waste] = ()) -> Card:
    """No total adds made-up data to real. `week` has all of the fleet's hours, of which advice covers only some."""
    savings = sorted(savings, key=lambda own: (own.is_synthetic, -own.worth))
    of_fleet = [own for own in savings if own.freed]
    summed = [own for own in of_fleet if own.is_synthetic == of_fleet[0].is_synthetic]
    prices = [own.per_month for own in summed if own.per_month is not None]
    if prices:
        headline = f"{written(sum(prices), 'money')} a month"
        note = f"By {counted(len(prices), 'change')}."
        note += f" {len(summed) - len(prices):,} more have no price." * (len(prices) < len(summed))
    elif summed:
        headline, note = _describe_freed(summed), "Set `advise.prices` to see that in money."
    elif savings:
        headline, note = f"On {counted(len(savings), 'benchmark')}", "No fleet's saving is known, so there is no total."
    elif has_fleet:
        headline, note = "Nothing found", "No workload or recurring job was seen to ask for too much."
    else:
        headline, note = "Not measured", "No fleet's use has landed. See `gpulake collect`."
    note += " Synthetic data is left out of that." * (len(summed) < len(of_fleet))
    note += _describe_week([row for row in week if row.cluster not in SYNTHETIC] or week)
    lines = [Line(own.text, own.anchor, own.amount, is_synthetic=own.is_synthetic) for own in savings]
    return Card(
        "Can be saved", "can-be-saved", headline, "good" if summed else "", note, _first_few(lines, _MOST_SAVINGS)
    )


def _describe_week(rows: Sequence[Waste]) -> str:
    hours, cost = sum(row.unused_gpu_hours for row in rows), sum(row.unused_cost or 0 for row in rows)
    unheld = sum(row.unused_gpu_hours for row in rows if row.is_unallocated)
    if hours < 1:
        return ""
    words = f" This week {written(hours, 'gpu_hours')} GPU-hours went unused"
    words += f", for {written(cost, 'money')}." if cost else "."
    return f"{words} Nobody held {unheld / hours:.0%} of them." if unheld else words


def _describe_freed(savings: Sequence[Saving]) -> str:
    resources = {name for own in savings for name in own.freed}
    return describe_freed({name: sum(own.freed.get(name, 0) for own in savings) for name in resources})


def _first_few(lines: Sequence[Line], most: int) -> list[Line]:
    if len(lines) <= most + 1:
        return list(lines)
    return [*lines[:most], lines[most]._replace(text=f"And {len(lines) - most:,} more.", amount="")]
