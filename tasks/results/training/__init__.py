"""What a training run leaves: its steps, and its profiler's traces. They are found without any configuration."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from gpulake.base.text import sentence
from gpulake.tasks.results.document import Document, UnreadableError
from gpulake.tasks.results.parsed import Parsed
from gpulake.tasks.results.training.logged import TrainingLog
from gpulake.tasks.results.training.phases import Occasion, divide
from gpulake.tasks.results.training.step_figures import of_trainer
from gpulake.tasks.results.training.trace_figures import of_traces
from gpulake.tasks.results.training.trace_file import is_trace
from gpulake.tasks.results.training.traces import read_trace
from gpulake.tasks.results.training.trainer_files import (
    is_lightning_csv,
    is_trainer_state,
    read_lightning_csv,
    read_trainer_state,
)
from gpulake.tasks.results.training.trainer_logs import read_trainer_log

T = TypeVar("T")

TRAINING = "training"
"""What `sources` calls this reader."""

_LARGEST_LOG = 128 << 20


class Training(NamedTuple):
    parsed: Parsed | None
    """None if nothing could be read."""
    problems: Sequence[str]
    is_profiled: bool


def is_event_file(path: Path) -> bool:
    return ".tfevents." in path.name


def is_only_for_training(path: Path) -> bool:
    """No other reader is given such a file."""
    return is_event_file(path) or path.suffix == ".gz" or is_trace(path)


def read_training(documents: Sequence[Document], occasion: Occasion, with_steps: bool = True) -> Training:
    problems: list[str] = []

    def attempt(read: Callable[[], T], path: Path) -> T | None:
        try:
            return read()
        except (UnreadableError, OSError) as error:
            problems.append(sentence(f"Cannot read {path.name}: {error}"))
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            problems.append(f"Cannot read {path.name}: it has another shape than expected ({error}).")
        return None

    paths = [document.path for document in documents if is_trace(document.path)]
    traces = list(filter(None, (attempt(partial(read_trace, path), path) for path in paths)))
    parts = [of_traces(traces)] if traces else []
    readers = _log_readers([document for document in documents if document.path not in paths]) if with_steps else ()
    if logs := [log for read, path in readers if (log := attempt(read, path)) and log.steps]:
        parts.insert(0, of_trainer(_best_of(logs, occasion), occasion))
    return Training(joined(parts) if parts else None, problems, bool(paths))


def joined(parts: Sequence[Parsed]) -> Parsed:
    """The first, with the others' figures and rows. Of two figures with one name, the first stays."""
    results = {(own.case_name, own.metric, own.stat): own for part in reversed(parts) for own in part.results}
    names = dict.fromkeys((own.case_name, own.metric, own.stat) for part in parts for own in part.results)
    return replace(
        parts[0],
        results=[results[name] for name in names],
        at=next((part.at for part in parts if part.at), None),
        notes=[note for part in parts for note in part.notes],
        shortfall=" ".join(filter(None, (part.shortfall for part in parts))) or None,
        tool_rows=[row for part in parts for row in part.tool_rows],
    )


def _log_readers(documents: Sequence[Document]) -> Iterator[tuple[Callable[[], TrainingLog | None], Path]]:
    if event_files := [document.path for document in documents if is_event_file(document.path)]:
        from gpulake.tasks.results.training.tensorboard import read_event_files  # Protobuf is slow to import.

        yield partial(read_event_files, event_files), event_files[0]
    for document in documents:
        if is_event_file(document.path) or document.path.suffix == ".gz":
            continue
        if is_trainer_state(document):
            yield partial(read_trainer_state, document), document.path
        elif is_lightning_csv(document):
            yield partial(read_lightning_csv, document), document.path
        elif document.path.stat().st_size - document.skip < _LARGEST_LOG:
            yield partial(read_trainer_log, document), document.path


def _best_of(logs: Sequence[TrainingLog], occasion: Occasion) -> TrainingLog:
    """A trainer logs its steps in several places. The one that times them best counts, with any other's totals."""

    def merit(log: TrainingLog) -> tuple[bool, bool, bool, int, bool]:
        phases = divide(log, occasion)
        has_times = not np.isnan(phases.times).any()
        return bool(phases.is_steady.any()), not phases.is_coarse, has_times, len(log.steps), not len(log.arrivals)

    totals = {name: value for log in logs for name, value in log.totals.items()}
    return replace(max(logs, key=merit) if len(logs) > 1 else logs[0], totals=totals)
