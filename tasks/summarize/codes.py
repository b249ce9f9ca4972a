"""Series made from a GPU's codes and bit masks, of which five minutes' lowest and highest value say too little."""

from collections.abc import Callable

import numpy as np

from gpulake.schemas.gpu.nvidia import HEAT_BITS, SLOWDOWN_BIT, XID_LABEL
from gpulake.schemas.telemetry.series import Block, Series


def raised_xids(block: Block) -> Block:
    """A sample of 1 where the last code changes, in a series for each code. A 79 can be followed at once by a 154."""
    rows = np.flatnonzero((np.diff(block.values) != 0) & block.continues() & (block.values[1:] > 0)) + 1
    owners = (block.series[index] for index in np.searchsorted(block.offsets, rows, "right") - 1)
    series = [
        Series.of("gpulake_xid_raised", own.label_map() | {XID_LABEL: f"{code:.0f}"}, own.entity)
        for own, code in zip(owners, block.values[rows], strict=True)
    ]
    return Block.from_rows(series, np.arange(len(rows)), block.ts[rows], np.ones(len(rows)))


def hardware_slowdowns(block: Block) -> Block:
    """1 while the hardware slows a GPU, unless heat is why. One that it never slows has no series."""
    is_slowed = block.values.astype(np.int64) & (SLOWDOWN_BIT | HEAT_BITS) == SLOWDOWN_BIT
    slowed = Block(block.series, block.offsets, block.ts, is_slowed.astype(float))
    slowed = slowed.only(np.logical_or.reduceat(is_slowed, block.offsets[:-1]).tolist())
    series = [Series.of("gpulake_hardware_slowdown", own.label_map(), own.entity) for own in slowed.series]
    return Block(series, slowed.offsets, slowed.ts, slowed.values)


DERIVED: dict[str, Callable[[Block], Block]] = {"gpu_xid_code": raised_xids, "gpu_throttle_reasons": hardware_slowdowns}
"""By the signal that each is made from."""
