"""Result files and CSV history as runs, and which of those the lake has already."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, tzinfo
from pathlib import Path
from zoneinfo import ZoneInfo

from gpulake.base.errors import UsageError, suggest
from gpulake.base.text import compact_json
from gpulake.base.times import SECOND, Window, format_time
from gpulake.flows.steps.past_run import past_run
from gpulake.schemas.choices import CUSTOM_READERS
from gpulake.schemas.config.benchmark import Results
from gpulake.schemas.config.settings import Config
from gpulake.schemas.fields import check_zone
from gpulake.schemas.records.measurements import Result
from gpulake.schemas.records.run import Run
from gpulake.schemas.records.steps import ToolResults, WindowFrom
from gpulake.schemas.templates import Parameters
from gpulake.tasks.results.document import Document, UnreadableError
from gpulake.tasks.results.history import is_history, read_history
from gpulake.tasks.results.read import READERS, candidates, choose, parse, results_health, too_many_errors

_CONTENT_DIGITS = 8  # The id of a run from CSV ends with this many for its figures; the rest say which run it is.


@dataclass(frozen=True)
class ImportOptions:
    config: Config
    name: str | None
    reader: str | None
    timezone: str | None
    dates: str | None
    decimal: str | None
    parameters: Parameters
    tags: Mapping[str, str]


@dataclass(frozen=True)
class SortedRuns:
    new: Sequence[Run]
    changed: Sequence[Run]
    """Those for which the lake has other figures."""
    known: int


def read_runs(paths: Sequence[Path], options: ImportOptions) -> list[Run]:
    settings, zone = _settings(options), _zone(options.timezone)
    runs: list[Run] = []
    for path in paths:
        document = Document(path, zone)
        if _is_history(document, options.reader):
            runs += _from_history(document, settings, options)
        else:
            runs.append(_from_result(path, zone, settings, options))
    return runs


def sort_out(runs: Sequence[Run], landed: Sequence[str]) -> SortedRuns:
    """`landed` has the lake's units. A run's time can come from its file's, or from --timezone, so only its digest
    says that it is the same."""
    digests = {unit.rpartition("-")[2] for unit in landed}
    by_digest = {run.run_id.rpartition("-")[2]: run for run in runs}
    slots = {unit[:-_CONTENT_DIGITS] for unit in landed}
    new, changed = [], []
    for digest, run in by_digest.items():
        if digest in digests:
            continue
        slot = run.unit[:-_CONTENT_DIGITS]
        if slot in slots:
            changed.append(run)
        else:
            new.append(run)
            slots.add(slot)
    return SortedRuns(new, changed, known=len(runs) - len(new) - len(changed))


def _settings(options: ImportOptions) -> Results:
    configured = options.config.benchmarks.get(options.name or "")
    settings = configured.results if configured and configured.results else Results()
    reader = options.reader
    if reader is None or reader in ("csv", settings.reader):
        return settings
    if reader in CUSTOM_READERS:
        raise UsageError(f"The reader {reader} needs results.metrics. Give --name a benchmark that has them.")
    if reader not in READERS:
        raise UsageError(f'There is no reader "{reader}". {suggest(reader, [*READERS, "csv"])}')
    return settings.model_copy(update={"reader": reader, "metrics": {}})


def _is_history(document: Document, reader: str | None) -> bool:
    """Also says what is wrong with a file that no reader could take."""
    if document.path.is_dir():
        return False
    try:
        if not document.text:
            return False
        if reader:
            return reader == "csv"
        is_json = document.text.lstrip().startswith("{") and bool(document.records)
        return not is_json and is_history(document)
    except UnreadableError as error:
        raise UsageError(f"Cannot read {document.path}: {error}. Nothing was imported.") from None


def _from_result(path: Path, zone: tzinfo, settings: Results, options: ImportOptions) -> Run:
    chosen = choose([Document(file, zone, settings.metrics) for file in candidates(path)], settings.reader)
    if not chosen:
        raise UnreadableError(
            f"{path} is no result that gpulake knows. Name its format with --reader: {', '.join(READERS)}, csv."
        )
    reader, documents = chosen
    parsed = parse(reader, documents)
    at = parsed.at or round(documents[0].path.stat().st_mtime * SECOND)
    notes = list(parsed.notes)
    if not parsed.window and not parsed.at:
        notes.append(f"The result has no time of its own, so its file's is used: {format_time(at)} UTC.")
    digest = _digest([document.text.strip() for document in documents])
    window = parsed.window or Window(at, at)
    run = past_run(options.config, options.name or reader, window, digest, options.parameters, options.tags)
    tool = _tool_results(reader, parsed.results, settings)
    window_from: WindowFrom = "tool" if parsed.window else "given"
    return run.with_results(replace(tool, notes=notes, warmed_up=parsed.warmed_up, window_from=window_from))


def _from_history(document: Document, settings: Results, options: ImportOptions) -> Iterator[Run]:
    for past in read_history(document, options.name, options.dates, options.decimal):
        results = [past.results[key] for key in sorted(past.results)]
        figures = [[result.case_name, result.metric, result.stat, result.value] for result in results]
        digest = _digest([past.benchmark, past.at, past.params])[:_CONTENT_DIGITS] + _digest(figures)
        params = {**past.params, **options.parameters}
        run = past_run(options.config, past.benchmark, Window(past.at, past.at), digest, params, options.tags)
        yield run.with_results(_tool_results("csv", results, settings))


def _tool_results(reader: str, results: Sequence[Result], settings: Results) -> ToolResults:
    failure = too_many_errors(results, settings.max_error_ratio)
    return ToolResults(results=results, health=results_health(reader, results), failure=failure, window_from="given")


def _digest(content: object) -> str:
    return hashlib.sha256(compact_json(content).encode(errors="replace")).hexdigest()


def _zone(name: str | None) -> tzinfo:
    try:
        return ZoneInfo(check_zone(name)) if name else UTC
    except ValueError as error:
        raise UsageError(str(error)) from None
