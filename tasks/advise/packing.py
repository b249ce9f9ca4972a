"""Packing MIG slices onto the fewest GPUs, by legal placements."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache

import numpy as np

from gpulake.schemas.gpu.nvidia.mig import Card, MigProfile

Layout = tuple[tuple[int, MigProfile], ...]
"""One GPU's instances, each with the memory slice at which it starts."""


def pack(card: Card, wanted: Mapping[str, int]) -> list[Layout]:
    """A layout for each GPU, with exactly the slices wanted. A card has a few dozen full layouts, and an integer
    program finds the fewest that cover the demand."""
    from scipy.optimize import LinearConstraint, milp

    left = +Counter(wanted)
    if not left:
        return []
    layouts = _layouts(card)
    holds = [[sum(profile.name == name for _, profile in layout) for layout in layouts] for name in left]
    ones = np.ones(len(layouts))
    best = milp(
        ones, integrality=ones, constraints=LinearConstraint(holds, list(left.values())), options={"mip_rel_gap": 0}
    )
    packed = []
    for layout, count in zip(layouts, np.rint(best.x).astype(int), strict=True):
        for _ in range(count):
            kept = []
            for start, profile in layout:
                if left[profile.name]:
                    left[profile.name] -= 1
                    kept.append((start, profile))
            packed.append(tuple(kept))
    return packed


@cache
def _layouts(card: Card) -> list[Layout]:
    """One placement for each mix of profiles that is legal."""

    def grow(layout: Layout, free_from: int, compute: int) -> Iterator[Layout]:
        yield layout
        for profile in card.profiles:
            for start in profile.starts:
                if start >= free_from and compute + profile.compute_slices <= card.full.compute_slices:
                    yield from grow(
                        (*layout, (start, profile)), start + profile.memory_slices, compute + profile.compute_slices
                    )

    return list(
        {tuple(sorted(profile.name for _, profile in layout)): layout for layout in grow((), 0, 0) if layout}.values()
    )
