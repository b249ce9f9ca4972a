"""What every flow has: its configuration, alerts, and a form that offers what is configured."""

import functools
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, ParamSpec

from pydantic import GetJsonSchemaHandler

from gpulake.base.errors import UsageError
from gpulake.flows.runtime.configuration import ambient_config, current_config, given_config, using
from gpulake.schemas.config.file import ConfigSource
from gpulake.schemas.config.settings import Config
from gpulake.schemas.fields import Value
from gpulake.schemas.templates import text_of
from gpulake.tasks.engine.flow import Flow
from gpulake.tasks.notify.alerts import alerting

P = ParamSpec("P")
Schema = dict[str, Any]


def flow(name: str) -> Callable[[Callable[P, None]], Flow[P]]:
    def define(function: Callable[P, None]) -> Flow[P]:
        @functools.wraps(function)
        def run(*args: P.args, **kwargs: P.kwargs) -> None:
            is_attended = given_config() is not None and name != "nightly"
            with using(given_config() or ambient_config()), alerting(current_config(), name, is_attended):
                function(*args, **kwargs)

        return Flow(name, run)

    return define


@dataclass(frozen=True)
class _Offering:
    """Adds to a parameter's schema when a deployment's form is made. The flow checks values for itself."""

    describe: Callable[[Config], Schema]

    def __get_pydantic_json_schema__(self, core: Any, handler: GetJsonSchemaHandler) -> Schema:
        schema = handler(core)
        with suppress(UsageError):  # `prefect deploy` makes the form before any step has given a configuration.
            config = given_config() or ConfigSource.read(None).section("benchmarks", "profiles")
            schema |= {key: value for key, value in self.describe(config).items() if value}
        return schema


def _parameters(config: Config) -> Schema:
    uses: dict[str, list[str]] = {}
    for name, one in config.benchmarks.items():
        for key, values in ({key: [value] for key, value in one.params.items()} | one.matrix).items():
            uses.setdefault(key, []).append(f"{name} has {', '.join(text_of(key, {key: value}) for value in values)}.")
    kinds = [{"type": kind} for kind in ("string", "number", "boolean")]
    return {
        "properties": {key: {"title": key, "description": " ".join(said), "anyOf": kinds} for key, said in uses.items()}
    }


BenchmarkName = Annotated[str, _Offering(lambda config: {"enum": list(config.benchmarks)})]
ProfileName = Annotated[str, _Offering(lambda config: {"enum": list(config.all_profiles)})]
Overrides = Annotated[Mapping[str, Value], _Offering(_parameters)]
