"""Telling secrets from other text, and hiding them."""

import re
from collections.abc import Mapping, Sequence

_SECRET_NAME = re.compile(r"(^|_)(TOKEN|SECRET|PASSWORD|PASSWD|API_?KEY|ACCESS_KEY|PRIVATE_KEY)(_|$)", re.I)

_SHORTEST_SECRET = 8  # Hiding every "1" or "true" would ruin a log.


def secret_values(environment: Mapping[str, str]) -> list[str]:
    """The values of variables named like credentials, longest first."""
    found = {value for name, value in environment.items() if _SECRET_NAME.search(name)}
    return sorted((value for value in found if len(value) >= _SHORTEST_SECRET), key=len, reverse=True)


def redact_text(text: str, secrets: Sequence[str]) -> str:
    return re.sub("|".join(map(re.escape, secrets)), "[redacted]", text) if secrets else text
