"""What a slice costs in speed: how many times as long the same work takes on fewer SMs and less bandwidth."""

from dataclasses import dataclass

import numpy as np

from gpulake.schemas.gpu.nvidia.mig import WHOLE, Card, MigProfile
from gpulake.schemas.records.recommendation import SliceOption
from gpulake.tasks.advise.sizing.activity import BANDWIDTH, COMPUTE, activity_of, is_on_a_plateau
from gpulake.tasks.advise.sizing.history import Rows
from gpulake.tasks.models.values import IDLE_BELOW

# Without SM activity, all that is known is how much of the time the GPU was busy. On real A100 slices, work that kept a
# card busy for a tenth of the time was too narrow to need any of it. Work that kept it busy for 40% of the time, with
# pauses between its batches, needed all of it. benchmarks/slowdown.py checks this on models that did not set it.
NARROW_BUSY_RATIO = 0.1
FULL_BUSY_RATIO = 0.4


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
