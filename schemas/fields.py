"""The kinds of value that configuration and flow parameters are made of."""

import json
import math
import re
from datetime import UTC, datetime, tzinfo
from typing import Annotated, Any
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, WithJsonSchema

from gpulake.base.errors import UsageError, nearest_spelling
from gpulake.base.times import format_duration, parse_duration, parse_time, to_datetime


class Model(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, validate_default=True, ser_json_inf_nan="constants", defer_build=True
    )


def duration_field(default: str, description: str) -> Any:
    """A field whose default is written as a user would write it."""
    return Field(default, description=description)


def check_name(name: str) -> str:
    # A name becomes a partition, and readers take a partition called 007 for a number.
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9._-]{0,127}", name):
        raise ValueError(
            f'"{name}" cannot be a name. Start with a letter, and go on with up to 127 letters, digits, '
            "dots, dashes or underscores."
        )
    return name


def typed(value: Any) -> Any:
    """Text as a number or a boolean, where that loses nothing: `8` is one, `1.10` and `007` are not."""
    if not isinstance(value, str):
        return value
    try:
        parsed = json.loads(value)
    except (ValueError, RecursionError):
        return value
    is_plain = isinstance(parsed, int) or (isinstance(parsed, float) and math.isfinite(parsed))
    return parsed if is_plain and json.dumps(parsed) == value else value


def canonical(value: Any) -> Any:
    """8.0 as 8, so that one configuration is stored one way, whoever wrote it."""
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def _milliseconds(value: Any) -> int:
    if not isinstance(value, str | int | float):
        raise ValueError("Expected a duration such as 30s or 5m.")
    return parse_duration(str(value))


def _time(value: Any) -> Any:
    return to_datetime(parse_time(value)) if isinstance(value, str) else value


def _not_zero(length: int) -> int:
    if length <= 0:
        raise ValueError("The duration must be at least 1ms.")
    return length


def check_url(url: str) -> str:
    if not re.match(r"https?://[^/\s]", url):
        raise ValueError("Expected an address that starts with http:// or https://.")
    if "{{" not in url and "${" not in url:
        _ = urlsplit(url).port  # raises on a port that is no number
    return url


def check_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        nearest = nearest_spelling(name, available_timezones())
        step = f'Did you mean "{nearest}"?' if nearest else "Write it like Europe/Berlin."
        raise ValueError(f'There is no time zone "{name}". {step}') from None
    return name


def _scalar(value: Any) -> Any:
    if not isinstance(value, str | int | float):
        raise ValueError('Expected a number, true, false or text. Write "" for empty text.')
    return typed(value)


Name = Annotated[str, AfterValidator(check_name)]
Text = Annotated[str, Field(min_length=1)]
Url = Annotated[str, AfterValidator(check_url)]
Value = Annotated[bool | int | float | str, BeforeValidator(_scalar)]
Time = Annotated[datetime, BeforeValidator(_time), WithJsonSchema({"type": "string"})]
"""As the command line takes one, such as `6h`. In a form it is plain text, since a date picker would not."""
Duration = Annotated[int, BeforeValidator(_milliseconds), PlainSerializer(format_duration)]
"""Written as `30s`, or as seconds; held as milliseconds."""
PositiveDuration = Annotated[Duration, AfterValidator(_not_zero)]


def zone_of(name: str | None) -> tzinfo:
    try:
        return ZoneInfo(check_zone(name)) if name else UTC
    except ValueError as error:
        raise UsageError(str(error)) from None
