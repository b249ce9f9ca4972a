"""The last guard on all that this process says: on a terminal, in a log, or to Prefect."""

import logging
from collections.abc import Iterable

from gpulake.base.logging import log
from gpulake.base.secrets.redaction import Secrets

_secrets = Secrets(finders=())


def mask(values: Iterable[str]) -> None:
    """From now on."""
    global _secrets
    _secrets = _secrets.including(values).unmistakable


def unmask_all() -> None:
    global _secrets
    _secrets = Secrets(finders=())


def masked(text: str) -> str:
    return _secrets.redact(text) if _secrets.values else text


def _mask_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = masked(record.getMessage()), None
    return True


log.addFilter(_mask_record)
