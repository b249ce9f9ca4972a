"""The report: one HTML file with nothing to fetch. This puts its sections in order."""

from collections.abc import Iterable, Sequence
from typing import get_args

from gpulake.base.times import DAY, Window, format_minute
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.advice import Advice
from gpulake.schemas.records.fleet_use import FleetUse
from gpulake.tasks.advise.capacity.gpu_nodes import read_gpu_nodes
from gpulake.tasks.advise.lookback import LONGEST
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.report.html.benchmark import report_benchmark
from gpulake.tasks.report.html.benchmark.attention import benchmark_items
from gpulake.tasks.report.html.elements import Item, ItemKind, Page
from gpulake.tasks.report.html.fleet.attention import fleet_items
from gpulake.tasks.report.html.fleet.capacity import capacity_section
from gpulake.tasks.report.html.fleet.health import health_section
from gpulake.tasks.report.html.fleet.overview import overview_sections
from gpulake.tasks.report.html.fleet.sizing import sizing_section
from gpulake.tasks.report.html.fleet.waste import waste_section
from gpulake.tasks.report.html.timelines import timelines_section


def empty_page(config: Config, as_of: int) -> Page:
    return Page(lake=config.lake, time=_time(as_of), is_empty=True)


def benchmark_page(config: Config, as_of: int, benchmark: str, runs: Sequence[str]) -> Page:
    """`runs` name those whose timelines are wanted too."""
    snapshot = Snapshot(config)
    snapshot.check_benchmarks([benchmark])
    report = report_benchmark(snapshot, config, benchmark, as_of, is_alone=True)
    results, *further = report.sections
    return Page(
        lake=config.lake,
        time=_time(as_of),
        title=benchmark,
        lead=[results],
        attention=_most_urgent_first(benchmark_items(snapshot, config, as_of, [report])),
        rest=list(filter(None, [*further, timelines_section(snapshot, [report], runs)])),
    )


def lake_page(config: Config, as_of: int, runs: Sequence[str], fleet: FleetUse, advice: Advice) -> Page:
    """It leads with the fleet, or else with the results of a sole benchmark, or else with what needs attention."""
    snapshot = Snapshot(config, Window(as_of - max(config.collect.horizon, LONGEST) - DAY, as_of))
    reports = [report_benchmark(snapshot, config, name, as_of, is_alone=False) for name in snapshot.benchmarks]
    reports.sort(key=lambda report: (not report.has_regressed, not report.failed))
    of_benchmarks = [section for report in reports for section in report.sections]

    lead = overview_sections(config, fleet, advice.preferred)
    if not lead and len(reports) == 1:
        lead.append(of_benchmarks.pop(0))
    rest = [
        health_section(fleet.checkup, clusters=list(fleet.collected)),
        capacity_section(snapshot, advice.capacity, as_of),
        waste_section(fleet.hours, config.advise.target_utilization, config.owner_labels),
        *of_benchmarks,
        timelines_section(snapshot, reports, runs),
        sizing_section(advice.preferred, read_gpu_nodes(snapshot, as_of)),
    ]
    attention = [
        *benchmark_items(snapshot, config, as_of, reports),
        *fleet_items(snapshot, config, as_of, fleet.checkup.findings, advice),
    ]
    if not (reports or attention or snapshot.hours):
        return empty_page(config, as_of)
    return Page(
        lake=config.lake,
        time=_time(as_of),
        lead=lead,
        attention=_most_urgent_first(attention),
        all_clear="Nothing was found that needs it.",
        rest=list(filter(None, rest)),
    )


def _most_urgent_first(items: Iterable[Item]) -> list[Item]:
    return sorted(items, key=lambda item: get_args(ItemKind).index(item.kind))


def _time(at: int) -> str:
    return f"{format_minute(at)} UTC"
