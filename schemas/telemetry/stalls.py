"""What a stalled GPU looks like. A fleet's models, a run's summary and the Prometheus alert all go by these figures.

A GPU that waits for a peer runs a kernel that polls a flag. So it is busy all of the time, while it moves no data and
computes nothing, and its power stays flat and near that of an idle card.
"""

from typing import NamedTuple

from gpulake.base.times import MINUTE

QUIET_BELOW = 0.01
"""For tensor and memory activity. Any real work reads its operands from memory."""
COUNTER_SIGNALS = ("gpu_tensor_active_ratio", "gpu_dram_active_ratio", "gpu_memory_busy_ratio")
SHORTEST = 25 * MINUTE
"""Ranks that wait for a checkpoint look the same, but PyTorch gives up on such a wait after ten minutes by default."""
BASE_WATTS = 15
"""What a board draws whatever its size. It is a fifth of a small card's rating."""


class SpinLimits(NamedTuple):
    least_busy: float
    """In every sample."""
    share_of_rating: float
    """The most that it draws above `BASE_WATTS`. With a process on it, a card idles at 15 to 35% of its rating."""
    swing: float
    """The most that its samples range over in five minutes, as a share of their mean."""

    def most_watts(self, rated_watts: float) -> float:
        return BASE_WATTS + self.share_of_rating * rated_watts


WITH_COUNTERS = SpinLimits(least_busy=0.9, share_of_rating=0.35, swing=0.3)
WITHOUT_COUNTERS = SpinLimits(least_busy=0.98, share_of_rating=0.25, swing=0.12)
"""Little else then tells it from a tiny model, whose kernels have gaps between them, and whose power swings."""
