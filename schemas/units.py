"""From the units that tools and people write to base units."""

import re

from gpulake.schemas.records.measurements import Better

_UNITS: dict[str, dict[str, float]] = {
    "seconds": {
        "ns nsec nanosecond": 1e-9,
        "us µs μs usec microsecond": 1e-6,
        "ms msec millisecond": 1e-3,
        "s sec second": 1,
        "min minute": 60,
        "h hr hour": 3600,
    },
    "bytes": {
        "b byte": 1,
        "kb": 1e3,
        "mb": 1e6,
        "gb": 1e9,
        "tb": 1e12,
        "kib": 2**10,
        "mib": 2**20,
        "gib": 2**30,
        "tib": 2**40,
    },
    "ratio": {"ratio": 1, "% percent pct": 0.01},
    "watts": {"w watt": 1, "mw": 1e-3, "kw": 1e3},
    "joules": {"j joule": 1, "mj": 1e-3, "kj": 1e3, "wh": 3600, "kwh": 3.6e6},
    "hertz": {"hz hertz": 1, "khz": 1e3, "mhz": 1e6, "ghz": 1e9},
    "tokens": {"tok token": 1},
    "requests": {"req request": 1},
}
_BY_SPELLING = {
    word: (base, float(scale))
    for base, scales in _UNITS.items()
    for words, scale in scales.items()
    for word in words.split()
}
# Where the case of a letter is the whole difference.
_EXACT = {
    "Kb": ("bytes", 1e3 / 8),
    "Mb": ("bytes", 1e6 / 8),
    "Gb": ("bytes", 1e9 / 8),
    "MJ": ("joules", 1e6),
    "MW": ("watts", 1e6),
}
_RATES = {"rps": "req/s", "qps": "req/s", "kbps": "Kb/s", "mbps": "Mb/s", "gbps": "Gb/s"}


def to_base(unit: str | None) -> tuple[str | None, float]:
    """The base unit, and the factor that leads there. An unknown unit is kept as it is."""
    unit = (unit or "").strip()
    if not unit:
        return None, 1
    unit = unit if unit.endswith("Bps") else _RATES.get(unit.lower(), unit)
    amount, *per = re.split(r"\s*/\s*|[ _]per[ _]", unit, flags=re.IGNORECASE)
    base, scale = _simple(amount)
    for part in per:
        divisor, size = _simple(part)
        base, scale = f"{base}_per_{divisor.removesuffix('s')}", scale / size
    return base, scale


def usual_direction(base: str | None) -> Better | None:
    if base and base.partition("_per_")[0] == "seconds":
        return "lower"
    return "higher" if base and "_per_second" in base else None


def _simple(unit: str) -> tuple[str, float]:
    word = unit.lower()
    plural = _BY_SPELLING.get(word.removesuffix("s")) if len(word) > 3 else None
    return _EXACT.get(unit) or _BY_SPELLING.get(word) or plural or (unit, 1)


def is_of_pace(base: str | None) -> bool:
    """Whether it is a time or a rate."""
    return usual_direction(base) is not None
