"""Steps as a trainer logs them, with its figures under common names."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from gpulake.base.times import SECOND, from_datetime, is_plausible
from gpulake.schemas.records.training import LOADER_SECONDS, STEP_SECONDS, TOKENS_PER_SECOND
from gpulake.schemas.telemetry.series import Floats

LOSS, ELAPSED = "loss", "elapsed_seconds"

# Each common name, with the trainers' own in lower case, and the factor that leads to the base unit.
_SPELLINGS: dict[str, dict[str, float]] = {
    LOSS: dict.fromkeys(
        (
            *("loss", "lm loss", "reduced_train_loss", "train_loss", "train_loss_step", "training_loss"),
            *("train/loss", "loss/train", "loss_metrics/global_avg_loss"),
        ),
        1,
    ),
    STEP_SECONDS: {
        "elapsed time per iteration (ms)": 1e-3,
        "step_ms": 1e-3,
        **dict.fromkeys((STEP_SECONDS, "train_step_timing in s", "iteration-time", "time_metrics/end_to_end(s)"), 1),
    },
    "batch_size": dict.fromkeys(("global batch size", "global_batch_size", "batch-size"), 1),
    "samples": dict.fromkeys(("samples", "consumed samples", "consumed_samples"), 1),
    "tokens": dict.fromkeys(("tokens", "consumed tokens", "num_input_tokens_seen", "train/num_input_tokens_seen"), 1),
    "samples_per_second": dict.fromkeys(("samples_per_second", "samples_per_sec"), 1),
    TOKENS_PER_SECOND: dict.fromkeys((TOKENS_PER_SECOND, "tokens_per_sec"), 1),
    "tokens_per_second_per_gpu": dict.fromkeys(("tps", "throughput(tps)", "tokens_per_sec_per_gpu"), 1),
    "flops_per_second_per_gpu": dict.fromkeys(("tflops", "tflops_per_gpu", "throughput per gpu (tflop/s/gpu)"), 1e12),
    "mfu_ratio": {"mfu": 1, "device/mfu": 1, "mfu(%)": 0.01},
    LOADER_SECONDS: dict.fromkeys((LOADER_SECONDS, "time_metrics/data_loading(s)"), 1),
}
_COMMON = {word: (name, scale) for name, words in _SPELLINGS.items() for word, scale in words.items()}
_STEP_KEYS = ("step", "global_step", "iteration")
_TIME_KEYS = ("time", "timestamp", "wall_time")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?%?")
_A_YEAR_IN_SECONDS = 3e7
_LARGEST_STEP = 2**62


class Logged(NamedTuple):
    step: int
    figures: Mapping[str, float]
    time: float | None = None
    """As the trainer logged it."""
    line: int | None = None
    """Its place in the log."""


@dataclass(frozen=True)
class TrainingLog:
    steps: Sequence[Logged]
    arrivals: Floats = field(default_factory=lambda: np.empty(0))
    """When each line of its file arrived."""
    totals: Mapping[str, float] = field(default_factory=dict)
    """What the trainer says of its whole loop, under common names."""
    shortfall: str | None = None
    own_seconds: str | None = None
    """The name of the user's figure that is a step's time."""


def number_in(written: Any) -> float | None:
    """`12,400` is a number, and `41.3%` is a ratio."""
    if isinstance(written, str):
        written = written.strip()
        written = written.replace(",", "") if _THOUSANDS.fullmatch(written) else written
    with suppress(TypeError, ValueError, OverflowError):
        if isinstance(written, str) and written.endswith("%"):
            return float(written[:-1]) / 100
        return None if isinstance(written, bool) else float(written)
    return None


def common_name(word: str) -> str:
    return _COMMON.get(word.lower(), (word, 1))[0]


def common_figures(written: Iterable[tuple[str, Any]]) -> dict[str, float]:
    """The numbers among them."""
    figures: dict[str, float] = {}
    for word, text in written:
        name, scale = _COMMON.get(word.lower(), (word, 1))
        if (value := number_in(text)) is not None:
            figures.setdefault(name, value * scale)
    if figures.get("mfu_ratio", 0) > 1:  # A percentage without its sign.
        figures["mfu_ratio"] /= 100
    return figures


def step_in(record: Mapping[str, Any]) -> int | None:
    number = next((number_in(record[key]) for key in _STEP_KEYS if key in record), None)
    return int(number) if number is not None and 0 <= number < _LARGEST_STEP and number.is_integer() else None


def time_in(record: Mapping[str, Any]) -> float | None:
    """Epoch seconds or milliseconds, or ISO 8601."""
    written = next((record[key] for key in _TIME_KEYS if key in record), None)
    if (number := number_in(written)) is not None:
        is_time = math.isfinite(number) and number > _A_YEAR_IN_SECONDS
        return next((at for at in (number * SECOND, number) if is_time and is_plausible(int(at))), None)
    with suppress(TypeError, ValueError):
        return from_datetime(datetime.fromisoformat(str(written)), UTC)
    return None


def from_record(record: Mapping[str, Any], line: int | None = None) -> Logged | None:
    """None if it names no step."""
    step = step_in(record)
    figures = common_figures((key, value) for key, value in record.items() if key not in (*_STEP_KEYS, *_TIME_KEYS))
    return None if step is None else Logged(step, figures, time_in(record), line)


def once_each(steps: Iterable[Logged]) -> list[Logged]:
    """Several ranks may log one step, and a trainer may log it in parts. The first value of each figure counts."""
    merged: dict[int, Logged] = {}
    for logged in steps:
        first = merged.setdefault(logged.step, logged)
        if not logged.figures.keys() <= first.figures.keys():
            merged[logged.step] = first._replace(figures={**logged.figures, **first.figures})
    return list(merged.values())
