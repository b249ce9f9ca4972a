"""Text: reading it as people save it, making it fit to show, and writing numbers as people read them."""

import codecs
import json
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import webencodings

CONTROL_CODES = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
"""All but tab and line feed, and those that turn the direction of a line."""
_TERMINAL_CODES = re.compile(rf"\x1b\[[0-9;?]*[A-Za-z]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|{CONTROL_CODES.pattern}")

MIB = 1 << 20
GIB = 1 << 30

_BYTES = [(2.0**40, "TiB"), (2.0**30, "GiB"), (2.0**20, "MiB"), (2.0**10, "KiB"), (1.0, "B")]
_SCALES = {
    "bytes": _BYTES,
    "bytes_per_second": [(size, f"{name}/s") for size, name in _BYTES],
    "seconds": [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")],
    "joules": [(1e6, "MJ"), (1e3, "kJ"), (1.0, "J")],
    "hertz": [(1e6, "MHz")],
    "celsius": [(1.0, "°C")],
    "watts": [(1.0, "W")],
    "ratio": [(0.01, "%")],
    "currency": [(1.0, "")],
}


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", errors="replace"), error.end


codecs.register_error("windows-1252", _as_windows_1252)


def decode_text(data: bytes, is_whole: bool = True) -> str:
    """UTF-8, or what a byte-order mark says. A byte that is not valid there is read as Windows-1252.

    The start of a longer file, which is not whole, may end within a character.
    """
    text: str = webencodings.IncrementalDecoder("utf-8", errors="windows-1252").decode(data, final=is_whole)
    return text


def compact_json(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def printable(text: str) -> str:
    """Without the control codes with which outside text could take over a terminal."""
    return _TERMINAL_CODES.sub("", text)


def xml_text(text: str) -> str:
    """Without the characters that no XML file may hold."""
    return printable(text).replace("\ufffe", "").replace("\uffff", "")


def sentence(text: str) -> str:
    """On one line, and with one closing mark."""
    text = " ".join(text.split()).rstrip(".")
    return text if text.endswith("?") else f"{text}."


def listed(words: Iterable[str]) -> str:
    """Each once, in order of the alphabet."""
    return " and ".join(sorted(set(words)))


def scale_for(value: float, unit: str | None) -> tuple[float, str]:
    """The size and name of the unit in which to show it."""
    scales = _SCALES.get(unit or "", [(1.0, (unit or "").replace("_per_second", "/s").replace("_", " "))])
    return next(((size, name) for size, name in scales if abs(value or 1) >= size), scales[-1])


def quantity(value: float | None, unit: str | None) -> str:
    if value is None:
        return "unknown"
    size, name = scale_for(value, unit)
    scaled = value / size
    if scaled == 1 and name in ("cores", "GPUs"):
        name = name.removesuffix("s")
    digits = f"{scaled:,.0f}" if abs(scaled) >= 1000 else f"{scaled:.4g}"
    if "e" in digits:
        digits = f"{Decimal(digits):f}"
    return f"{digits} {name}".strip()


def counted(count: int, singular: str, plural: str | None = None) -> str:
    noun = singular if count == 1 else plural or f"{singular}s"
    return f"{count:,} {noun}"


def public_url(url: str) -> str:
    """The address without the parts that can hold a password or a token."""
    return re.sub(r"(?<=://)[^/]*@", "", url).partition("?")[0]
