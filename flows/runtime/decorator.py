"""What every flow has: its configuration, and one notification of its trouble."""

import functools
from collections.abc import Callable
from contextlib import nullcontext
from typing import ParamSpec, TypeVar

from gpulake.base.options import started_from_form
from gpulake.flows.runtime.configuration import ambient_config, given_config, using
from gpulake.tasks.engine import working_on
from gpulake.tasks.engine.flow import Flow
from gpulake.tasks.notify.alerts import alerting

P = ParamSpec("P")
R = TypeVar("R")


def flow(name: str) -> Callable[[Callable[P, R]], Flow[P, R]]:
    def define(function: Callable[P, R]) -> Flow[P, R]:
        @functools.wraps(function)
        def run(*args: P.args, **kwargs: P.kwargs) -> R:
            is_attended = given_config() is not None and name != "nightly"
            with nullcontext() if given_config() else started_from_form():
                config = given_config() or ambient_config()
                with using(config), alerting(config, name, is_attended), working_on(config.cluster):
                    return function(*args, **kwargs)

        return Flow(name, run)

    return define
