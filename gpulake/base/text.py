"""Text from outside: reading it as people save it, and making it fit to show."""

import codecs
import json
import re
from collections.abc import Iterable
from typing import Any

import webencodings

CONTROL_CODES = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
"""All but tab and line feed, and those that turn the direction of a line."""
_TERMINAL_CODES = re.compile(rf"\x1b\[[0-9;?]*[A-Za-z]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|{CONTROL_CODES.pattern}")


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
