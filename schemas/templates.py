"""`{{ parameter }}` and `${VARIABLE}` in configuration."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence

from gpulake.base.errors import UsageError, suggest

PLACEHOLDER = re.compile(r"\{\{\s*([A-Za-z_]\w*)\s*\}\}")
_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")

Parameters = Mapping[str, bool | int | float | str]


def text_of(name: str, parameters: Parameters) -> str:
    if name not in parameters:
        raise UsageError(f"{{{{ {name} }}}} is not a parameter. {suggest(name, parameters)}")
    return as_text(parameters[name])


def as_text(value: bool | int | float | str) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def fill(template: str, parameters: Parameters) -> str:
    """Values go in as they are, and are not searched for further placeholders."""
    return PLACEHOLDER.sub(lambda match: text_of(match[1], parameters), template)


def expand_variables(text: str) -> str:
    def look_up(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise UsageError(f"The environment variable {match[1]} is not set. Export it and try again.")
        return os.environ[match[1]]

    return _VARIABLE.sub(look_up, text)


def describe_parameters(params: Parameters, repeat_index: int = 0) -> str:
    words = [f"{name}={value}" for name, value in params.items()]
    return " ".join([*words, f"(repeat {repeat_index + 1})"] if repeat_index else words)


def varying_names(settings: Sequence[Parameters]) -> list[str]:
    names = dict.fromkeys(name for params in settings for name in params)
    return [name for name in names if len({repr(params.get(name)) for params in settings}) > 1]


def describe_some(params: Parameters, names: Iterable[str]) -> str:
    return describe_parameters({name: params[name] for name in names if name in params})
