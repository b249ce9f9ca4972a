"""Errors meant for the user. Each message names the thing, the cause and the next step."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_from_form: ContextVar[bool] = ContextVar("is_from_form", default=False)


class GpulakeError(Exception):
    """A benchmark, a required source or a check failed."""

    exit_code = 1

    @property
    def in_full(self) -> str:
        """With its notes, such as a log's last lines. A terminal has shown those already, and Prefect's UI has not."""
        return "\n\n".join([str(self), *getattr(self, "__notes__", ())])


class UsageError(GpulakeError):
    """Bad usage or configuration. Trying again cannot help."""

    exit_code = 2


class UnsetVariableError(UsageError):
    """The configuration names an environment variable that is not set here."""


class StoreError(GpulakeError):
    """The lake could not be read or written. Trying again may help."""


class SpooledError(GpulakeError):
    """Data could not land, and waits in the spool."""

    exit_code = 4


class RegressionError(GpulakeError):
    """All went well, and something got worse."""

    exit_code = 3


class CancelledError(GpulakeError):
    """The work was stopped on request."""


def nearest_spelling(word: str, choices: Iterable[str]) -> str | None:
    by_folded = {choice.casefold(): choice for choice in sorted(choices)}
    nearest = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return by_folded[nearest[0]] if nearest else None


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence offering the nearest valid spelling, or else all of them."""
    choices = sorted(set(choices))
    if nearest := nearest_spelling(word, choices):
        return f'Did you mean "{nearest}"?'
    return f"Choose from: {', '.join(choices)}." if choices else "None is defined."


@contextmanager
def started_from_form() -> Iterator[None]:
    token = _is_from_form.set(True)
    try:
        yield
    finally:
        _is_from_form.reset(token)


def is_from_form() -> bool:
    return _is_from_form.get()


def option(flag: str, field: str | None = None) -> str:
    """As a message is to name it, for whoever started the work. `field` is given where it differs from the flag."""
    return f"`{field or flag}`" if is_from_form() else f"--{flag}"


class LaunchError(GpulakeError):
    """The run could not begin. It lands as failed, with this as its reason."""


class LostContactError(GpulakeError):
    """The job may well be running, so its run stays in the spool."""
