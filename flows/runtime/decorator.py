"""What every flow has: its configuration, masked secrets, one notification of its trouble, and a form."""

import functools
import os
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Annotated, Any, ParamSpec, TypeVar

from pydantic import Field, GetJsonSchemaHandler

from gpulake.base.errors import UsageError, started_from_form
from gpulake.base.secrets.discovery import secrets_in_settings, secrets_in_variables
from gpulake.base.secrets.masking import mask
from gpulake.base.secrets.redaction import Secrets
from gpulake.flows.runtime.configuration import ambient_config, given_config, using
from gpulake.schemas.config.file import ConfigSource
from gpulake.schemas.config.secrets import known_secrets, secrets_of_benchmark
from gpulake.schemas.config.settings import Config
from gpulake.schemas.fields import Value
from gpulake.schemas.templates import as_text
from gpulake.tasks.engine import working_on
from gpulake.tasks.engine.flow import Arguments, Flow, Outcome
from gpulake.tasks.notify import alert_of_failure, alerting

P = ParamSpec("P")
R = TypeVar("R")

_SETTINGS = ("parameters", "tags")

Schema = dict[str, Any]


def flow(name: str) -> Callable[[Callable[P, Outcome[R]]], Flow[P, R]]:
    def define(function: Callable[P, Outcome[R]]) -> Flow[P, R]:
        @functools.wraps(function)
        def run(*args: P.args, **kwargs: P.kwargs) -> Outcome[R]:
            is_attended = given_config() is not None and name != "nightly"
            with nullcontext() if given_config() else started_from_form():
                config = given_config() or ambient_config()
                mask(_secrets_with(config, kwargs).values)
                with using(config), alerting(config, name, is_attended), working_on(config.cluster):
                    outcome = function(*args, **kwargs)
                    alert_of_failure(config, name, outcome.error)
                    return outcome

        return Flow(name, run, _without_secrets)

    return define


def _without_secrets(arguments: Arguments) -> Arguments:
    config = given_config()
    secrets = _secrets_with(config, arguments) if config else Secrets(secrets_in_variables(os.environ))
    shown = {name: secrets.redact_name(value) for name, value in arguments.items() if isinstance(value, str)}
    shown_settings = {name: secrets.redact_settings(arguments[name]) for name in _SETTINGS if arguments.get(name)}
    return {**arguments, **shown, **shown_settings}


def _secrets_with(config: Config, arguments: Arguments) -> Secrets:
    parameters, tags = (arguments.get(name) or {} for name in _SETTINGS)
    values = secrets_in_settings(tags)
    for name, given in parameters.items():
        for value in given if isinstance(given, list | tuple) else [given]:
            values |= secrets_in_settings({name: value})
            values = values.union(*(secrets_of_benchmark(own, {name: value}, []) for own in config.benchmarks.values()))
    return known_secrets(config).including(values)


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
