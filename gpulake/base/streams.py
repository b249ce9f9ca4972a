"""Standard output and error, for work that matters more than what it prints."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from typing import Any, TextIO, cast

from gpulake.base.logging import log
from gpulake.base.secrets.masking import masked


@dataclass(eq=False)
class _Wrapper:
    _stream: TextIO
    _name: str = ""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class _Forgiving(_Wrapper):
    """A stream that drops what it cannot write."""

    def write(self, text: str) -> int:
        self._attempt(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, call: Callable[..., object], *arguments: str) -> None:
        try:
            call(*arguments)
        except OSError as error:
            with open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
            log.warning(f"Cannot write to {self._name} any more ({error.strerror}). The work goes on without it.")


class _Masking(_Wrapper):
    """A stream that hides secrets."""

    def write(self, text: str) -> int:
        self._stream.write(masked(text) if text else text)  # click writes b"" to learn what a stream takes.
        return len(text)


@contextmanager
def masking_output() -> Iterator[None]:
    with redirect_stdout(cast(TextIO, _Masking(sys.stdout))), redirect_stderr(cast(TextIO, _Masking(sys.stderr))):
        yield


@contextmanager
def outliving_readers() -> Iterator[None]:
    """Within the block, a reader that goes away, as `head` does, stops nothing."""
    output = cast(TextIO, _Forgiving(sys.stdout, "standard output"))
    errors = cast(TextIO, _Forgiving(sys.stderr, "standard error"))
    with redirect_stdout(output), redirect_stderr(errors):
        yield
        output.flush()
