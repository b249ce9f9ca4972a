"""Types of flow parameters whose fields, in a deployment's form, offer what is configured."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field, GetJsonSchemaHandler

from gpulake.base.errors import UsageError
from gpulake.flows.runtime.configuration import given_config
from gpulake.schemas.config.file import ConfigSource
from gpulake.schemas.config.settings import Config
from gpulake.schemas.fields import Value
from gpulake.schemas.templates import as_text

Schema = dict[str, Any]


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
    uses: dict[str, list[str]] = defaultdict(list)
    for name, benchmark in config.benchmarks.items():
        choices = {key: [value] for key, value in benchmark.params.items()} | benchmark.matrix
        for key, values in choices.items():
            uses[key].append(f"{name} has {', '.join(map(as_text, values))}.")
        for key, values_in in benchmark.search.items():
            uses[key].append(f"{name} searches from {values_in.lowest:g} to {values_in.highest:g}, unless it is set.")
    kinds = [{"type": kind} for kind in ("string", "number", "boolean", "array")]
    properties = {key: {"title": key, "description": " ".join(said), "anyOf": kinds} for key, said in uses.items()}
    return {"properties": properties}


BenchmarkName = Annotated[str, _Offering(lambda config: {"enum": list(config.benchmarks)})]

ProfileName = Annotated[str, _Offering(lambda config: {"enum": list(config.all_profiles)})]

_Values = Annotated[list[Value], Field(min_length=1)]

Overrides = Annotated[Mapping[str, _Values | Value], _Offering(_parameters)]
