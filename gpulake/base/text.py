"""Text files as people save them."""

import codecs
import json
import re
from typing import Any


def decode_text(data: bytes) -> str:
    """Text as editors and spreadsheets save it: UTF-8 or UTF-16, marked or not, or else Windows-1252."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


def compact_json(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def printable(text: str) -> str:
    """Without the control codes with which outside text could take over a terminal."""
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)


def xml_text(text: str) -> str:
    """Without the characters that no XML file may hold."""
    return printable(text).replace("\ufffe", "").replace("\uffff", "")


def sentence(text: str) -> str:
    """On one line, and with one closing mark."""
    text = " ".join(text.split()).rstrip(".")
    return text if text.endswith("?") else f"{text}."
