"""Taking secrets out of a run's record and out of samples, before they are sealed."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gpulake.base.secrets.redaction import Secrets
from gpulake.schemas.records.measurements import Health, Result
from gpulake.schemas.records.run import Run
from gpulake.schemas.telemetry.series import Block, Entity, Series

_LONGEST_RAW_VALUE = 200


def redact_run(run: Run, secrets: Secrets) -> Run:
    """A server's, a tool's or a container's own words can repeat one."""
    names = secrets.unmistakable
    selection = run.selection and replace(run.selection, labels=redact_names(run.selection.labels, names))
    return replace(
        run,
        params=secrets.redact_settings(run.params),
        tags=secrets.redact_settings(run.tags),
        reason=run.reason and secrets.redact(run.reason),
        notes=[secrets.redact(note) for note in run.notes],
        sources=[redact_health(health, secrets) for health in run.sources],
        results=[_redact_result(result, secrets) for result in run.results],
        selection=selection,
        git_branch=redact_names(run.git_branch, names),
        image=redact_names(run.image, names),
        types=redact_names(run.types, names),
    )


def redact_health(health: Health, secrets: Secrets) -> Health:
    return replace(health, detail=health.detail and secrets.redact(health.detail))


def redact_block(block: Block, secrets: Secrets) -> Block:
    if block.texts is not None:
        hidden = {text: _raw_value(text, secrets) for text in set(block.texts)}
        block = replace(block, texts=np.array([hidden[text] for text in block.texts], object))
    names = secrets.unmistakable
    if names.are_in("\n".join([f"{series.metric} {series.labels}" for series in block.series]).encode()):
        block = replace(block, series=[_redact_series(series, names) for series in block.series])
    return block


def redact_names(node: Any, secrets: Secrets) -> Any:
    """Each text and each key in data such as JSON holds."""
    if isinstance(node, Mapping):
        return {redact_names(key, secrets): redact_names(inner, secrets) for key, inner in node.items()}
    if isinstance(node, list):
        return [redact_names(inner, secrets) for inner in node]
    return secrets.redact_name(node) if isinstance(node, str) else node


def _redact_series(series: Series, secrets: Secrets) -> Series:
    if not secrets.are_in(f"{series.metric} {series.labels}".encode()):
        return series
    metric, labels, entity = redact_names([series.metric, series.label_map(), list(series.entity)], secrets)
    return Series.of(metric, labels, Entity(*entity))


def _redact_result(result: Result, secrets: Secrets) -> Result:
    names = {"case_name": result.case_name, "metric": result.metric, "stat": result.stat, "unit": result.unit}
    redacted: dict[str, Any] = {field: text and secrets.unmistakable.redact_name(text) for field, text in names.items()}
    method = result.method and secrets.redact(result.method)
    return replace(result, **redacted, method=method, raw_value=_raw_value(result.raw_value, secrets))


def _raw_value(text: str | None, secrets: Secrets) -> str | None:
    """It is cut only now, since a secret that is cut is harder to tell."""
    return None if text is None else secrets.redact(text)[:_LONGEST_RAW_VALUE]
