"""An option has two names: a flag on the command line, and a field in a deployment's form."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_from_form: ContextVar[bool] = ContextVar("is_from_form", default=False)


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
