"""What a workload's rows say of its GPU's activity: how much, by which signal, and whether there is any."""

from dataclasses import dataclass

import numpy as np

from gpulake.schemas.gpu.nvidia.mig import Card, MigProfile
from gpulake.tasks.advise.sizing.history import Rows, percentile
from gpulake.tasks.models.values import BLIP_BELOW, IDLE_BELOW

# The best first. Time busy is only an upper bound on the share of SMs, or of bandwidth, that is needed.
COMPUTE = {"sm_active": "SM activity", "engine_active": "time active", "busy": "time busy"}
BANDWIDTH = {"dram_active": "DRAM activity", "memory_busy": "time that memory was busy"}
VIDEO = {"encoder_busy": "video encoder", "decoder_busy": "video decoder"}

_MOST_BLIPS_SHARE = 0.02  # of the rows
_LEAST_SHARE_OF_ROWS = 0.8


@dataclass(frozen=True)
class Activity:
    """Of the device that the workload had."""

    column: str
    signal_words: str
    ratio: float

    def __str__(self) -> str:
        return f"{self.signal_words} {self.ratio:.0%}"


def activity_of(rows: Rows, signals: dict[str, str], rank: int) -> Activity | None:
    """By the first of the signals that most rows have."""
    for name, words in signals.items():
        seen = percentile(rows["end"], rows[name], rank)
        if seen and rows.count(name) >= _LEAST_SHARE_OF_ROWS * len(rows):
            return Activity(name, words, seen.value)
    return None


def is_idle(rows: Rows) -> bool | None:
    """None where activity was not measured."""
    if max(rows.count(name) for name in COMPUTE) < max(_LEAST_SHARE_OF_ROWS * len(rows), 1):
        return None
    return _is_quiet(rows, [*COMPUTE, *VIDEO]) and not (rows["cache_used"] > 0).any()


def video_activity(rows: Rows) -> Activity | None:
    """The peak of an encoder or a decoder that is in use."""
    for name, words in VIDEO.items():
        peak = rows.peak(name)
        if peak and not _is_quiet(rows, [name]):
            return Activity(name, words, peak.value)
    return None


def highest_activity(rows: Rows) -> float:
    """By any signal of compute. 0 if there is none."""
    peaks = (rows.peak(name) for name in COMPUTE)
    return max((peak.value for peak in peaks if peak), default=0)


def is_on_a_plateau(card: Card, current: MigProfile, rows: Rows) -> bool:
    """DCGM can report a saturated 2g slice of an A100 as half active, and a 3g one as a third."""
    if not card.name.startswith(("A100", "A800")) or current.compute_slices in (1, card.full.compute_slices):
        return False
    return abs(highest_activity(rows) * current.compute_slices - 1) < 0.15


def _is_quiet(rows: Rows, columns: list[str]) -> bool:
    """A rare blip of a few percent, as from a health check, is no work. A steady trickle is, and so is one burst."""
    peaks = np.fmax.reduce([rows[name] for name in columns])
    blips = int(np.count_nonzero(peaks >= IDLE_BELOW))
    most_blips = max(_MOST_BLIPS_SHARE * len(rows), 1) if len(rows) > 2 else 0
    return blips <= most_blips and not (peaks >= BLIP_BELOW).any()
