"""Word of trouble: a Prefect event at once, and one notification when the outermost flow ends."""

import html
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, replace
from typing import Literal

import requests
from requests.adapters import HTTPAdapter, Retry

from gpulake.base.errors import CancelledError, GpulakeError, RegressionError, UsageError
from gpulake.base.http import describe_failure, session_for
from gpulake.base.logging import log
from gpulake.base.secrets.masking import masked
from gpulake.base.text import counted, printable
from gpulake.schemas.config.secrets import known_secrets
from gpulake.schemas.config.settings import Config
from gpulake.tasks.engine import flow_run_id
from gpulake.tasks.engine.api import notify_through_block, prefect_is_configured, ui_address
from gpulake.tasks.engine.artifacts import emit_event

Event = Literal[
    "gpulake.run.failed",
    "gpulake.run.degraded",
    "gpulake.flow.failed",
    "gpulake.regression",
    "gpulake.gpu.sick",
    "gpulake.job.stalled",
    "gpulake.change.hurt",
]

_MOST_LINES = 20

_TIMEOUT_SECONDS = 15


@dataclass(frozen=True)
class Alert:
    event: Event
    resource: str
    text: str


_pending: ContextVar[list[Alert] | None] = ContextVar("alerts", default=None)


def alert(event: Event, resource: str, text: str) -> None:
    text = masked(text)
    emit_event(event, resource, {"text": text})
    pending = _pending.get()
    if pending is not None:
        pending.append(Alert(event, resource, text))


@contextmanager
def alerting(config: Config, flow: str, is_attended: bool) -> Iterator[None]:
    """Gather the alerts of a flow and its subflows, its own failure included, unless that is a typo at a terminal."""
    gathered: list[Alert] = []
    outermost = _pending.set(gathered) if _pending.get() is None else None
    try:
        yield
    except Exception as error:
        if not (isinstance(error, UsageError) and is_attended and outermost):
            alert_of_failure(config, flow, error)
        raise
    finally:
        if outermost:
            _pending.reset(outermost)
        if gathered:
            _notify(config, flow, gathered)


def alert_of_failure(config: Config, flow: str, error: Exception | None) -> None:
    """A regression has an alert of its own."""
    if error and not isinstance(error, CancelledError | RegressionError):
        text = str(error) if isinstance(error, GpulakeError) else f"The flow {flow} broke down: {error!r}"
        alert("gpulake.flow.failed", f"gpulake.flow.{flow}", known_secrets(config).redact(text))


def _notify(config: Config, flow: str, alerts: list[Alert]) -> None:
    secrets = known_secrets(config)
    alerts = [replace(raised, text=secrets.redact(printable(raised.text))) for raised in alerts]
    # A flow's error repeats what its runs and subflows have said.
    lines = list(dict.fromkeys(line for raised in alerts for line in raised.text.splitlines()))
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"And {counted(len(lines) - _MOST_LINES, 'more line')}."]
    identity = flow_run_id()
    ui = ui_address() if identity else None
    if ui:
        lines.append(f"{ui}/runs/flow-run/{identity}")
    subject, body = f"gpulake {flow} on {config.cluster} needs attention", "\n".join(lines)
    if config.notify.webhook:
        # Slack reads <…> as a link or a mention.
        message = {"text": html.escape(f"{subject}\n{body}", quote=False), "flow": flow, "flow_run_id": identity}
        post_to_webhook(
            config.notify.webhook.get_secret_value(), message | {"alerts": [asdict(raised) for raised in alerts]}
        )
    if config.notify.block and prefect_is_configured():
        try:
            notify_through_block(config.notify.block, subject, body)
        except GpulakeError as error:
            log.warning(secrets.redact(str(error)))


def post_to_webhook(url: str, message: object) -> None:
    retry = Retry(
        3, backoff_factor=0.5, status_forcelist=(429, 502, 503, 504), allowed_methods=None, raise_on_status=False
    )
    with session_for(url) as session:
        session.mount(url, HTTPAdapter(max_retries=retry))
        try:
            answer = session.post(url, json=message, timeout=_TIMEOUT_SECONDS)
            if not answer.ok:
                raise requests.HTTPError(f"HTTP {answer.status_code}")
        except requests.RequestException as error:
            log.warning(f"The webhook did not take the notification: {describe_failure(error)}. Check notify.webhook.")
