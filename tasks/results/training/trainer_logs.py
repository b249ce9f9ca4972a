"""What trainers print: Megatron-LM, NeMo, torchtitan, Hugging Face's Trainer, and a line of JSON for each step."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from gpulake.schemas.records.training import STEP_SECONDS
from gpulake.tasks.results.document import Document
from gpulake.tasks.results.training.logged import LOSS, Logged, TrainingLog, common_figures, from_record, once_each

_MARKS = (
    "elapsed time per iteration",
    "reduced_train_loss",
    "loss:",
    "'loss'",
    '"step"',
    '"global_step"',
    '"iteration"',
)
_STAMP = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:[.,]\d+)?")
_MEGATRON = re.compile(r"iteration +(\d+)/ *\d+ \|(.*elapsed time per iteration.*)")
_NEMO = re.compile(r"Training epoch \d+, iteration (\d+)/\d+ \|(.*)")
_NEMO_BAR = re.compile(r"Epoch \d+:.*?(\d+)/\d+ \[.*?(reduced_train_loss=.*?)\]")
_TORCHTITAN = re.compile(r"(?<!validate )step: +(\d+) +(loss: .*memory: .*)")
_BAR = re.compile(r"\| *(\d+)/(\d+) \[")
_PRINTED_DICT = re.compile(r"\{'(?:loss|train_runtime)':.*\}")

Lines = Sequence[str]


def read_trainer_log(document: Document) -> TrainingLog | None:
    """In the format that gives the most steps."""
    if not any(mark in document.text for mark in _MARKS):
        return None
    lines = document.printed.text.split("\n")
    formats = [
        _in_fields(document, lines, _MEGATRON, _between_bars),
        _in_fields(document, lines, _NEMO, _between_bars),
        _in_fields(document, lines, _NEMO_BAR, lambda text: re.findall(r"([\w ]+?)=([^,]+),? *", text)),
        _in_fields(document, lines, _TORCHTITAN, lambda text: re.findall(r"(\w+): +(\S+)", text)),
        _of_transformers(lines),
        _of_json_lines(lines),
    ]
    steps, totals = max(map(once_each, formats), key=len), _printed_totals(lines)
    return TrainingLog(steps, document.arrivals(), totals) if steps else None


def json_lines(lines: Lines) -> Iterator[tuple[int, dict[str, Any]]]:
    """Those that are objects, each with its place. Other lines, and one that is cut short, are passed over."""
    for place, line in enumerate(lines):
        if line.lstrip().startswith("{"):
            with suppress(ValueError, RecursionError):
                yield place, json.loads(line)


def loop_totals(said: dict[str, Any]) -> dict[str, float]:
    """From the last entry of Hugging Face's Trainer. Its rates are rounded to three decimals."""
    names = {"train_runtime": "seconds", "train_samples_per_second": "samples_per_second", "step": "steps"}
    names |= {"train_tokens_per_second": "tokens_per_second", "train_steps_per_second": "steps_per_second"}
    return common_figures((name, said[key]) for key, name in names.items() if key in said and "train_loss" in said)


def _between_bars(text: str) -> list[tuple[str, str]]:
    return [(name.strip(), value) for name, _, value in (field.rpartition(":") for field in text.split("|"))]


def _in_fields(
    document: Document, lines: Lines, pattern: re.Pattern[str], split: Callable[[str], Sequence[tuple[str, str]]]
) -> Iterator[Logged]:
    for place, line in enumerate(lines):
        if "loss" in line and (match := pattern.search(line)):
            figures = common_figures(split(match[2]))
            step = figures.pop("global_step", None)
            yield Logged(int(match[1] if step is None else step), figures, _stamp_on(document, line), place)


def _stamp_on(document: Document, line: str) -> int | None:
    with suppress(ValueError):
        if stamp := _STAMP.search(line):
            return document.time(datetime.fromisoformat(stamp[0]))
    return None


def _printed_dict(line: str) -> dict[str, str]:
    """Its values are numbers, or in later versions numbers as text."""
    match = _PRINTED_DICT.search(line)
    return dict(re.findall(r"'([\w/]+)': '?([^,'}]+)", match[0])) if match else {}


def _printed_totals(lines: Lines) -> dict[str, float]:
    return next(
        (own for line in reversed(lines) if "'train_runtime'" in line and (own := loop_totals(_printed_dict(line)))), {}
    )


def _of_transformers(lines: Lines) -> list[Logged]:
    """Only its progress bar has the step's number. The first bar is training's, and is drawn after each entry."""
    drawn = [
        (place, int(bar[1]), bar[2]) for place, line in enumerate(lines) if "/" in line and (bar := _BAR.search(line))
    ]
    bars = [(place, step) for place, step, total in drawn if total == drawn[0][2]]
    entries = [
        (place, own) for place, line in enumerate(lines) if "'epoch'" in line and "loss" in (own := _printed_dict(line))
    ]
    totals = _printed_totals(lines)
    apart = round(totals.get("seconds", 0) * totals.get("steps_per_second", 0)) // max(len(entries), 1) or 1
    steps, later_bars = [], iter(bars)
    for count, (place, entry) in enumerate(entries, start=1):
        step = next((step for at, step in later_bars if at > place), count * apart)
        steps.append(Logged(step, common_figures(entry.items()), None, place))
    return steps


def _of_json_lines(lines: Lines) -> Iterator[Logged]:
    for place, record in json_lines(lines):
        logged = from_record(record, place)
        if logged and logged.figures.keys() & {LOSS, STEP_SECONDS}:
            yield logged
