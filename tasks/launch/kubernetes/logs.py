"""A Job's logs, copied as they are written: each goes with its pod, and the kubelet serves only its newest part."""

import functools
import io
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from urllib3.exceptions import ReadTimeoutError

from gpulake.base.text import counted
from gpulake.base.times import SECOND, format_time, from_datetime, now, to_datetime
from gpulake.schemas.records.declaring import from_json, to_json
from gpulake.tasks.lake.arrivals import ARRIVALS, note_arrivals
from gpulake.tasks.lake.spool import Entry
from gpulake.tasks.launch.kubernetes.cluster import Cluster, ClusterError
from gpulake.tasks.launch.kubernetes.pods import Pod

# The kubelet goes on following a file that it has rotated, so a log that falls silent is asked for again. One that has
# long been quiet is due for no rotation, and is asked for less often.
_BUSY_SILENCE_SECONDS, _QUIET_SILENCE_SECONDS, _QUIET_AFTER_SECONDS = 3, 60, 30
_DRAINING_SECONDS = 60
_ROTATION_CHECK = 10 * SECOND  # how often the kubelet looks whether a log is due for rotation
_START_SLACK = 2 * SECOND
_WHOLE_SECONDS = len("2026-01-01T00:00:00")
_NANOSECONDS = len("2026-01-01T00:00:00.000000000")


class _Place(NamedTuple):
    """Of a line: its time, and how many lines came between the first of that time and it."""

    second: int
    nanoseconds: bytes
    later: int

    @property
    def at(self) -> int:
        return self.second + int(self.nanoseconds[1:4])


_START = _Place(0, b"", 0)


class _Asked(NamedTuple):
    at: int
    follows_drained: bool
    """Whether the answer before was read to the end of the kubelet's file."""


@dataclass(frozen=True)
class _Bookmark:
    """How far a pod's log has been copied. It is in the spool, so that another gpulake can go on from there."""

    file_name: str
    size: int = 0
    last: _Place = _START
    gaps: int = 0


class JobLogs:
    def __init__(self, cluster: Cluster, entry: Entry) -> None:
        self._cluster, self._entry = cluster, entry
        self._copies: dict[str, _LogCopy] = {}
        entry.log_bookmarks.mkdir(exist_ok=True)

    def follow(self, pod: Pod) -> None:
        if not pod.started_at or pod.name in self._copies:
            return
        bookmark_file = self._entry.log_bookmarks / f"{pod.name}.json"
        if not bookmark_file.exists():
            count = len(list(self._entry.log_bookmarks.glob("*.json")))
            file = self._entry.attachments / (f"command-{count}.log" if count else "command.log")
            _save(bookmark_file, _Bookmark(file.name))
        self._copies[pod.name] = _LogCopy(self._cluster, pod, self._entry, bookmark_file)

    def finish(self, pods: Sequence[Pod]) -> list[str]:
        """Fetch what is left. Returns notes on what may be missing."""
        ended = {pod.name for pod in pods if pod.terminated}
        return [note for name, copy in self._copies.items() for note in copy.finish(has_ended=name in ended)]


class _LogCopy:
    def __init__(self, cluster: Cluster, pod: Pod, entry: Entry, bookmark_file: Path) -> None:
        self._cluster, self._pod, self._bookmark_file = cluster, pod, bookmark_file
        self._bookmark = from_json(_Bookmark, bookmark_file.read_bytes())
        self._file = (entry.attachments / self._bookmark.file_name).open("ab", buffering=0)
        self._file.truncate(self._bookmark.size)
        entry.journals.mkdir(exist_ok=True)
        self._arrivals = entry.journals / ARRIVALS if self._bookmark.file_name == "command.log" else None
        self._lock, self._over = threading.Lock(), threading.Event()
        self._written_at = time.monotonic()
        self._is_drained = False
        """Whether the last answer was read to the end of the kubelet's file."""
        self._follower = threading.Thread(target=self._follow, daemon=True)
        self._follower.start()

    def finish(self, has_ended: bool) -> Iterator[str]:
        self._over.set()
        if has_ended:  # Only the answer that is under way still reaches a file that was rotated.
            self._follower.join(_DRAINING_SECONDS)
        try:
            self._copy(follow=False)
        except ClusterError as error:
            if error.status != 404 or self._bookmark.last == _START:
                yield f"The log of {self._pod.name} may be incomplete. {error}"
        finally:
            with self._lock:
                self._file.close()
        if self._bookmark.gaps:
            places = counted(self._bookmark.gaps, "place")
            yield f"The kubelet rotated the log of {self._pod.name}, and lines may be missing in {places}, as marked."

    def _follow(self) -> None:
        while not self._over.is_set():
            with suppress(ClusterError, OSError):
                self._copy(follow=True)
            self._over.wait(1)

    def _copy(self, follow: bool) -> None:
        query = {"container": self._pod.container, "timestamps": "true", "follow": str(follow).lower()}
        if self._bookmark.last != _START:
            query["sinceTime"] = f"{to_datetime(self._bookmark.last.second):%Y-%m-%dT%H:%M:%SZ}"
        was_quiet = self._is_quiet()
        patience = _QUIET_SILENCE_SECONDS if was_quiet or not follow else _BUSY_SILENCE_SECONDS
        asked = _Asked(now(), self._is_drained)
        self._is_drained = False
        path = self._cluster.core("pods", self._pod.name, "log")
        with self._cluster.stream("GET", path, None, patience=patience, **query) as response:
            place, rest = _START, b""
            try:
                for chunk in response.stream():
                    *lines, rest = (rest + chunk).split(b"\n")
                    place = self._take([line + b"\n" for line in lines], place, asked)
                    if follow and was_quiet and not self._is_quiet():
                        return
            except ReadTimeoutError:
                if not follow:
                    raise
            if rest and not follow:
                self._take([rest], place, asked)
        self._is_drained = asked.follows_drained or place != _START

    def _is_quiet(self) -> bool:
        return time.monotonic() - self._written_at > _QUIET_AFTER_SECONDS

    def _take(self, lines: list[bytes], place: _Place, asked: _Asked) -> _Place:
        """Write the lines that are new. `place` is that of the answer's line before them."""
        fresh, arrivals = io.BytesIO(), {}
        with self._lock:
            last, gaps = self._bookmark.last, self._bookmark.gaps
            for line in lines:
                stamp, _, text = line.partition(b" ")
                stamped = _place_of(stamp)
                if stamped is None:  # The kubelet's own complaint, as when the container is gone.
                    continue
                if place == _START and self._follows_a_gap(stamped, last, asked):
                    fresh.write(
                        f"[gpulake: lines from before {format_time(stamped.second)} UTC may be missing here]\n".encode()
                    )
                    gaps += 1
                # Standard output and error can be a little out of order.
                place = stamped if stamped > place else place._replace(later=place.later + 1)
                if place > last:
                    fresh.write(text)
                    last = place
                    arrivals[place.at] = self._bookmark.size + fresh.tell()
            if last != self._bookmark.last and not self._file.closed:
                size = self._bookmark.size + self._file.write(fresh.getvalue())
                self._bookmark = replace(self._bookmark, size=size, last=last, gaps=gaps)
                self._written_at = time.monotonic()
                if self._arrivals:
                    note_arrivals(self._arrivals, arrivals)
                _save(self._bookmark_file, self._bookmark)
        return place

    def _follows_a_gap(self, first: _Place, last_copied: _Place, asked: _Asked) -> bool:
        """An answer begins with lines that were copied before, unless the log has been rotated."""
        if last_copied == _START:
            started_at = self._pod.started_at or 0
            was_asked_late = asked.at > started_at + _ROTATION_CHECK
            return was_asked_late and started_at + _START_SLACK < first.second < asked.at
        was_rotated = first > last_copied
        is_next_file = first.second - last_copied.second < _ROTATION_CHECK
        return was_rotated and not (asked.follows_drained and is_next_file)


def _place_of(stamp: bytes) -> _Place | None:
    """The kubelet writes times in its node's zone, with nine decimals."""
    second = _second_of(stamp[:_WHOLE_SECONDS] + stamp[_NANOSECONDS:])
    return None if second is None else _Place(second, stamp[_WHOLE_SECONDS:_NANOSECONDS], 0)


@functools.lru_cache(maxsize=8)
def _second_of(text: bytes) -> int | None:
    try:
        return from_datetime(datetime.fromisoformat(text.decode()))
    except ValueError:
        return None


def _save(file: Path, bookmark: _Bookmark) -> None:
    partial = file.with_suffix(".partial")
    partial.write_bytes(to_json(bookmark))
    partial.replace(file)
