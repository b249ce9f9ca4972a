"""One series from the copies that a high-availability pair keeps."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from gpulake.schemas.telemetry.series import Block, Floats, Integers, Series, usual_spacing


def merge_replicas(blocks: Iterable[Block]) -> Block:
    """The fullest copy of each series, with its gaps filled from the others.

    Replicas scrape at different moments. Taking all their samples would double the rows, and a little skew
    between their clocks would make a counter seem to reset.
    """
    copies: dict[Series, list[tuple[Integers, Floats]]] = defaultdict(list)
    for block in blocks:
        for series, ts, values in block:
            copies[series].append((ts, values))
    merged = []
    for series, found in copies.items():
        (ts, values), *others = sorted(found, key=lambda copy: (-len(copy[0]), copy[0][0]))
        clearance = 0.5 * usual_spacing(ts)
        for more_ts, more_values in others:
            after = np.searchsorted(ts, more_ts)
            padded = np.concatenate(([-np.inf], ts, [np.inf]))
            in_gap = (more_ts - padded[after] > clearance) & (padded[after + 1] - more_ts > clearance)
            in_gap &= padded[after + 1] - padded[after] > 3 * clearance
            ts = np.insert(ts, after[in_gap], more_ts[in_gap])
            values = np.insert(values, after[in_gap], more_values[in_gap])
        merged.append(Block([series], np.array([0, len(ts)]), ts, values))
    return Block.merge(merged)
