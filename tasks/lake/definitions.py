"""A benchmark's definition as it lands with each run: its keys, with its templates unfilled."""

import re
from typing import Any

import yaml

from gpulake.base.secrets.discovery import secrets_in_arguments, secrets_in_variables
from gpulake.base.secrets.redaction import REDACTED, Secrets
from gpulake.schemas.config.benchmark import Benchmark
from gpulake.schemas.records.commits import RunRow
from gpulake.tasks.lake.store import Store

DEFINITION = "definition.yaml"
_WORK = ("command", "build", "env", "server", "kubernetes", "slurm", "target", "gpus", "warmup", "results")

Definition = dict[str, Any]


def definition_of(benchmark: Benchmark, secrets: Secrets) -> Definition:
    return redact_definition(benchmark.model_dump(mode="json", exclude_defaults=True, exclude={"folder"}), secrets)


def definition_text(definition: Definition) -> str:
    return yaml.safe_dump(definition, sort_keys=False, allow_unicode=True)


def read_definition(store: Store, run: RunRow) -> Definition | None:
    """None for a run that gpulake did not launch."""
    data = store.read(f"logs/{run.unit}/{DEFINITION}")
    try:
        definition = yaml.safe_load(data or "")
    except yaml.YAMLError:
        return None
    return definition if isinstance(definition, dict) else None


def work_of(definition: Definition) -> Definition:
    """The keys that can change a run's figures, other than its parameters."""
    return {key: definition[key] for key in _WORK if key in definition}


def is_same_work(definition: Definition, other: Definition) -> bool:
    return all(definition.get(key) == other.get(key) for key in ("command", "env", "server", "kubernetes", "target"))


def redact_definition(definition: Definition, secrets: Secrets) -> Definition:
    """Each text by itself, since YAML would fold and quote a secret beyond recognition."""
    keys = dict(definition)
    for section in keys.keys() & {"params", "tags"}:
        keys[section] = secrets.redact_settings(keys[section])
    if "matrix" in keys:
        keys["matrix"] = {
            name: [next(iter(secrets.redact_settings({name: value}).values())) for value in values]
            for name, values in keys["matrix"].items()
        }
    if "env" in keys:
        keys["env"] = {name: _without(text, secrets_in_variables({name: text})) for name, text in keys["env"].items()}
    return dict(_redacted(keys, secrets))


def _redacted(node: Any, secrets: Secrets) -> Any:
    if isinstance(node, dict):
        return {key: _redacted(inner, secrets) for key, inner in node.items()}
    if isinstance(node, list) and all(isinstance(word, str) for word in node):
        return [secrets.redact(_without(word, secrets_in_arguments(node))) for word in node]
    if isinstance(node, list):
        return [_redacted(inner, secrets) for inner in node]
    return secrets.redact(node) if isinstance(node, str) else node


def _without(text: str, own_secrets: set[str]) -> str:
    """What stands in a secret's own place is hidden however short it is, unless it is a template or a variable."""
    for secret in sorted(own_secrets, key=len, reverse=True):
        if not re.search(r"\{\{|\}\}|^\$|^\[redacted|^$", secret):
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", REDACTED, text)
    return text
