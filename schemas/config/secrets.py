"""The secrets that a configuration and this process's environment hold."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from urllib.parse import urlsplit

import yaml

from gpulake.base.errors import UsageError
from gpulake.base.secrets.discovery import (
    secrets_in_address,
    secrets_in_arguments,
    secrets_in_settings,
    secrets_in_variables,
)
from gpulake.base.secrets.redaction import Secrets
from gpulake.base.text import decode_text
from gpulake.schemas.config.benchmark import Benchmark
from gpulake.schemas.config.settings import Config, Prometheus
from gpulake.schemas.templates import PLACEHOLDER, Parameters, as_text

_SHORTEST_WEBHOOK_KEY = 16


def known_secrets(config: Config) -> Secrets:
    values = secrets_in_variables(os.environ)
    values |= {os.environ.get(name, "") for name in config.prefect.secrets}
    if config.notify.webhook:
        values |= _of_webhook(config.notify.webhook.get_secret_value())
    if config.prometheus:
        values |= _of_prometheus(config.prometheus)
    for benchmark in config.benchmarks.values():
        values |= secrets_of_benchmark(benchmark, {}, _manifest_texts(config, benchmark))
    return Secrets(values)


def secrets_of_run(config: Config, name: str, params: Parameters, tags: Mapping[str, str]) -> Secrets:
    """With those in its parameters and tags, and those that its parameters bring into its commands."""
    values = secrets_in_settings(params) | secrets_in_settings(tags)
    if benchmark := config.benchmarks.get(name):
        values |= secrets_of_benchmark(benchmark, params, _manifest_texts(config, benchmark))
    return known_secrets(config).including(values)


def secrets_of_benchmark(benchmark: Benchmark, params: Parameters, manifest: list[str]) -> set[str]:
    """`params` stand in for its own. `manifest` has the texts of its Job's, in order."""
    settings = {**benchmark.params, **params}
    values = secrets_in_settings(settings) | secrets_in_settings(benchmark.tags)
    choices = {name: own for name, own in benchmark.matrix.items() if name not in params}
    for name, own in choices.items():
        values = values.union(*(secrets_in_settings({name: choice}) for choice in own))
    for secret in _in_templates(benchmark, settings, manifest):
        names = PLACEHOLDER.findall(secret)
        if len(names) == 1 and names[0] in choices:
            values |= {_filled(secret, {names[0]: choice}) for choice in choices[names[0]]}
        elif not names:
            values.add(secret)
    return values


def _in_templates(benchmark: Benchmark, settings: Parameters, manifest: list[str]) -> Iterator[str]:
    commands = [benchmark.command, benchmark.build, manifest]
    addresses = list(benchmark.scrape.values())
    if benchmark.server:
        commands.append(benchmark.server.command)
        addresses.append(benchmark.server.ready or "")
    if benchmark.slurm:  # `--export=ALL,HF_TOKEN=…` holds assignments between its commas.
        commands.append(
            [word for text in benchmark.slurm.options for word in text.removeprefix("--export=").split(",")]
        )
    # A manifest has each variable as `name`, NAME, `value`, VALUE.
    fours = zip(manifest, manifest[1:], manifest[2:], manifest[3:], strict=False)
    variables = {name: text for first, name, third, text in fours if (first, third) == ("name", "value")}

    yield from secrets_in_variables(
        {name: _filled(text, settings) for name, text in (variables | benchmark.env).items()}
    )
    for command in filter(None, commands):
        yield from secrets_in_arguments([_filled(word, settings) for word in command])
    for address in addresses:
        yield from secrets_in_address(_filled(os.path.expandvars(address), settings))


def _filled(template: str, values: Parameters) -> str:
    """A placeholder that has no value stays, as one word."""
    return PLACEHOLDER.sub(lambda match: as_text(values.get(match[1], f"{{{{{match[1]}}}}}")), template)


def _manifest_texts(config: Config, benchmark: Benchmark) -> list[str]:
    if benchmark.kubernetes and benchmark.kubernetes.manifest:
        with suppress(UsageError, yaml.YAMLError):  # Launching says so.
            text = config.read_file(benchmark.kubernetes.manifest)
            return [event.value for event in yaml.parse(text, yaml.SafeLoader) if isinstance(event, yaml.ScalarEvent)]
    return []


def _of_webhook(url: str) -> set[str]:
    keys = {part for part in urlsplit(url).path.split("/") if len(part) >= _SHORTEST_WEBHOOK_KEY}
    return {url, *keys, *secrets_in_address(url)}


def _of_prometheus(server: Prometheus) -> set[str]:
    hidden = [server.token, server.password, *server.headers.values()]
    values = {secret.get_secret_value() for secret in hidden if secret}
    values |= {text.split()[-1] for text in values if text.split()}  # The credentials after "Bearer" may stand alone.
    if server.token_file:
        with suppress(OSError):  # Connecting says so.
            values.add(decode_text(server.token_file.read_bytes()))
    return values | secrets_in_address(server.url)
