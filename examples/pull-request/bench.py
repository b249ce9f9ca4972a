"""A stand-in for a kernel's benchmark. Its timings are synthetic: they follow from TILE, with 0.3% of noise."""

import random

TILE = 128

milliseconds = 8 + 256 / TILE
print(f"step took {milliseconds * random.gauss(1, 0.003):.3f} ms")
