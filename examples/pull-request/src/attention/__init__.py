"""A stand-in for a kernel. Its timings are synthetic: they follow from TILE, with 0.3% of noise."""

import random

TILE = 128


def timed_step() -> float:
    """In milliseconds."""
    return (8 + 256 / TILE) * random.gauss(1, 0.003)
