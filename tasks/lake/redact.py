"""Keeping known secrets out of the logs and files that land."""

import mmap
import os
import re
from collections.abc import Sequence
from pathlib import Path

from gpulake.base.secrets import secret_values
from gpulake.schemas.config.settings import Config


def known_secrets(config: Config) -> list[str]:
    """Variables that are named like credentials or come from Secret blocks, and the configuration's own."""
    sources = [dict(os.environ), *(benchmark.env for benchmark in config.benchmarks.values())]
    sources += [{"TOKEN": os.environ.get(name, "")} for name in config.prefect.secrets]
    values = [config.notify.webhook]
    if server := config.prometheus:
        values += [server.token, server.password, server.headers.get("Authorization")]
    sources += [{"TOKEN": value.get_secret_value()} for value in values if value]
    return sorted({value for source in sources for value in secret_values(source)}, key=len, reverse=True)


def redact(path: Path, secrets: Sequence[str]) -> None:
    if not secrets or not path.stat().st_size:
        return
    pattern = re.compile(b"|".join(re.escape(os.fsencode(secret)) for secret in secrets))
    cleaned = path.parent.parent / "redacted"
    with path.open("rb") as source, mmap.mmap(source.fileno(), 0, access=mmap.ACCESS_READ) as data:
        spans = [match.span() for match in pattern.finditer(data)]
        if not spans:
            return
        with cleaned.open("wb") as target, memoryview(data) as view:
            at = 0
            for start, end in spans:
                target.write(view[at:start])
                target.write(b"[redacted]")
                at = end
            target.write(view[at:])
    cleaned.replace(path)
