"""The ways in which a request fails. The type says what can help."""

import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import requests

from gpulake.base.errors import GpulakeError
from gpulake.base.http import public_url

# How Prometheus, Thanos, Mimir and VictoriaMetrics say that a query asks for too much at once.
_TOO_LARGE = re.compile(
    r"too many (samples|points|series|chunks|timeseries)|maximum resolution|exceed|-search\.max|cannot select more"
    r"|not enough memory|limit \d+ violated|timed out|timeout",
    re.IGNORECASE,
)
_NOT_PROMQL = re.compile(r"\b(parse|parsing|unparsed|unknown func\w*)\b", re.IGNORECASE)


class PrometheusError(GpulakeError):
    pass


class RetryableError(PrometheusError):
    """The same request may succeed shortly."""

    retry_after: float | None = None


class QueryError(PrometheusError):
    """This query failed for this window. Other windows, or another day, may go better."""


class PassingError(QueryError, RetryableError):
    """The server is busy, or its answer broke off."""


class TooLargeError(QueryError):
    """A smaller request may succeed."""


class PartialAnswerError(QueryError):
    """The server says that some of its data was out of reach."""


class BadQueryError(PrometheusError):
    """The query is wrong for every window."""

    exit_code = 2


class ServerError(PrometheusError):
    """No query can succeed: the server refuses us, or is none."""


class UnreachableError(ServerError, RetryableError):
    """There is no connection to be had."""


def raise_for_status(response: requests.Response, **_: object) -> None:
    """A response hook, so that the client library's own calls fail in the same ways."""
    status = response.status_code
    if status < 400:
        return
    try:
        words = str(response.json()["error"])
    except (ValueError, KeyError, TypeError):
        words = re.sub(r"<[^>]*>", " ", response.text[:4000])
    if credentials := str(response.request.headers.get("Authorization", "")).partition(" ")[2]:
        words = re.sub(rf"(?<!\w){re.escape(credentials)}(?!\w)", "[redacted]", words)  # A gateway may repeat them.
    words = " ".join(words.split()).rstrip(".") or response.reason
    # VictoriaMetrics repeats the whole query before it comes to the cause.
    said = f"HTTP {status}: {words if len(words) < 500 else f'{words[:100]} … {words[-350:]}'}"
    server = public_url(response.url).partition("/api/v1/")[0]
    if status in (401, 403):
        raise ServerError(f"Prometheus at {server} refused us with {said}. Check the credentials under `prometheus`.")
    if status in (404, 405):
        raise ServerError(f"There is no query API at {server} ({said}). Check the address and its path prefix.")
    if status in (400, 422) and _NOT_PROMQL.search(words):
        raise BadQueryError(said)
    if status in (413, 504) or (status != 429 and _TOO_LARGE.search(words)):
        raise TooLargeError(said)
    if status in (408, 429) or (status >= 500 and status != 501):
        error = PassingError(said)
        error.retry_after = _seconds_from_now(response.headers.get("Retry-After", ""))
        raise error
    raise BadQueryError(said) if status == 400 else QueryError(said)


def _seconds_from_now(header: str) -> float | None:
    if re.fullmatch(r"\d+(\.\d+)?", header):
        return float(header)
    try:
        return (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds()
    except (ValueError, TypeError):
        return None
