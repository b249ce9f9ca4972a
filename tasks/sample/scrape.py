"""The sampler that reads a /metrics address directly."""

import math
import re
import time
from dataclasses import dataclass

import requests

from gpulake.base.http import describe_failure, session_for
from gpulake.base.text import public_url
from gpulake.tasks.sample.ticker import Sampler, Setting

_QUERY = "metrics"
_TIMEOUT_SECONDS = 10  # llama-server takes up to six under load.
_MOST_BYTES = 64 << 20
_MOST_SERIES = 200_000

_QUOTED = r'"[^"\\]*(?:\\.[^"\\]*)*"'
_LINE = re.compile(
    rf'(?P<series>(?:[A-Za-z_:][\w:.]*)?(?:[ \t]*\{{[^"{{}}]*(?:{_QUOTED}[^"{{}}]*)*\}}|(?=[ \t])))[ \t]*(?P<rest>\S.*)'
)
_LABEL = re.compile(rf"\s*(?P<name>[A-Za-z_][\w.]*|{_QUOTED})\s*(?:=\s*(?P<value>{_QUOTED})\s*)?(?:,|$)")
_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|[+-]?(?:inf|infinity|nan)", re.IGNORECASE | re.ASCII)
_LARGEST_EXACT = 2**53
_SECONDS_BELOW = 10**11  # OpenMetrics gives times in seconds, and the text format in milliseconds.


class ScrapeSampler(Sampler):
    """Options: `url`."""

    def __init__(self, setting: Setting) -> None:
        self._clock, self._journal, self._url = setting.clock, setting.journal, setting.options["url"]
        self._session = session_for(self._url)
        self._session.headers["Accept"] = "text/plain;version=0.0.4, application/openmetrics-text;q=0.5, */*;q=0.1"
        self._numbers: dict[str, int] = {}
        self._stamps: dict[int, int] = {}
        self._newest_stamp: int | None = None
        """Of the page that is being read."""
        self._families: set[str] = set()

    def sample(self, is_edge: bool) -> None:
        try:
            ts, page = self._fetch()
        except requests.RequestException as error:
            cause = f"{public_url(self._url)}: {describe_failure(error)}"
            self._journal.problem(self._clock.now(), _QUERY, cause)
            return
        # Samples may carry times of their own, which say nothing about whether a tick was answered.
        self._journal.event(answered=ts)
        self._newest_stamp = None
        bad = [line for line in map(str.strip, page.split("\n")) if line and not self._take(line, ts)]
        if self._newest_stamp is not None:
            self._journal.event(lag=ts - self._newest_stamp)
        if bad:
            self._journal.problem(ts, _QUERY, f"Lines that are not samples were skipped, such as: {bad[0][:80]}")

    def _fetch(self) -> tuple[int, str]:
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        with self._session.get(self._url, timeout=_TIMEOUT_SECONDS, stream=True) as response:
            ts = self._clock.now()  # A busy server reads its values just before it answers.
            if response.status_code != 200:
                raise requests.HTTPError(f"HTTP {response.status_code}")
            page = bytearray()
            for chunk in response.iter_content(1 << 16):
                page += chunk
                if len(page) > _MOST_BYTES:
                    raise requests.HTTPError(f"the page is larger than {_MOST_BYTES >> 20} MiB")
                if time.monotonic() > deadline:
                    raise requests.Timeout
        return ts, page.decode("utf-8-sig", errors="replace")

    def _take(self, text: str, ts: int) -> bool:
        if text.startswith("#"):
            declared = parse_type(text)
            if declared and declared[0] not in self._families:
                self._families.add(declared[0])
                self._journal.event(family=declared[0], type=declared[1])
            return True
        try:
            line = parse_line(text)
            number = self._numbers.get(line.series)
            if number is None:
                if len(self._numbers) >= _MOST_SERIES:
                    self._journal.problem(ts, _QUERY, f"Series beyond {_MOST_SERIES:,} were skipped", serious=True)
                    return True
                number = self._numbers[line.series] = self._journal.series(_QUERY, *parse_series(line.series))
        except ValueError:
            return False
        if line.ts is not None:
            self._newest_stamp = max(line.ts, self._newest_stamp or 0)
            if self._stamps.get(number) == line.ts:
                return True  # the same sample as last time
            self._stamps[number] = line.ts
        self._journal.add(ts if line.ts is None else line.ts, number, line.value, line.text)
        return True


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
