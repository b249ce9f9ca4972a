"""`{{ parameter }}` and `${VARIABLE}` in configuration, and keeping the secrets that they bring out of sight."""

import json
import os
import re
from collections.abc import Mapping

from gpulake.schemas.errors import UsageError, suggest

PLACEHOLDER = re.compile(r"\{\{\s*([A-Za-z_]\w*)\s*\}\}")
_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
_SECRET_NAME = re.compile(r"(^|_)(TOKEN|SECRET|PASSWORD|PASSWD|API_?KEY|ACCESS_KEY|PRIVATE_KEY)(_|$)", re.I)
_SHORTEST_SECRET = 8  # Hiding every "1" or "true" would ruin a log.

Parameters = Mapping[str, bool | int | float | str]


def text_of(name: str, parameters: Parameters) -> str:
    if name not in parameters:
        raise UsageError(f"{{{{ {name} }}}} is not a parameter. {suggest(name, parameters)}")
    value = parameters[name]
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


def public_url(url: str) -> str:
    """The address without the parts that can hold a password or a token."""
    return re.sub(r"(?<=://)[^/]*@", "", url).partition("?")[0]


def secret_values(environment: Mapping[str, str]) -> list[str]:
    """The values of variables named like credentials, longest first."""
    found = {value for name, value in environment.items() if _SECRET_NAME.search(name)}
    return sorted((value for value in found if len(value) >= _SHORTEST_SECRET), key=len, reverse=True)
