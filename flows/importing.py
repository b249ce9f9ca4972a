"""The `import` flow: land existing result files, and history in CSV, as runs."""

import hashlib
from collections.abc import Iterator
from datetime import UTC, tzinfo
from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo

from gpulake.base.errors import UsageError, suggest
from gpulake.base.quantities import counted
from gpulake.base.text import compact_json
from gpulake.base.times import SECOND, Window, format_time
from gpulake.flows.record import land_past_run, past_run
from gpulake.flows.runtime.configuration import current_config
from gpulake.flows.runtime.decorator import flow
from gpulake.flows.steps.land_run import Landing
from gpulake.schemas.config.benchmark import CUSTOM_READERS, Results
from gpulake.schemas.config.settings import Config
from gpulake.schemas.fields import Name, Value, check_zone
from gpulake.schemas.records.run import Health, Run
from gpulake.tasks.report.terminal.progress import progress
from gpulake.tasks.results.document import Document, UnreadableError
from gpulake.tasks.results.history import is_history, read_history
from gpulake.tasks.results.read import READERS, candidates, choose, judge_errors, parse

_MOST_SUMMARIES = 3
_CONTENT_DIGITS = 8  # The id of a run from CSV ends with this many for its figures; the rest say which run it is.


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
) -> None:
    """Land result files as runs. Nothing lands unless all can be read, and the same content lands once.

    Args:
        files: Result files, folders that a tool wrote, or history as CSV.
        name: The benchmark to file them under. A configured one lends its `results`, target and parameters.
        reader: Their format. By default it is detected.
        profiles: What to ask Prometheus for each result's window.
        parameters: Stored with each run.
        tags: Stored with each run.
        timezone: The zone of times that name none. By default, UTC.
        dates: The order in CSV dates such as 01/02/2026.
        decimal: The decimal mark in CSV numbers such as 1,234.
    """
    config = current_config()
    settings = _settings(config, name, reader)
    runs: list[Run] = []
    for path in map(Path, files):
        document = Document(path, _zone(timezone))
        if _is_history(document, reader):
            runs += _from_history(config, document, name, dates, decimal)
        else:
            runs.append(_from_result(config, path, name, settings, document.zone))
    for run in runs:
        run.params |= parameters or {}
        run.tags |= tags or {}
        judge_errors(run, settings.max_error_ratio)
        if profiles and not run.window.seconds:
            raise UsageError(
                f"The result of {run.benchmark} does not say when it measured. "
                "Leave out --profile, or use `gpulake record`."
            )
    if profiles:
        config.need_prometheus()

    _land_new(config, runs, profiles or [])


def _settings(config: Config, name: str | None, reader: str | None) -> Results:
    configured = config.benchmarks.get(name or "")
    settings = (configured and configured.results) or Results()
    if reader in (None, "csv", settings.reader):
        return settings
    if reader in CUSTOM_READERS:
        raise UsageError(f"The reader {reader} needs results.metrics. Give --name a benchmark that has them.")
    if reader not in READERS:
        raise UsageError(f'There is no reader "{reader}". {suggest(reader or "", [*READERS, "csv"])}')
    return settings.model_copy(update={"reader": reader, "metrics": {}})


def _land_new(config: Config, runs: list[Run], profiles: list[str]) -> None:
    landing = Landing(config, shows_summaries=len(runs) <= _MOST_SUMMARIES)
    landed = landing.landed_runs()
    # A run's time can come from its file's, or from --timezone, so only its digest says that it is the same.
    digests = {unit.rpartition("-")[2] for unit in landed}
    new = {digest: run for run in runs if (digest := run.run_id.rpartition("-")[2]) not in digests}
    slots = {unit[:-_CONTENT_DIGITS] for unit in landed}
    changed = []
    with progress("Importing", len(new)) as advance:
        for run in new.values():
            if run.unit[:-_CONTENT_DIGITS] in slots:
                changed.append(run)
            else:
                land_past_run(config, landing, run, profiles)
                slots.add(run.unit[:-_CONTENT_DIGITS])
            advance()
    known = len(runs) - len(new)
    print(f"Imported {counted(landing.landed, 'run')}." + (f" The lake had {known:,} already." if known else ""))
    if changed:
        landing.fail(
            f"The lake has other figures for {counted(len(changed), 'run')}, such as {changed[0].benchmark} at "
            f"{format_time(changed[0].started_at)} UTC, and keeps those. To add these too, give another --name."
        )
    landing.conclude()


def _is_history(document: Document, reader: str | None) -> bool:
    """Also says what is wrong with a file that no reader could take."""
    if document.path.is_dir():
        return False
    try:
        if not reader and document.text.lstrip().startswith("{"):
            return not document.records
        return bool(document.text) and (reader == "csv" or (not reader and is_history(document)))
    except UnreadableError as error:
        raise UsageError(f"Cannot read {document.path}: {error}. Nothing was imported.") from None


def _from_result(config: Config, path: Path, name: str | None, settings: Results, zone: tzinfo | None) -> Run:
    documents = [Document(one, zone, settings.metrics) for one in candidates(path)]
    if not (chosen := choose(documents, settings.reader)):
        raise UnreadableError(
            f"{path} is no result that gpulake knows. Name its format with --reader: {', '.join(READERS)}, csv."
        )
    reader, own = chosen
    parsed = parse(reader, own)
    at = parsed.at or round(own[0].path.stat().st_mtime * SECOND)
    digest = _digest([document.text.strip() for document in own])
    run = past_run(config, name or reader, parsed.window or Window(at, at), digest)
    run.results, run.notes, run.warmed_up = parsed.results, parsed.notes, parsed.warmed_up
    run.window_from = "tool" if parsed.window else "given"
    if not parsed.window and not parsed.at:
        run.notes.append(f"The result has no time of its own, so its file's is used: {format_time(at)} UTC.")
    return _with_health(run, reader)


def _from_history(
    config: Config, document: Document, name: str | None, dates: str | None, decimal: str | None
) -> Iterator[Run]:
    for past in read_history(document, name, dates, decimal):
        results = [past.results[key] for key in sorted(past.results)]
        figures = [[one.case_name, one.metric, one.stat, one.value] for one in results]
        digest = _digest([past.benchmark, past.at, past.params])[:_CONTENT_DIGITS] + _digest(figures)
        run = past_run(config, past.benchmark, Window(past.at, past.at), digest)
        run.params |= past.params
        run.results = results
        yield _with_health(run, "csv")


def _with_health(run: Run, reader: str) -> Run:
    flagged = sum(bool(one.flag) for one in run.results)
    run.sources.append(Health(source="results", query=reader, status="ok", row_count=len(run.results), flagged=flagged))
    return run


def _digest(content: object) -> str:
    return hashlib.sha256(compact_json(content).encode(errors="replace")).hexdigest()


def _zone(name: str | None) -> tzinfo:
    try:
        return ZoneInfo(check_zone(name)) if name else UTC
    except ValueError as error:
        raise UsageError(str(error)) from None
