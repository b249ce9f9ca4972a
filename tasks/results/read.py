"""Finding a tool's result files, and choosing their reader."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gpulake.base.groups import grouped
from gpulake.base.text import sentence
from gpulake.base.times import is_plausible
from gpulake.schemas.choices import CUSTOM_READERS, ReaderName
from gpulake.schemas.records.measurements import Health
from gpulake.schemas.records.steps import ToolResults
from gpulake.tasks.results.contradictions import contradictions
from gpulake.tasks.results.document import Document, UnreadableError
from gpulake.tasks.results.parsed import Parsed, Reader, varying
from gpulake.tasks.results.readers import READERS
from gpulake.tasks.results.training import is_event_file, is_only_for_training

DETECTED_READERS = [name for name in READERS if name not in CUSTOM_READERS]

_SUFFIXES = (".json", ".jsonl", ".log", ".txt", ".out", ".csv", ".gz")
_MOST_FILES = 10_000
_LONGEST_QUOTE = 200


@dataclass(frozen=True)
class Found:
    """One run, and the files that it was read from."""

    parsed: Parsed
    documents: Sequence[Document]


def candidates(path: Path) -> list[Path]:
    """The file itself, or those in a folder that could be results."""
    if not path.is_dir():
        return [path]
    entries = itertools.islice(path.rglob("*"), _MOST_FILES)
    # AIPerf's line for every request is read, as a stream, by its own reader.
    return sorted(
        file
        for file in entries
        if (file.suffix.lower() in _SUFFIXES or is_event_file(file))
        and file.is_file()
        and file.name != "profile_export.jsonl"
    )


def for_tools(documents: Sequence[Document], named: Path) -> list[Document]:
    """Without those that only the reader of training is given. A CSV file is a tool's only if it is `named`."""
    return [
        document
        for document in documents
        if not is_only_for_training(document.path) and (document.path.suffix != ".csv" or not named.is_dir())
    ]


def choose(documents: Sequence[Document], reader: ReaderName | None) -> tuple[ReaderName, list[Document]] | None:
    """The reader and the documents that are its own. A named reader gets a lone document whatever it is."""
    if reader and len(documents) == 1:
        return reader, list(documents)
    if reader in CUSTOM_READERS:
        own = [
            document
            for document in documents
            if reader == "regex" or document.path.suffix.lower() in (".json", ".jsonl")
        ]
        return (reader, own) if own else None
    saved = [document for document in documents if document.is_json]
    printed = [document for document in documents if not document.is_json]
    for kind in (saved, printed):  # A tool's log repeats what it saved.
        for name in [reader] if reader else DETECTED_READERS:
            if own := [document for document in kind if _detects(READERS[name], document)]:
                return name, list(READERS[name].select(own))
    return None


def passed_over(documents: Sequence[Document], reader: ReaderName) -> Iterator[Document]:
    """Those of a folder that are another tool's results, or that break off."""
    others = [READERS[name] for name in DETECTED_READERS if name != reader]
    for document in documents:
        is_broken = document.is_json and document.path.suffix == ".json" and not document.head
        if is_broken or any(_detects(other, document) for other in others):
            yield document


def parse(reader: ReaderName, documents: Sequence[Document]) -> list[Found]:
    """In the order of the files, and of the runs in each."""
    sources = [Found(parsed, [document]) for document in documents for parsed in _parse_one(reader, document)]
    if READERS[reader].files_are_cases:
        # The settings that a file's runs differ in keep runs apart. Otherwise the files' names tell their cases apart.
        names = {
            name
            for own in grouped(sources, lambda run: run.documents[0].path).values()
            for name in varying([run.parsed for run in own])
        }
        settings = grouped(sources, lambda run: tuple(run.parsed.params.get(name) for name in sorted(names)))
        return [_as_cases(own) for own in settings.values()]
    # A sweep can save each run in a file of its own, and again in a summary.
    first_in: dict[object, Path] = {}
    return [
        run for run in sources if first_in.setdefault(_essence(run), run.documents[0].path) == run.documents[0].path
    ]


def tool_results(reader: str, parsed: Parsed, max_error_ratio: float) -> ToolResults:
    """Without its window, which is for the caller to judge."""
    return ToolResults(
        results=parsed.results,
        health=_health(reader, parsed),
        notes=[*parsed.notes, *contradictions(parsed.results)],
        tool_rows=parsed.tool_rows,
        failure=parsed.failure or _too_many_errors(parsed, max_error_ratio),
    )


def _essence(run: Found) -> object:
    parsed = run.parsed
    return tuple(parsed.results), tuple(parsed.params.items()), parsed.window or run.documents[0].path


def _as_cases(parts: Sequence[Found]) -> Found:
    """Named by where their paths differ."""
    if len(parts) == 1:
        return parts[0]
    documents = [part.documents[0] for part in parts]
    paths = [document.path.with_suffix("").parts for document in documents]
    shared = set.intersection(*map(set, paths))
    runs = [part.parsed for part in parts]
    results = []
    for run, path in zip(runs, paths, strict=True):
        file_name = "/".join(word for word in path if word not in shared)
        results += [replace(figure, case_name=f"{file_name} {figure.case_name}".strip()) for figure in run.results]
    parsed = Parsed(
        results,
        at=min((run.at for run in runs if run.at), default=None),
        params={
            name: value for name, value in runs[0].params.items() if all(run.params.get(name) == value for run in runs)
        },
        notes=list(dict.fromkeys(note for run in runs for note in run.notes)),
        failure=next((run.failure for run in runs if run.failure), None),
        shortfall=next((run.shortfall for run in runs if run.shortfall), None),
        source=repr([run.source for run in runs]) if any(run.source for run in runs) else None,
        tool_rows=max((run.tool_rows for run in runs), key=len),
    )
    return Found(parsed, documents)


def _too_many_errors(parsed: Parsed, most: float) -> str | None:
    """Failed requests end early, and would otherwise look like speed."""
    ratios = [
        (figure.value, figure.case_name) for figure in parsed.results if figure.metric == "error_ratio" and figure.value
    ]
    worst, case = max(ratios, default=(0, ""))
    if worst <= most:
        return None
    where = f" in {case}" if case else ""
    return f"{worst:.1%} of the tool's attempts failed{where}, and results.max_error_ratio allows {most:.1%}."


def _health(reader: str, parsed: Parsed) -> Health:
    flagged = sum(bool(figure.flag) for figure in parsed.results)
    health = Health(source="results", query=reader, status="ok", row_count=len(parsed.results), flagged=flagged)
    if parsed.shortfall:
        return replace(health, status="partial", detail=parsed.shortfall)
    for figure in parsed.results:
        if figure.flag == "not_a_number":
            shown = (figure.raw_value or "")[:_LONGEST_QUOTE]
            return replace(health, status="partial", detail=f'{figure.metric} is "{shown}", which is no number.')
    return replace(health, detail=describe_unread(parsed.unread))


def describe_unread(names: Sequence[str]) -> str | None:
    return f"These figures have no common name, and are not read: {', '.join(names)}." if names else None


def _detects(reader: Reader, document: Document) -> bool:
    try:
        return reader.detect(document)
    except (UnreadableError, TypeError):
        return False


def _parse_one(reader: ReaderName, document: Document) -> list[Parsed]:
    try:
        runs = READERS[reader].read(document)
        if not runs:
            raise UnreadableError("it holds no figures")
        for parsed in runs:
            _check(parsed)
    except UnreadableError as error:
        cause = str(error)
    except KeyError as error:
        cause = f"it has no {error}"
    except (TypeError, ValueError, AttributeError, IndexError, ArithmeticError, OSError) as error:
        cause = f"it has another shape than expected ({str(error).splitlines()[0]})"
    else:
        return runs
    raise UnreadableError(sentence(f"Cannot read {document.path.name} as {reader}: {cause}"))


def _check(parsed: Parsed) -> None:
    if not parsed.failure and not any(figure.metric != "error_ratio" or figure.value for figure in parsed.results):
        raise UnreadableError("it holds no figures")
    times = [parsed.window.start, parsed.window.end] if parsed.window else [parsed.at or 0]
    if times != sorted(times) or not all(map(is_plausible, times)):
        raise UnreadableError("its times cannot be right")
