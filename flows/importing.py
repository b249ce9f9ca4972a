"""The `import` flow: land existing result files, and history in CSV, as runs, and Slurm's listings as jobs."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal

from gpulake.base.errors import UsageError
from gpulake.base.text import counted
from gpulake.base.times import format_time
from gpulake.flows.runtime.configuration import current_config
from gpulake.flows.runtime.decorator import flow
from gpulake.flows.steps.conclude import backlog_of, conclude, failures_of, raise_alert, show_summary
from gpulake.flows.steps.imported_runs import ImportOptions, read_runs
from gpulake.flows.steps.known_runs import sort_out
from gpulake.flows.steps.land_run import LandedRun, landed_units
from gpulake.flows.steps.past_run import land_past_run
from gpulake.flows.steps.slurm_jobs import read_saved_listing, store_jobs
from gpulake.schemas.fields import Name, Value, zone_of
from gpulake.schemas.records.commits import RunDetails
from gpulake.schemas.records.run import Run
from gpulake.tasks.engine.artifacts import name_flow_run
from gpulake.tasks.engine.flow import Outcome
from gpulake.tasks.lake.keys import partitions_of
from gpulake.tasks.lake.store import open_store
from gpulake.tasks.report.terminal.progress import conclude_with, progress
from gpulake.tasks.results.document import Document
from gpulake.tasks.results.sacct import is_listing

_MOST_SUMMARIES = 3


@flow("import")
def import_results(
    files: list[str],
    name: Name | None = None,
    reader: str | None = None,
    profiles: list[str] | None = None,
    parameters: dict[str, Value] | None = None,
    tags: dict[str, str] | None = None,
    timezone: str | None = None,
    dates: Literal["dmy", "mdy"] | None = None,
    decimal: Literal[".", ","] | None = None,
) -> Outcome[list[RunDetails]]:
    """Land result files as runs. Nothing lands unless all can be read, and the same content lands once.

    Args:
        files: Result files, folders that a tool wrote, history as CSV, or listings from sacct.
        name: The benchmark to file them under. A configured one supplies its `results`, target and parameters.
        reader: Their format. By default it is detected.
        profiles: What to ask Prometheus for each result's window.
        parameters: Stored with each run.
        tags: Stored with each run.
        timezone: The zone of times that name none. By default, UTC.
        dates: The order in CSV dates such as 01/02/2026.
        decimal: The decimal mark in CSV numbers such as 1,234.
    """
    config = current_config()
    name_flow_run(f"import {name or ', '.join(Path(file).name for file in files)}")
    options = ImportOptions(config, name, reader, timezone, dates, decimal, parameters or {}, tags or {})
    listings = [
        path for path in map(Path, files) if reader == "sacct" or (not reader and is_listing(Document(path).opening))
    ]
    jobs = [job for path in listings for job in read_saved_listing(path, zone_of(timezone))]
    others = [path for path in map(Path, files) if path not in listings]
    candidates = read_runs(others, options) if others else []
    if profiles:
        _check_windows([candidate.run for candidate in candidates])
        config.need_prometheus()

    if listings:
        store_jobs(config, jobs)
    if listings and not others:
        return Outcome([])

    store = open_store(config.lake)
    units = landed_units(store)
    _check_names({candidate.run.benchmark for candidate in candidates}, units)
    sorted_runs = sort_out(candidates, units)
    imported: list[LandedRun] = []
    with progress("Importing", len(sorted_runs.new)) as advance:
        for new in sorted_runs.new:
            landed = land_past_run(config, store, new.run, profiles or [], new.tool_rows)
            imported.append(landed)
            if len(candidates) <= _MOST_SUMMARIES:
                show_summary(landed)
            raise_alert(landed.run)
            advance()

    backlog = backlog_of(imported)
    known = f" The lake had {sorted_runs.known:,} already." if sorted_runs.known else ""
    conclude_with(f"Imported {counted(backlog.landed, 'run')}.{known}")
    failures = failures_of(imported)
    if changed := sorted_runs.changed:
        failures.append(
            f"The lake has other figures for {counted(len(changed), 'run')}, such as {changed[0].benchmark} at "
            f"{format_time(changed[0].started_at)} UTC, and keeps those. To add these too, give another --name."
        )
    if moved := sorted_runs.moved:
        failures.append(
            f"The lake has {counted(len(moved), 'run')} at another time, such as {moved[0].benchmark} at "
            f"{format_time(moved[0].started_at)} UTC, and keeps those. They seem to have been imported with another "
            "--timezone. If rows of a CSV are other runs after all, write their times with an offset such as +01:00."
        )
    return Outcome([landed.details for landed in imported], conclude(config, failures, backlog))


def _check_names(names: Collection[str], units: Sequence[str]) -> None:
    """A new benchmark whose name differs from another's only in its capitals is a slip."""
    landed = {partitions_of(unit)["benchmark"] for unit in units}
    for name in sorted(set(names) - landed):
        if twin := next(
            (other for other in sorted({*landed, *names} - {name}) if other.casefold() == name.casefold()), None
        ):
            raise UsageError(
                f'The benchmark "{name}" would land beside "{twin}". Spell them alike. Nothing was imported.'
            )


def _check_windows(runs: Sequence[Run]) -> None:
    for run in runs:
        if not run.window.seconds:
            raise UsageError(
                f"The result of {run.benchmark} does not say when it measured. "
                "Leave out --profile, or use `gpulake record`."
            )
