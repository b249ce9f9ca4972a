"""The report: one HTML file with no script and nothing to fetch."""

from collections.abc import Callable, Sequence

import jinja2
import pyarrow as pa

from gpulake.base.secrets import redact_text
from gpulake.base.times import DAY, Window, format_time
from gpulake.schemas.config.settings import Config
from gpulake.schemas.tables.advice import VERDICTS
from gpulake.tasks.advise.regressions.configurations import read_benchmark
from gpulake.tasks.advise.regressions.verdicts import Asked, judge_benchmark
from gpulake.tasks.lake.advice import as_advice
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.lake.redact import known_secrets
from gpulake.tasks.lake.store import open_store
from gpulake.tasks.report.html.attention import needs_attention
from gpulake.tasks.report.html.elements import Page
from gpulake.tasks.report.html.sizing import capacity_section, sizing_section
from gpulake.tasks.report.html.timelines import timelines_section
from gpulake.tasks.report.html.trends import benchmark_section

_FRESH_ADVICE = 2 * DAY


def build_page(
    config: Config, as_of: int, runs: Sequence[str], advise: Callable[[], tuple[pa.Table, pa.Table]]
) -> Page:
    """`advise` gives recommendations and capacity, and is called only if none that are recent have landed."""
    page = Page(config.lake, f"{format_time(as_of)[:-3]} UTC")
    if not runs and not open_store(config.lake).exists():
        return page
    snapshot = Snapshot(config, Window(as_of - config.collect.horizon - DAY, as_of))
    verdicts = []
    for name in snapshot.benchmarks:
        history = read_benchmark(snapshot, name, as_of, config.compare.ignore)
        own = as_advice(
            VERDICTS, judge_benchmark(snapshot, history, config.compare, Asked(as_of)), "", as_of
        ).to_pylist()
        verdicts += own
        page.sections += [benchmark_section(name, history, own)] if own else []
    page.sections.sort(key=lambda section: not section.is_urgent)

    landed = [
        snapshot.sql(f"SELECT * FROM latest_{name} WHERE epoch_ms(as_of) > $1", [as_of - _FRESH_ADVICE])
        for name in ("recommendations", "capacity")
    ]
    sizes, rooms = (table.to_pylist() for table in (landed if landed[0].num_rows else advise()))
    sizes = [row for row in sizes if row["is_preferred"]]
    more = [
        timelines_section(snapshot, verdicts, runs),
        sizing_section(sizes),
        capacity_section(snapshot, rooms, as_of),
    ]
    page.sections += filter(None, more)
    page.attention = needs_attention(snapshot, config, as_of, verdicts, sizes)
    page.is_empty = not (page.sections or snapshot.runs or snapshot.hours)
    synthetic = "SELECT cluster FROM harvests UNION ALL SELECT cluster FROM runs"
    page.has_synthetic_data = bool(snapshot.sql(f"FROM ({synthetic}) WHERE cluster = 'synthetic' LIMIT 1").num_rows)
    return page


def render(page: Page, config: Config) -> str:
    secrets = known_secrets(config)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: redact_text(value, secrets) if type(value) is str else value,
    )
    return environment.get_template("page.html").render(page=page)
