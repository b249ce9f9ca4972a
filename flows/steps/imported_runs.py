"""Result files and CSV history as runs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import cache
from pathlib import Path

from gpulake.base.errors import UsageError, suggest
from gpulake.base.logging import log
from gpulake.base.times import HOUR, MINUTE, SECOND, Window, format_time, now
from gpulake.flows.steps.known_runs import Candidate, digest_of_files, digest_of_result, digest_of_row
from gpulake.flows.steps.past_run import past_run
from gpulake.schemas.choices import CUSTOM_READERS, ReaderName
from gpulake.schemas.config.benchmark import Results
from gpulake.schemas.config.settings import Config
from gpulake.schemas.earlier_releases import digests_as_it_grew
from gpulake.schemas.fields import zone_of
from gpulake.schemas.records.run import Run
from gpulake.schemas.records.training import StepRow
from gpulake.schemas.templates import Parameters
from gpulake.tasks.results.document import Document, UnreadableError
from gpulake.tasks.results.history import is_history, read_history
from gpulake.tasks.results.parsed import Parsed, varying
from gpulake.tasks.results.read import (
    Found,
    candidates,
    choose,
    describe_unread,
    for_tools,
    parse,
    passed_over,
    tool_results,
)
from gpulake.tasks.results.readers import READERS
from gpulake.tasks.results.readers.aiperf import SIDE_FILES
from gpulake.tasks.results.training import TRAINING, read_training
from gpulake.tasks.results.training.phases import Occasion

_CLOCK_SLACK = 10 * MINUTE
_LONGEST_PAUSE = 6 * HOUR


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


def read_runs(paths: Sequence[Path], options: ImportOptions) -> list[Candidate]:
    settings, zone = _settings(options), zone_of(options.timezone)
    everything: list[Candidate] = []
    for path in paths:
        document = Document(path, zone)
        if trained := _from_training(path, zone, settings, options):
            of_file = [trained]
        elif _is_history(document, options.reader):
            of_file = list(_from_history(document, settings, options))
        else:
            of_file = _from_results(path, zone, settings, options)
        for candidate in of_file:
            _refuse_the_future(candidate.run, path)
        everything += of_file
    from_csv = [candidate for candidate in everything if candidate.row]
    return [*from_csv, *_in_batches([candidate for candidate in everything if not candidate.row])]


def _refuse_the_future(run: Run, path: Path) -> None:
    """It would pass for the latest run until its time came."""
    if run.lifetime.end > now() + _CLOCK_SLACK:
        raise UsageError(
            f"{path} has a run dated {format_time(run.lifetime.end)} UTC, which is in the future. Correct the date, or "
            "give the --timezone that it is in. Nothing was imported."
        )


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
        is_json = document.is_json and bool(document.records)
        return not is_json and is_history(document) and not READERS["llama-bench"].detect(document)
    except UnreadableError as error:
        raise UsageError(f"Cannot read {document.path}: {error}. Nothing was imported.") from None


def _from_training(path: Path, zone: tzinfo, settings: Results, options: ImportOptions) -> Candidate | None:
    """None where a reader is named, or where it has another tool's results."""
    documents = [Document(file, zone) for file in candidates(path) if file.is_file()]
    if settings.reader or options.reader or choose(for_tools(documents, path), None):
        return None
    configured = options.config.benchmarks.get(options.name or "")
    training = read_training(documents, Occasion(warmup=configured.warmup if configured else 0))
    if training.problems:
        raise UsageError(f"{training.problems[0]} Nothing was imported.")
    if training.parsed is None:
        return None
    # Times are left out, since they depend on the zone.
    rows = [replace(row, time=None) if isinstance(row, StepRow) else row for row in training.parsed.tool_rows]
    parsed = replace(training.parsed, source=repr([training.parsed.results, rows]))
    run = _run_of(Found(parsed, documents), 0, TRAINING, settings, options)
    is_dated = bool(parsed.window or parsed.at)
    return Candidate(replace(run, is_profiled=training.is_profiled), is_dated=is_dated, tool_rows=parsed.tool_rows)


def _from_results(path: Path, zone: tzinfo, settings: Results, options: ImportOptions) -> list[Candidate]:
    reader, documents = _choose(path, zone, settings)
    sources = parse(reader, documents)
    if unread := describe_unread(list(dict.fromkeys(name for run in sources for name in run.parsed.unread))):
        log.info(f"{path}: {unread}")
    name = options.name or reader
    kept = _settings_to_keep([run.parsed for run in sources], name, options)
    runs = []
    for place, source in enumerate(sources):
        params = {key: value for key, value in source.parsed.params.items() if key in kept}
        own_options = replace(options, parameters={**params, **options.parameters})
        runs.append(_run_of(source, place, reader, settings, own_options))

    whole = digest_of_files(documents)
    as_they_grew = cache(
        lambda place: digests_as_it_grew(documents[place].text, [own.end for own in documents[place].records])
    )
    listed = []
    repeats_within = None if READERS[reader].is_appended_to else str(path)
    for run, source in zip(runs, sources, strict=True):
        former = [whole]
        if end := source.parsed.source_end:
            digests = as_they_grew(documents.index(source.documents[0]))
            former += [digest for file_end, digest in digests.items() if file_end >= end]
        is_dated = bool(source.parsed.window or source.parsed.at)
        listed.append(
            Candidate(run, former, is_dated, tool_rows=source.parsed.tool_rows, repeats_within=repeats_within)
        )
    return listed


def _choose(path: Path, zone: tzinfo, settings: Results) -> tuple[ReaderName, list[Document]]:
    documents = for_tools([Document(file, zone, settings.metrics) for file in candidates(path)], path)
    chosen = choose(documents, settings.reader)
    if chosen:
        reader, own = chosen
        for other in passed_over([document for document in documents if document not in own], reader):
            log.warning(f"{other.path} is left out, since it is not a whole result of {reader}. Import it by itself.")
        return chosen
    if path.name in SIDE_FILES:
        raise UnreadableError(
            f"{path} is read along with AIPerf's export, and cannot be read alone. Import its folder."
        )
    raise UnreadableError(
        f"{path} is not a result that gpulake knows. Name its format with --reader: {', '.join(READERS)}, csv."
    )


def _settings_to_keep(runs: Sequence[Parsed], name: str, options: ImportOptions) -> set[str]:
    """All of them, unless the result is a point of a configured matrix. It then joins the runs launched there."""
    stated = {key for run in runs for key in run.params}
    configured = options.config.benchmarks.get(name)
    if configured and configured.matrix and configured.matrix.keys() <= stated | options.parameters.keys():
        return {*configured.matrix, *configured.params, *varying(runs)}
    return stated


def _run_of(source: Found, place: int, reader: str, settings: Results, options: ImportOptions) -> Run:
    parsed = source.parsed
    tool = tool_results(reader, parsed, settings.max_error_ratio)
    if parsed.window:
        window = parsed.window
        tool = replace(tool, window_from="tool", warmed_up=parsed.warmed_up)
    else:
        saved_at = min(round(source.documents[0].path.stat().st_mtime * SECOND), now())
        at = parsed.at or saved_at + place  # so that a file's records keep their order
        window = Window(at, at)
        note = f"The result has no time of its own, so its file's is used: {format_time(at)} UTC."
        tool = replace(tool, window_from="given", notes=tool.notes if parsed.at else [*tool.notes, note])
    name = options.name or reader
    run = past_run(options.config, name, window, digest_of_result(source), options.parameters, options.tags)
    return run.with_results(tool)


def _in_batches(results: Sequence[Candidate]) -> Iterator[Candidate]:
    """The points of a sweep are one batch, in however many files. A long pause starts the next, and so does a point
    that comes again, unless its tool repeated it."""
    batch: list[Candidate] = []
    for result in sorted(results, key=lambda result: (result.run.benchmark, result.run.started_at)):
        run = result.run
        alike = [other for other in batch if other.run.params == run.params]
        is_repeat = bool(result.repeats_within) and all(
            other.repeats_within == result.repeats_within for other in alike
        )
        follows = batch and run.benchmark == batch[-1].run.benchmark
        if not follows or run.started_at - batch[-1].run.lifetime.end > _LONGEST_PAUSE or (alike and not is_repeat):
            batch, alike = [], []
        batch.append(result)
        yield replace(result, run=replace(run, batch_id=batch[0].run.run_id, repeat_index=len(alike)))


def _from_history(document: Document, settings: Results, options: ImportOptions) -> Iterator[Candidate]:
    for row in read_history(document, options.name, options.dates, options.decimal):
        params = {**row.params, **options.parameters}
        run = past_run(options.config, row.benchmark, Window(row.at, row.at), digest_of_row(row), params, options.tags)
        tool = tool_results("csv", Parsed([row.results[key] for key in sorted(row.results)]), settings.max_error_ratio)
        yield Candidate(run.with_results(replace(tool, window_from="given")), row=row)
