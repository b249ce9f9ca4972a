"""The ways in which a request fails. The type says what can help."""

import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import requests

from gpulake.base.errors import GpulakeError
from gpulake.base.text import public_url

OPTIONAL_PARAMETERS = ("partial_response", "deny_partial_response", "nocache", "timeout")
"""Those that an answer can do without."""

# How Prometheus, Thanos, Mimir and VictoriaMetrics say that a query asks for too much at once.
_TOO_LARGE = re.compile(
    r"too many (samples|points|series|chunks|timeseries)|maximum resolution|exceed|-search\.max|cannot select more"
    r"|not enough memory|limit \d+ violated|timed out|timeout",
    re.IGNORECASE,
)
# How a gateway or a querier says that it could not reach what is behind it, or is too busy. These words overrule the
# ones above, and the status: a smaller request would fare no better.
_OUT_OF_REACH = re.compile(
    r"connect(ion)? (timeout|timed out|refused|reset|error)|i/o timeout|handshake timeout|dial tcp|rate limit",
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


class UnknownParameterError(BadQueryError):
    """The server refuses a parameter that is meant for another kind of server, as Google's does."""


class NamePatternError(BadQueryError):
    """The server takes only exact metric names, as Google's does."""


class ServerError(PrometheusError):
    """No query can succeed: the server refuses us, or is none."""


class UnreachableError(ServerError, RetryableError):
    """There is no connection to be had."""


def raise_for_status(response: requests.Response, **_: object) -> None:
    """A response hook, so that the client library's own calls fail in the same ways."""
    status = response.status_code
    if status < 400:
        return
    words = _servers_words(response)
    # VictoriaMetrics repeats the whole query before it comes to the cause.
    said = f"HTTP {status}: {words if len(words) < 500 else f'{words[:100]} … {words[-350:]}'}"
    server = public_url(response.url).partition("/api/v1/")[0]
    if status in (401, 403):
        raise ServerError(f"Prometheus at {server} refused us with {said}. Check the credentials under `prometheus`.")
    if status in (404, 405):
        raise ServerError(f"There is no query API at {server} ({said}). Check the address and its path prefix.")
    if status == 400 and re.search(rf"\b({'|'.join(OPTIONAL_PARAMETERS)})\b['\"]", words):
        raise UnknownParameterError(said)
    if status in (400, 422) and _NOT_PROMQL.search(words):
        raise BadQueryError(said)
    if status == 400 and "__name__" in words and not _TOO_LARGE.search(words):
        raise NamePatternError(said)
    is_out_of_reach = status == 429 or bool(_OUT_OF_REACH.search(words))
    if not is_out_of_reach and (status in (413, 504) or _TOO_LARGE.search(words)):
        raise TooLargeError(said)
    if is_out_of_reach or status == 408 or (status >= 500 and status != 501):
        error = PassingError(said)
        error.retry_after = _seconds_from_now(response.headers.get("Retry-After", ""))
        raise error
    raise BadQueryError(said) if status == 400 else QueryError(said)


def _servers_words(response: requests.Response) -> str:
    try:
        error = response.json()["error"]
        words = str(error["message"] if isinstance(error, dict) else error)  # Google's APIs nest it.
    except (ValueError, KeyError, TypeError):
        words = re.sub(r"<[^>]*>", " ", response.text[:4000])
    if credentials := str(response.request.headers.get("Authorization", "")).partition(" ")[2]:
        words = re.sub(rf"(?<!\w){re.escape(credentials)}(?!\w)", "[redacted]", words)  # A gateway may repeat them.
    return " ".join(words.split()).rstrip(".") or response.reason


def _seconds_from_now(header: str) -> float | None:
    if re.fullmatch(r"\d+(\.\d+)?", header):
        return float(header)
    try:
        return (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds()
    except (ValueError, TypeError):
        return None
