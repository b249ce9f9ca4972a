"""Numbers and lists as people read them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_BYTES = [(2.0**40, "TiB"), (2.0**30, "GiB"), (2.0**20, "MiB"), (2.0**10, "KiB"), (1.0, "B")]
_SCALES = {
    "bytes": _BYTES,
    "bytes_per_second": [(size, f"{name}/s") for size, name in _BYTES],
    "seconds": [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")],
    "joules": [(1e6, "MJ"), (1e3, "kJ"), (1.0, "J")],
    "watts": [(1.0, "W")],
    "ratio": [(0.01, "%")],
}
_TAIL_BYTES, _TAIL_LINES = 4000, 8


def quantity(value: float | None, unit: str | None) -> str:
    if value is None:
        return "unknown"
    scales = _SCALES.get(unit or "", [(1.0, (unit or "").replace("_per_second", "/s").replace("_", " "))])
    size, name = next(((size, name) for size, name in scales if abs(value) >= size), scales[-1])
    if value == 0:
        name = next((name for size, name in scales if size == 1), name)
    scaled = value / size
    return f"{f'{scaled:,.0f}' if abs(scaled) >= 1000 else f'{scaled:.4g}'} {name}".strip()


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def describe_parameters(params: Mapping[str, Any], repeat_index: int = 0) -> str:
    words = [f"{name}={value}" for name, value in params.items()]
    return " ".join([*words, f"(repeat {repeat_index + 1})"] if repeat_index else words)


def printable(text: str) -> str:
    """Without the control codes with which outside text could take over a terminal."""
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)


def markdown_text(text: str) -> str:
    """One line in which nothing is markup."""
    return re.sub(r"[\\`*_\[\]<>|&!#~]", r"\\\g<0>", printable(text)).replace("\n", "; ")


def log_tail(path: Path) -> tuple[str, list[str]]:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        return path.name, file.read().decode(errors="replace").splitlines()[-_TAIL_LINES:]
