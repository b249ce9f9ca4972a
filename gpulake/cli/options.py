"""Options that several commands share."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from gpulake.base.errors import UsageError
from gpulake.base.secrets.masking import mask
from gpulake.base.times import (
    DAY,
    MINUTE,
    Window,
    format_minute,
    from_datetime,
    parse_duration,
    parse_time,
    time_to_judge,
    to_datetime,
)

if TYPE_CHECKING:
    from gpulake.schemas.config.file import ConfigSource
    from gpulake.schemas.config.settings import Config

F = TypeVar("F", bound=Callable[..., Any])


def _together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def pairs(_context: click.Context, _parameter: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    for text in texts:
        if text.find("=") < 1:
            raise click.BadParameter(f'"{text}" is not KEY=VALUE.')
        try:
            text.encode()
        except UnicodeEncodeError:
            raise click.BadParameter(f"{text!a} is not UTF-8 text.") from None
    return dict(text.split("=", 1) for text in texts)


def duration(text: str) -> int:
    return parse_duration(text)


def time(text: str) -> datetime:
    return to_datetime(parse_time(text))


def period(since: datetime | None, as_of: datetime | None, usual_length: int = 7 * DAY) -> Window:
    """It never reaches into the future."""
    end = time_to_judge(as_of)
    start = from_datetime(since) if since else end - usual_length
    if start > end - 5 * MINUTE:
        raise UsageError(f"--since must be at least five minutes before {format_minute(end)} UTC.")
    return Window(start, end)


location = _together(
    click.option(
        "--config",
        "file",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="Default: gpulake.yaml, if present.",
    ),
    click.option("--lake", metavar="URL", help="A folder, or s3://BUCKET/PREFIX. Default: ./lake."),
)
prometheus = click.option("--prometheus", metavar="URL", help="The Prometheus to ask.")
prefect = click.option("--prefect", is_flag=True, help="Run as a Prefect flow, even with no Prefect API configured.")
land = click.option("--land", is_flag=True, help="Also store the result in the lake.")
profiles = click.option(
    "--profile", "profiles", multiple=True, metavar="NAME", help="A profile to ask for. Repeatable."
)
labelling = _together(
    click.option(
        "--set",
        "parameters",
        multiple=True,
        metavar="K=V",
        callback=pairs,
        help="Set a parameter. Repeatable.",
    ),
    click.option("--tag", "tags", multiple=True, metavar="K=V", callback=pairs, help="Tag each run. Repeatable."),
)


def form(*more: str) -> Callable[[F], F]:
    choices = click.Choice(["table", "json", "csv", *more])
    return click.option("--format", "form", type=choices, default="table", help="How to print rows.")


def source(file: Path | None, lake: str | None, prometheus: str | None = None) -> "ConfigSource":
    from gpulake.schemas.config.file import ConfigSource
    from gpulake.tasks.report.terminal.progress import show_log

    show_log()
    return ConfigSource.read(file, lake, prometheus)


def configure(
    file: Path | None, lake: str | None, prometheus: str | None = None, *, lake_only: bool = False
) -> "Config":
    from gpulake.flows.runtime.configuration import load_with_secrets

    return _masking(load_with_secrets(source(file, lake, prometheus), lake_only=lake_only))


def configure_reader(file: Path | None, lake: str | None) -> "Config":
    """Without Secret blocks, so that a command that only reads never imports Prefect."""
    return _masking(source(file, lake).load(lake_only=True))


def _masking(config: "Config") -> "Config":
    from gpulake.schemas.config.secrets import known_secrets

    mask(known_secrets(config).values)
    return config
