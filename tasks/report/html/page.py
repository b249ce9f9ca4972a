"""The page's sections, in the order of its readers' questions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from gpulake.base.times import format_minute
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.advice import FleetFacts
from gpulake.tasks.advise.standing import Standing
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.report.html.benchmark import report_benchmark
from gpulake.tasks.report.html.elements import Note, Section
from gpulake.tasks.report.html.fleet.capacity import capacity_section
from gpulake.tasks.report.html.fleet.collection import collection_section
from gpulake.tasks.report.html.fleet.health import health_section
from gpulake.tasks.report.html.fleet.overview import overview_sections, waste_section
from gpulake.tasks.report.html.fleet.savings import changes_section
from gpulake.tasks.report.html.fleet.sizing import jobs_section, sizing_section
from gpulake.tasks.report.html.summary import Card, attention_card, savings_card
from gpulake.tasks.report.html.timelines import timelines_section
from gpulake.tasks.report.tables import markdown_text
from gpulake.tasks.report.unmeasured import NO_BENCHMARKS, NO_VERDICTS, Gap, gaps_of_fleet


@dataclass(frozen=True, kw_only=True)
class Page:
    lake: str
    as_of: int
    title: str = "gpulake report"
    cards: Sequence[Card] = ()
    sections: Sequence[Section] = ()
    """An empty lake has none."""

    @property
    def time(self) -> str:
        return f"{format_minute(self.as_of)} UTC"

    @cached_property
    def synthetic_label(self) -> str:
        """Where all of it is, no line needs to say so for itself."""
        labels = {section.synthetic_label for section in self.sections if section.clusters}
        if labels == {"synthetic data"}:
            return "All of this is synthetic data. No real hardware was measured for it."
        return "What is marked synthetic is made up. No real hardware was measured for it." if any(labels) else ""

    @property
    def is_mixed(self) -> bool:
        return any(section.clusters and section.synthetic_label != "synthetic data" for section in self.sections)

    @property
    def answer(self) -> str:
        """In a line."""
        cards = [f"{card.title}: {card.headline.lower()}. {card.note}".strip() for card in self.cards]
        return " ".join(cards or [section.answer for section in self.sections[:1]]) or "Nothing has landed yet."

    def markdown(self) -> str:
        label = "Some of this is synthetic data.\n\n" if self.synthetic_label else ""
        return label + ("".join(card.markdown() for card in self.cards) or markdown_text(self.answer))


def benchmark_page(snapshot: Snapshot, config: Config, as_of: int, standing: Standing, runs: Sequence[str]) -> Page:
    """`runs` name those whose timelines are wanted too. Only their samples are read from the snapshot."""
    report = report_benchmark(config, as_of, standing, is_alone=True)
    sections = _present([*report.sections, timelines_section(snapshot, [report], runs)])
    items = [item for section in sections for item in section.items]
    cards = [attention_card(items, gaps=[])] if items else []
    return Page(lake=config.lake, as_of=as_of, title=standing.benchmark, cards=cards, sections=sections)


def lake_page(
    snapshot: Snapshot,
    config: Config,
    as_of: int,
    standings: Sequence[Standing],
    fleet: FleetFacts,
    runs: Sequence[str],
) -> Page:
    if not (standings or fleet.newest_hour or fleet.advice.capacity or config.collect.profiles):
        return Page(lake=config.lake, as_of=as_of)
    reports = [report_benchmark(config, as_of, standing, is_alone=False) for standing in standings]
    reports.sort(key=lambda report: (not report.has_regressed, not report.standing.failures))
    is_judged = any(row.verdict != "inconclusive" for own in standings for row in own.verdicts)
    gap_of_benchmarks = NO_VERDICTS if standings else NO_BENCHMARKS
    gaps = [] if is_judged else [gap_of_benchmarks]
    gaps += gaps_of_fleet(fleet.totals, fleet.checkup, fleet.advice)
    sections = _present(
        [
            *overview_sections(config, fleet),
            health_section(fleet),
            sizing_section(fleet) if fleet.totals else None,
            jobs_section(fleet),
            changes_section(fleet),
            waste_section(config, fleet),
            capacity_section(fleet, as_of),
            *(section for report in reports for section in report.sections),
            timelines_section(snapshot, reports, runs),
            None if fleet.totals else sizing_section(fleet),
            collection_section(config, as_of, fleet),
            _gaps_section(gaps),
        ]
    )
    has_fleet = bool(fleet.totals) or any(not row.benchmark for row in fleet.advice.recommendations)
    cards = [
        attention_card([item for section in sections for item in section.items], gaps),
        savings_card([saving for section in sections for saving in section.savings], has_fleet, fleet.waste["model"]),
    ]
    return Page(lake=config.lake, as_of=as_of, cards=cards, sections=sections)


def _gaps_section(gaps: Sequence[Gap]) -> Section | None:
    notes = [Note(f"{gap.topic}. {gap.next_step}") for gap in gaps]
    return Section(title="Not measured", anchor="not-measured", clusters=(), parts=notes) if gaps else None


def _present(sections: Iterable[Section | None]) -> list[Section]:
    return list(filter(None, sections))
