"""What every flow has: its configuration, masked secrets, and one notification of its trouble."""

import functools
import os
from collections.abc import Callable
from contextlib import nullcontext
from typing import ParamSpec, TypeVar

from gpulake.base.options import started_from_form
from gpulake.base.secrets.discovery import secrets_in_settings, secrets_in_variables
from gpulake.base.secrets.masking import mask
from gpulake.base.secrets.redaction import Secrets
from gpulake.flows.runtime.configuration import ambient_config, given_config, using
from gpulake.schemas.config.secrets import known_secrets, secrets_of_benchmark
from gpulake.schemas.config.settings import Config
from gpulake.tasks.engine import working_on
from gpulake.tasks.engine.flow import Arguments, Flow, Outcome
from gpulake.tasks.notify.alerts import alert_of_failure, alerting

P = ParamSpec("P")
R = TypeVar("R")

_SETTINGS = ("parameters", "tags")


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
