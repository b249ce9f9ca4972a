"""The events of a PyTorch profiler's trace, read a piece at a time, since a trace can be larger than memory."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from io import BufferedIOBase
from pathlib import Path

import msgspec

from gpulake.tasks.results.document import UnreadableError

LARGEST_BYTES = 4 << 30

_PIECE_BYTES = 2 << 20
_LARGEST_EVENT_BYTES = 32 << 20
_OPENING_BYTES = 1 << 16
_EVENTS = re.compile(rb'"traceEvents"\s*:\s*\[')
_SIGNS = (b'"traceEvents"', b'"deviceProperties"', b'"distributedInfo"')
_BETWEEN_EVENTS = re.compile(rb"\}\s*,\s*\{")
_MOST_TRIES = 50


class Arguments(msgspec.Struct, frozen=True, gc=False):
    correlation: int = -1
    """Joins a launch to its kernel."""


class Event(msgspec.Struct, gc=False):
    """Times are in microseconds."""

    ph: str = ""
    cat: str = ""
    name: str = ""
    tid: int | str = 0
    ts: float = 0
    dur: float = 0
    args: Arguments = Arguments()


class _Distribution(msgspec.Struct):
    rank: int | None = None


class _Whole(msgspec.Struct, rename="camel"):
    trace_events: list[Event] = []
    distributed_info: _Distribution | None = None
    base_time_nanoseconds: int = 0


_WHOLE = msgspec.json.Decoder(_Whole, strict=False)
_SOME = msgspec.json.Decoder(list[Event], strict=False)


def is_trace(path: Path) -> bool:
    if not path.name.endswith((".json", ".json.gz")):
        return False
    with suppress(OSError), _opened(path) as file:
        opening = _read(file, _OPENING_BYTES)
        return any(sign in opening for sign in _SIGNS)
    return False


class TraceFile:
    """Its fields are known once its events have been read."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.rank: int | None = None
        self.base_nanoseconds = 0
        self.is_whole = False

    def events(self) -> Iterator[list[Event]]:
        if self._path.stat().st_size > LARGEST_BYTES:
            raise _too_large()
        with _opened(self._path) as file:
            pending = _read(file, _PIECE_BYTES)
            while not (start := _EVENTS.search(pending)):
                if len(pending) > _LARGEST_EVENT_BYTES or not (piece := _read(file, _PIECE_BYTES)):
                    raise UnreadableError("it has no traceEvents, or is cut short before them")
                pending += piece
            self._decode_whole(pending[: start.end()] + b"]}")
            pending = pending[start.end() :]
            while len(pending) < _LARGEST_EVENT_BYTES and (piece := _read(file, max(_PIECE_BYTES, len(pending)))):
                if file.tell() > LARGEST_BYTES:
                    raise _too_large()
                events, pending = _whole_events(pending)
                pending += piece
                yield events
        whole = self._decode_whole(b'{"traceEvents":[' + pending)
        self.is_whole = whole is not None
        yield whole.trace_events if whole else _whole_events(pending)[0]

    def _decode_whole(self, text: bytes) -> _Whole | None:
        """What is beside the events may come before or after them."""
        try:
            whole = _WHOLE.decode(text)
        except (ValueError, RecursionError):
            return None
        self.rank = whole.distributed_info.rank if whole.distributed_info else self.rank
        self.base_nanoseconds = whole.base_time_nanoseconds or self.base_nanoseconds
        return whole


def _whole_events(text: bytes) -> tuple[list[Event], bytes]:
    """Those that it begins with, and the rest. A cut within an event gives no JSON, so an earlier one is tried."""
    for reach in (_OPENING_BYTES, len(text)):
        cuts = list(_BETWEEN_EVENTS.finditer(text, max(len(text) - reach, 0)))
        for cut in reversed(cuts[-_MOST_TRIES:]):
            with suppress(ValueError, RecursionError):
                return _SOME.decode(b"[" + text[: cut.start() + 1] + b"]"), text[cut.end() - 1 :]
    return [], text


def _opened(path: Path) -> BufferedIOBase:
    return gzip.open(path) if path.suffix == ".gz" else path.open("rb")


def _read(file: BufferedIOBase, size: int) -> bytes:
    """As much as there is. An archive that is cut short just ends."""
    pieces = bytearray()
    with suppress(EOFError, zlib.error, gzip.BadGzipFile):
        while len(pieces) < size and (piece := file.read1(size - len(pieces))):
            pieces += piece
    return bytes(pieces)


def _too_large() -> UnreadableError:
    return UnreadableError(f"it holds more than {LARGEST_BYTES >> 30} GiB. Profile fewer steps")
