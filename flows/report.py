"""The `report` flow: the morning's page, into the lake and onto Prefect's artifacts."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gpulake.base.errors import UsageError
from gpulake.base.logging import log
from gpulake.base.times import now, to_datetime
from gpulake.flows.advise import Advice
from gpulake.flows.runtime.configuration import current_config
from gpulake.flows.runtime.decorator import flow
from gpulake.schemas.config.settings import Config
from gpulake.tasks.engine import task
from gpulake.tasks.engine.artifacts import attach_image, attach_markdown
from gpulake.tasks.lake.store import open_store

if TYPE_CHECKING:
    from gpulake.tasks.report.html.elements import Page

_MOST_IMAGES = 8


@flow("report")
def report() -> None:
    """Store the report in the lake, and show its key tables and plots here."""
    config, at = current_config(), to_datetime(now())
    (store := open_store(config.lake)).prepare()
    with tempfile.TemporaryDirectory() as folder:
        page = write_report(config, file := Path(folder, "report.html"))
        store.create(key := f"reports/dt={at:%Y-%m-%d}/{at:%Y%m%dT%H%M%S}.html", file)
        store.replace("reports/latest.html", file)
    log.info(f"The report is at {store.url}/{key}")
    attach_markdown("report", page.markdown, f"{store.url}/{key}")
    for index, chart in enumerate(page.key_charts()[:_MOST_IMAGES]):
        attach_image(f"report-plot-{index + 1}", chart.png, chart.markdown_caption)


@task
def write_report(config: Config, file: Path, runs: Sequence[str] = ()) -> "Page":
    from gpulake.tasks.report.html import build_page, render

    advice = Advice.at(config, None, None)
    page = build_page(config, advice.as_of, runs, lambda: (advice.recommendations, advice.capacity))
    try:
        file.write_text(render(page, config), "utf-8", errors="replace")
    except OSError as error:
        raise UsageError(f"Cannot write {file}: {error.strerror}. Name another file with --output.") from None
    return page
