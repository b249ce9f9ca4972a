"""Prometheus's text format and OpenMetrics, a line at a time, with names kept exactly as exposed.

prometheus_client's parser is not used: it renames counters, and gives up on a page at its first bad line.
"""

import math
import re
from dataclasses import dataclass

_QUOTED = r'"[^"\\]*(?:\\.[^"\\]*)*"'
_LINE = re.compile(
    rf'(?P<series>(?:[A-Za-z_:][\w:.]*)?(?:[ \t]*\{{[^"{{}}]*(?:{_QUOTED}[^"{{}}]*)*\}}|(?=[ \t])))[ \t]*(?P<rest>\S.*)'
)
_LABEL = re.compile(rf"\s*(?P<name>[A-Za-z_][\w.]*|{_QUOTED})\s*(?:=\s*(?P<value>{_QUOTED})\s*)?(?:,|$)")
_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|[+-]?(?:inf|infinity|nan)", re.IGNORECASE | re.ASCII)
_LARGEST_EXACT = 2**53
_SECONDS_BELOW = 10**11  # OpenMetrics gives times in seconds, and the text format in milliseconds.


@dataclass(frozen=True, slots=True)
class Line:
    series: str
    """The name and labels, as written."""
    value: float
    text: str | None
    """What was written, where `value` cannot hold it."""
    ts: int | None


def parse_line(line: str) -> Line:
    """A sample's line. Raises `ValueError` if it is none."""
    match = _LINE.fullmatch(line)
    if not match or not match["series"]:
        raise ValueError(line)
    words = match["rest"].partition(" # ")[0].split()  # An exemplar may follow.
    if len(words) > 2 or not all(_NUMBER.fullmatch(word) for word in words):
        if "{" not in match["series"] and len(words) > 1:
            raise ValueError(line)  # prose, such as an error page
        return Line(match["series"], math.nan, match["rest"][:200], None)
    value = float(words[0])
    stamp = float(words[1]) if len(words) == 2 else None
    if stamp is not None and not abs(stamp) < _LARGEST_EXACT:
        raise ValueError(line)
    ts = None if stamp is None else round(stamp * 1000 if stamp < _SECONDS_BELOW else stamp)
    return Line(match["series"], value, None if abs(value) < _LARGEST_EXACT else words[0], ts)


def parse_series(series: str) -> tuple[str, dict[str, str]]:
    """The metric's name and labels. As in Prometheus, an empty label is no label."""
    name, _, inside = series.partition("{")
    name, inside = name.strip(), inside[:-1].strip()
    labels: dict[str, str] = {}
    at = 0
    while at < len(inside):
        match = _LABEL.match(inside, at)
        if not match:
            raise ValueError(series)
        at, key = match.end(), _unquoted(match["name"])
        if match["value"] is None and not name and match["name"].startswith('"'):
            name = key
        elif match["value"] is None or key in labels or key == "__name__":
            raise ValueError(series)
        else:
            labels[key] = _unquoted(match["value"])
    if not name:
        raise ValueError(series)
    return name, {key: value for key, value in labels.items() if value}


def parse_type(line: str) -> tuple[str, str] | None:
    """The family and type from a `# TYPE` line."""
    words = line[1:].split()
    return (_unquoted(words[1]), words[2].lower()) if len(words) == 3 and words[0] == "TYPE" else None


def _unquoted(text: str) -> str:
    if not text.startswith('"'):
        return text
    return re.sub(r'\\([n"\\])', lambda match: "\n" if match[1] == "n" else match[1], text[1:-1])
