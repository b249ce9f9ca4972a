"""What a workload's rows say of its GPU's activity, and how many times as long that work would take on a slice."""

from dataclasses import dataclass

import numpy as np

from gpulake.base.times import DAY
from gpulake.schemas.gpu.nvidia.mig import WHOLE, Card, MigProfile
from gpulake.schemas.records.recommendation import SliceOption
from gpulake.tasks.advise.sizing.history import Rows, percentile
from gpulake.tasks.models.values import IDLE_BELOW

# The best first. Time busy is only an upper bound on the share of SMs, or of bandwidth, that is needed.
COMPUTE = {"sm_active": "SM activity", "engine_active": "time active", "busy": "time busy"}
BANDWIDTH = {"dram_active": "DRAM activity", "memory_busy": "time that memory was busy"}
VIDEO = {"encoder_busy": "video encoder", "decoder_busy": "video decoder"}

_BLIP_BELOW = 0.1
_MOST_BLIPS_SHARE = 0.05  # of the rows
_LEAST_SHARE_OF_ROWS = 0.8

# Without SM activity, all that is known is how much of the time the GPU was busy. On real A100 slices, work that kept a
# card busy for a tenth of the time was too narrow to need any of it. Work that kept it busy for 40% of the time, with
# pauses between its batches, needed all of it. benchmarks/slowdown.py checks this on models that did not set it.
NARROW_BUSY_RATIO = 0.1
FULL_BUSY_RATIO = 0.4


@dataclass(frozen=True)
class Activity:
    """Of the device that the workload had."""

    column: str
    signal_words: str
    ratio: float

    def __str__(self) -> str:
        return f"{self.signal_words} {self.ratio:.0%}"


def activity_of(rows: Rows, signals: dict[str, str], rank: int) -> Activity | None:
    """By the first of the signals that most rows have. It is never below the last day's, which is how it runs now."""
    last_day = rows.between(rows["end"][-1] - DAY, rows["end"][-1]) if len(rows) else rows
    for name, words in signals.items():
        seen = percentile(rows["end"], rows[name], rank)
        if seen and rows.count(name) >= _LEAST_SHARE_OF_ROWS * len(rows):
            return Activity(name, words, max(seen, percentile(last_day["end"], last_day[name], rank) or seen).value)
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
    return blips <= most_blips and not (peaks >= _BLIP_BELOW).any()


@dataclass(frozen=True)
class Demand:
    """Shares of the whole card."""

    compute: float
    bandwidth: float

    def slowdown_on(self, profile: MigProfile, card: Card) -> float:
        return max(1, self.compute / card.sm_share(profile), self.bandwidth / card.bandwidth_share(profile))


@dataclass(frozen=True)
class Load:
    steady: Demand
    burst: Demand
    """While the GPU is at work, however seldom that is."""

    def on(self, profile: MigProfile, card: Card) -> SliceOption:
        steady = self.steady.slowdown_on(profile, card)
        at_worst = max(steady, self.burst.slowdown_on(profile, card))
        return SliceOption(WHOLE if profile is card.full else profile.name, round(steady, 2), round(at_worst, 2))


def load_of(rows: Rows, card: Card, current: MigProfile, rank: int) -> Load | None:
    """None where activity was not measured."""
    compute, bandwidth = activity_of(rows, COMPUTE, rank), activity_of(rows, BANDWIDTH, rank)
    if not compute:
        return None
    sms = compute.ratio if compute.column == "sm_active" else sms_needed(compute.ratio)
    sms_in_burst = _while_at_work(rows, "sm_active", unknown=1)
    if is_on_a_plateau(card, current, rows):
        sms = sms_in_burst = 1
    # Where bandwidth is not measured, the SMs that are at work are taken to use their share of it.
    bandwidth_in_burst = _while_at_work(rows, "dram_active", unknown=sms_in_burst)

    def of_card(sm_ratio: float, bandwidth_ratio: float) -> Demand:
        return Demand(
            min(sm_ratio, 1) * card.sm_share(current), min(bandwidth_ratio, 1) * card.bandwidth_share(current)
        )

    return Load(of_card(sms, bandwidth.ratio if bandwidth else 0), of_card(sms_in_burst, bandwidth_in_burst))


def sms_needed(busy_ratio: float, full_busy_ratio: float = FULL_BUSY_RATIO) -> float:
    """As a share of the device's, from the time that it was busy."""
    return float(np.interp(busy_ratio, [NARROW_BUSY_RATIO, full_busy_ratio], [0, 1]))


def _while_at_work(rows: Rows, column: str, unknown: float) -> float:
    """An average cannot tell a burst of wide kernels from a trickle of narrow ones. Its ratio to the time in which
    the engine was active can."""
    at_work = (rows["engine_active"] >= IDLE_BELOW) & ~np.isnan(rows[column])
    if not at_work.any():
        return unknown
    return float((rows[column][at_work] / rows["engine_active"][at_work]).max())
