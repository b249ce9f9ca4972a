"""The report: one HTML file with its style, its script and its charts inside. This puts its sections in order."""

import base64
import hashlib
import re
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.resources import files
from typing import get_args

import jinja2

from gpulake.base.text import xml_text
from gpulake.base.times import DAY as DAY
from gpulake.base.times import Window as Window
from gpulake.base.times import format_minute
from gpulake.schemas.config.secrets import known_secrets
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.advice import Advice as Advice
from gpulake.schemas.records.advice import FleetFacts
from gpulake.tasks.advise.capacity.gpu_nodes import read_gpu_nodes as read_gpu_nodes
from gpulake.tasks.advise.standing import Standing
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.models import LONGEST as LONGEST
from gpulake.tasks.report.html.benchmark import benchmark_items, report_benchmark
from gpulake.tasks.report.html.elements import Item, ItemKind, Log, Note, Page, Table
from gpulake.tasks.report.html.fleet.attention import fleet_items
from gpulake.tasks.report.html.fleet.capacity import capacity_section
from gpulake.tasks.report.html.fleet.overview import health_section, overview_sections, waste_section
from gpulake.tasks.report.html.fleet.savings import savings_section
from gpulake.tasks.report.html.fleet.sizing import sizing_section
from gpulake.tasks.report.html.timelines import timelines_section
from gpulake.tasks.report.tables import Row

_PACKAGE = "gpulake.tasks.report.html"
_CODE = re.compile(r"`([a-z][\w .=-]*)`")
_KINDS = {Note: "note", Table: "table", Log: "log"}


def empty_page(config: Config, as_of: int) -> Page:
    return Page(lake=config.lake, time=_time(as_of), is_empty=True)


def benchmark_page(snapshot: Snapshot, config: Config, as_of: int, standing: Standing, runs: Sequence[str]) -> Page:
    """`runs` name those whose timelines are wanted too. Only their samples are read from the snapshot."""
    report = report_benchmark(config, standing, is_alone=True)
    results, *further = report.sections
    return Page(
        lake=config.lake,
        time=_time(as_of),
        title=standing.benchmark,
        lead=[results],
        attention=_most_urgent_first(benchmark_items(config, as_of, [report])),
        rest=list(filter(None, [*further, timelines_section(snapshot, [report], runs)])),
    )


def lake_page(
    snapshot: Snapshot,
    config: Config,
    as_of: int,
    standings: Sequence[Standing],
    fleet: FleetFacts,
    runs: Sequence[str],
) -> Page:
    """It leads with the fleet, or else with the results of a sole benchmark, or else with what needs attention."""
    advice = fleet.advice
    reports = [report_benchmark(config, standing, is_alone=False) for standing in standings]
    reports.sort(key=lambda report: (not report.has_regressed, not report.standing.failures))
    of_benchmarks = [section for report in reports for section in report.sections]

    lead = overview_sections(config, fleet, advice.preferred)
    if not lead and len(reports) == 1:
        lead.append(of_benchmarks.pop(0))
    rest = [
        health_section(fleet.checkup, clusters=list(fleet.hourly)),
        savings_section(fleet.changes),
        capacity_section(advice.capacity, fleet.earlier_capacity),
        waste_section(config, fleet),
        *of_benchmarks,
        timelines_section(snapshot, reports, runs),
        sizing_section(advice.preferred, fleet.gpu_nodes),
    ]
    attention = [
        *benchmark_items(config, as_of, reports),
        *fleet_items(config, as_of, fleet),
    ]
    if not (reports or attention or fleet.newest_hour):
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


def render(page: Page, config: Config) -> str:
    redact = cache(known_secrets(config).redact)

    def fit_to_show(value: object) -> object:
        """Markup that the template made itself is a subclass of `str`, and its parts have been here already."""
        if type(value) is not str:
            return value
        return redact(xml_text(value))

    def pieces(text: str) -> Sequence[str]:
        """Every second one is a command or a key, which was between backticks."""
        return _CODE.split(redact(text))

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(_PACKAGE, "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=fit_to_show,
    )
    environment.filters["pieces"] = pieces
    environment.filters["number_columns"] = _number_columns
    environment.filters["kind"] = lambda part: _KINDS.get(type(part), "charts")

    script = (files(_PACKAGE) / "tables.js").read_text("utf-8")
    # The page's policy lets the browser run the script with this checksum, and no other.
    checksum = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    style = (files(_PACKAGE) / "page.css").read_text("utf-8")
    return environment.get_template("page.html").render(page=page, style=style, script=script, checksum=checksum)


def _number_columns(rows: Sequence[Row]) -> list[bool]:
    columns = zip(*(row.cells for row in rows), strict=True)
    return [any(cell.text and cell.number is not None for cell in cells) for cells in columns]
