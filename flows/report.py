"""The `report` flow: the morning's page, into the lake and onto Prefect's artifacts."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gpulake.base.errors import UsageError
from gpulake.base.logging import log
from gpulake.base.times import now, to_datetime
from gpulake.flows.runtime.configuration import REPORTS_URL, current_config
from gpulake.flows.runtime.decorator import flow
from gpulake.flows.steps.adviser import read_fleet, report_snapshot
from gpulake.schemas.config.settings import Config
from gpulake.tasks.advise.standing import read_standing
from gpulake.tasks.engine import task
from gpulake.tasks.engine.artifacts import attach_markdown, name_flow_run, set_final_message
from gpulake.tasks.engine.flow import Outcome
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.lake.store import Store, open_store
from gpulake.tasks.launch.git import pull_request
from gpulake.tasks.report.tables import markdown_block, markdown_text

if TYPE_CHECKING:
    from gpulake.tasks.report.html.page import Page


@flow("report")
def report(benchmark: str | None = None) -> Outcome[str]:
    """Store the report in the lake, and say here what needs attention and what can be saved.

    Args:
        benchmark: Report on this benchmark alone. By default, on the whole lake.
    """
    config, at = current_config(), to_datetime(now())
    name_flow_run(f"report {benchmark} {at:%Y-%m-%d}" if benchmark else f"report {at:%Y-%m-%d}")
    store = open_store(config.lake)
    if not benchmark:
        store.prepare()
    suffix = f"-{benchmark}" if benchmark else ""
    key = f"reports/dt={at:%Y-%m-%d}/{at:%Y%m%dT%H%M%S}{suffix}.html"
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "report.html")
        page = write_report(config, file, benchmark=benchmark)
        store.create(key, file)
        store.replace(f"reports/latest{suffix}.html", file)
    address = f"{store.url}/{key}"
    log.info(f"The report is at {address}")
    attach_markdown(lambda: f"{_link_to(store, key)}\n\n{page.markdown()}")
    set_final_message(page.answer)
    return Outcome(address)


def _link_to(store: Store, key: str) -> str:
    """Never a signed address, which would open the report for whoever is sent the link."""
    address = f"{store.url}/{key}"
    if served_at := os.environ.get(REPORTS_URL):
        link = f"{served_at.rstrip('/')}/{key.removeprefix('reports/')}"
    elif store.is_remote:
        return f"**The report** is kept in the lake. To fetch it:\n\n{markdown_block(f'aws s3 cp {address} .')}"
    else:
        link = Path(address).as_uri()
    return f"**[Open the report](<{link}>)**, which is kept at {markdown_text(address)}."


@task
def write_report(config: Config, file: Path, runs: Sequence[str] = (), benchmark: str | None = None) -> "Page":
    from gpulake.tasks.report.html import render
    from gpulake.tasks.report.html.page import Page, benchmark_page, lake_page

    as_of = now()
    if benchmark:
        snapshot = Snapshot(config)
        snapshot.check_benchmarks([benchmark])
        standing = read_standing(snapshot, config, benchmark, as_of, pull_request())
        page = benchmark_page(snapshot, config, as_of, standing, runs)
    elif runs or open_store(config.lake).exists():
        snapshot = report_snapshot(config, as_of)
        standings = [read_standing(snapshot, config, name, as_of, pull_request()) for name in snapshot.benchmarks]
        page = lake_page(snapshot, config, as_of, standings, read_fleet(snapshot, config, as_of), runs)
    else:
        page = Page(lake=config.lake, as_of=as_of)
    try:
        file.write_text(render(page, config), "utf-8", errors="replace")
    except OSError as error:
        raise UsageError(f"Cannot write {file}: {error.strerror}. Name another file with --output.") from None
    return page
