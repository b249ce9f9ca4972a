"""Where a flow's configuration comes from: a file, or the copy that was deployed, with Secret blocks filled in."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from gpulake.base.errors import UsageError, is_from_form
from gpulake.schemas.config.file import ConfigSource
from gpulake.schemas.config.settings import Config
from gpulake.tasks.engine.api import prefect_is_configured, read_secret

CONFIG_BLOCK = "GPULAKE_CONFIG_BLOCK"
"""The variable in which a deployment names the Secret block that holds its configuration."""
REPORTS_URL = "GPULAKE_REPORTS_URL"
"""The variable that says where a browser finds the lake's `reports` folder."""
OWN_POOL = "GPULAKE_OWN_POOL"
"""The variable in which a `benchmark` deployment says whose benchmarks it has: a pool's, or with `-` those of none."""

_current: ContextVar[Config] = ContextVar("config")


def load_with_secrets(source: ConfigSource, *, lake_only: bool = False) -> Config:
    """A variable that is set already wins over its block, so the same file works without Prefect."""
    for variable, block in source.section("prefect").prefect.secrets.items():
        if variable in os.environ:
            continue
        if not prefect_is_configured():
            raise UsageError(
                f'{variable} is to come from the Secret block "{block}", and no Prefect API is configured. '
                f"Set PREFECT_API_URL, or export {variable}."
            )
        value = read_secret(block)
        os.environ[variable] = value if isinstance(value, str) else json.dumps(value)
    return source.load(lake_only=lake_only)


def ambient_config() -> Config:
    """For a flow that no command started."""
    block = os.environ.get(CONFIG_BLOCK)
    return load_with_secrets(ConfigSource.model_validate(read_secret(block)) if block else ConfigSource.read(None))


def deployed_benchmarks(config: Config) -> list[str]:
    """Those that run where none is chosen."""
    own_pool = os.environ.get(OWN_POOL) if is_from_form() else None
    return [name for name, benchmark in config.benchmarks.items() if own_pool in (None, benchmark.pool or "-")]


@contextmanager
def using(config: Config) -> Iterator[None]:
    """Hand flows their configuration. It holds commands and secrets, so it is never a flow's parameter."""
    token = _current.set(config)
    try:
        yield
    finally:
        _current.reset(token)


def given_config() -> Config | None:
    return _current.get(None)


def current_config() -> Config:
    """Inside a flow there always is one."""
    return _current.get()
