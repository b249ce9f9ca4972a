"""The secrets that a configuration and this process's environment hold."""

import os
from collections.abc import Callable
from contextlib import suppress

import yaml

from gpulake.base.errors import UsageError
from gpulake.base.secrets import secrets_in_address, secrets_in_arguments, secrets_in_variables, worth_hiding
from gpulake.base.text import decode_text
from gpulake.schemas.config.benchmark import Benchmark
from gpulake.schemas.config.settings import Config, Prometheus
from gpulake.schemas.templates import PLACEHOLDER, Parameters, fill


def known_secrets(config: Config) -> list[str]:
    found = secrets_in_variables(os.environ)
    found |= {os.environ.get(name, "") for name in config.prefect.secrets}
    if config.notify.webhook:
        found.add(config.notify.webhook.get_secret_value())
    if config.prometheus:
        found |= _of_prometheus(config.prometheus)
    for benchmark in config.benchmarks.values():
        found |= _of_benchmark(config, benchmark, lambda text: text)
    return worth_hiding(found)


def secrets_of_run(config: Config, benchmark: Benchmark, values: Parameters) -> list[str]:
    """With those that its parameters bring into its commands."""
    own = _of_benchmark(config, benchmark, lambda text: fill(text, values))
    return worth_hiding([*known_secrets(config), *own])


def _of_prometheus(server: Prometheus) -> set[str]:
    hidden = [server.token, server.password, *server.headers.values()]
    found = {secret.get_secret_value() for secret in hidden if secret}
    found |= {text.split()[-1] for text in found if text.split()}  # The credentials after "Bearer" may stand alone.
    if server.token_file:
        with suppress(OSError):  # Connecting says so.
            found.add(decode_text(server.token_file.read_bytes()))
    return found | secrets_in_address(server.url)


def _of_benchmark(config: Config, benchmark: Benchmark, filled: Callable[[str], str]) -> set[str]:
    found = secrets_in_variables({name: filled(text) for name, text in benchmark.env.items()})
    found |= secrets_in_arguments([filled(word) for word in benchmark.command or ()])
    if benchmark.slurm:
        found |= secrets_in_arguments(_words_of_options([filled(option) for option in benchmark.slurm.options]))
    addresses = list(benchmark.scrape.values())
    if benchmark.server:
        found |= secrets_in_arguments([filled(word) for word in benchmark.server.command])
        addresses.append(benchmark.server.ready or "")
    for address in addresses:
        found |= secrets_in_address(os.path.expandvars(address))
    if benchmark.kubernetes and benchmark.kubernetes.manifest:
        with suppress(UsageError, yaml.YAMLError):  # Launching says so.
            found |= _of_manifest(config.read_file(benchmark.kubernetes.manifest))
    return {secret for secret in found if not PLACEHOLDER.search(secret)}


def _words_of_options(options: list[str]) -> list[str]:
    """`--export=ALL,HF_TOKEN=…` holds assignments between its commas."""
    return [word for option in options for word in option.removeprefix("--export=").split(",")]


def _of_manifest(text: str) -> set[str]:
    """Its texts in order hold each command's words in order, and each variable as `name`, NAME, `value`, VALUE."""
    texts = [event.value for event in yaml.parse(text, yaml.SafeLoader) if isinstance(event, yaml.ScalarEvent)]
    variables = {
        texts[at + 1]: texts[at + 3] for at in range(len(texts) - 3) if (texts[at], texts[at + 2]) == ("name", "value")
    }
    return secrets_in_variables(variables) | secrets_in_arguments(texts)
