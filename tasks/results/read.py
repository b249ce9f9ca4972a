"""Finding a tool's result files, and choosing their reader."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gpulake.base.text import sentence
from gpulake.base.times import is_plausible
from gpulake.schemas.choices import CUSTOM_READERS, ReaderName
from gpulake.schemas.records.measurements import Health, Result
from gpulake.tasks.results import aiperf, custom, guidellm, nccl, serving, timers
from gpulake.tasks.results.document import Document, Parsed, Reader, UnreadableError, spanning

READERS: dict[ReaderName, Reader] = {
    "aiperf": aiperf.AIPERF,
    "vllm": serving.VLLM,
    "sglang": serving.SGLANG,
    "guidellm": guidellm.GUIDELLM,
    "hyperfine": timers.HYPERFINE,
    "pytest-benchmark": timers.PYTEST,
    "google-benchmark": timers.GOOGLE,
    "nccl-tests": nccl.NCCL,
    "json": custom.JSON,
    "regex": custom.REGEX,
}

DETECTED_READERS = [name for name in READERS if name not in CUSTOM_READERS]

_SUFFIXES = (".json", ".jsonl", ".log", ".txt", ".out")
_MOST_FILES = 10_000


def candidates(path: Path) -> list[Path]:
    """The file itself, or those in a folder that could be results."""
    if not path.is_dir():
        return [path]
    found = itertools.islice(path.rglob("*"), _MOST_FILES)
    # AIPerf's line for every request is read, as a stream, by its own reader.
    return sorted(
        file
        for file in found
        if file.suffix.lower() in _SUFFIXES and file.is_file() and file.name != "profile_export.jsonl"
    )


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
    names = [reader] if reader else DETECTED_READERS
    for name in names:
        if own := [document for document in documents if _detects(READERS[name], document)]:
            return name, own
    return None


def parse(reader: ReaderName, documents: Sequence[Document]) -> Parsed:
    """Several documents become cases, named by where their paths differ."""
    parts = [_parse_one(reader, document) for document in documents]
    paths = [document.path.with_suffix("").parts for document in documents]
    shared = set.intersection(*map(set, paths))
    results = []
    for part, path in zip(parts, paths, strict=True):
        file_name = "/".join(word for word in path if word not in shared)
        for found in part.results:
            results.append(replace(found, case_name=f"{file_name} {found.case_name}".strip()) if file_name else found)
    return Parsed(
        results,
        spanning([part.window for part in parts]),
        min((part.at for part in parts if part.at), default=None),
        parts[0].warmed_up,
        list(dict.fromkeys(note for part in parts for note in part.notes)),
    )


def too_many_errors(results: Sequence[Result], most: float) -> str | None:
    """Why they fail their run, if they do. Failed requests end early, and would otherwise look like speed."""
    ratios = [(found.value, found.case_name) for found in results if found.metric == "error_ratio" and found.value]
    worst, case = max(ratios, default=(0, ""))
    if worst <= most:
        return None
    where = f" in {case}" if case else ""
    return f"{worst:.1%} of the tool's attempts failed{where}, and results.max_error_ratio allows {most:.1%}."


def results_health(reader: str, results: Sequence[Result]) -> Health:
    flagged = sum(bool(found.flag) for found in results)
    return Health(source="results", query=reader, status="ok", row_count=len(results), flagged=flagged)


def _detects(reader: Reader, document: Document) -> bool:
    try:
        return reader.detect(document)
    except (UnreadableError, TypeError):
        return False


def _parse_one(reader: ReaderName, document: Document) -> Parsed:
    try:
        parsed = READERS[reader].read(document)
        if not any(result.metric != "error_ratio" or result.value for result in parsed.results):
            raise UnreadableError("it holds no figures")
        times = [parsed.window.start, parsed.window.end] if parsed.window else [parsed.at or 0]
        if times != sorted(times) or not all(map(is_plausible, times)):
            raise UnreadableError("its times cannot be right")
    except UnreadableError as error:
        cause = str(error)
    except KeyError as error:
        cause = f"it has no {error}"
    except (TypeError, ValueError, AttributeError, IndexError, OverflowError, OSError) as error:
        cause = f"it has another shape than expected ({str(error).splitlines()[0]})"
    else:
        return parsed
    raise UnreadableError(sentence(f"Cannot read {document.path.name} as {reader}: {cause}"))
