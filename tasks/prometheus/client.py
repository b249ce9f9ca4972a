"""The connection: prometheus-api-client for discovery, and its session for bulk answers as bytes."""

import ssl
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeVar

import requests
import tenacity
from prometheus_api_client import PrometheusApiClientException, PrometheusConnect
from requests.adapters import HTTPAdapter

from gpulake.base.http import describe_failure, is_timeout, never_connected, root_cause
from gpulake.base.text import public_url
from gpulake.base.times import SECOND, Window
from gpulake.schemas.config.settings import Prometheus
from gpulake.tasks.prometheus.auth import open_session
from gpulake.tasks.prometheus.errors import (
    OPTIONAL_PARAMETERS,
    NamePatternError,
    PassingError,
    PrometheusError,
    RetryableError,
    ServerError,
    TooLargeError,
    UnknownParameterError,
    UnreachableError,
    raise_for_status,
)
from gpulake.tasks.prometheus.promql import Selector, seconds

T = TypeVar("T")

_FIRST_BACKOFF_SECONDS = 0.25
_LONGEST_BACKOFF_SECONDS = 30
_LONGEST_RETRY_AFTER_SECONDS = 600
_LONGEST_GET = 1500


class Client:
    """Safe to share between threads. When the server asks one to wait, they all do."""

    def __init__(self, settings: Prometheus) -> None:
        self.settings = settings
        self.address = public_url(settings.url)
        self._url = settings.url.rstrip("/").removesuffix("/api/v1")
        self._timeout = settings.timeout / SECOND
        self._session = open_session(settings)
        self._session.hooks["response"].append(raise_for_status)
        self._api = PrometheusConnect(self._url, session=self._session, timeout=self._timeout)
        # In place of the library's adapter, whose retries would multiply ours.
        self._session.mount(self._url, HTTPAdapter(pool_maxsize=settings.concurrency))
        self._not_before = 0.0
        self._takes_optional_parameters = True
        self._takes_name_patterns = True

    def instant(self, query: str) -> Any:
        return self._retried(lambda: self._api.custom_query(query))

    def now(self) -> int:
        """The server's own clock."""
        return round(float(self.instant("vector(time())")[0]["value"][1]) * SECOND)

    def types(self) -> dict[str, str]:
        """What exporters declared about their metrics. Some servers keep no such metadata."""
        try:
            entries = self._retried(lambda: self._api.get_metric_metadata(""))
        except RetryableError:
            raise
        except PrometheusError:
            return {}
        return {metadata["metric_name"]: metadata["type"] for metadata in entries if metadata["type"] != "unknown"}

    def series(self, selector: str, window: Window) -> list[dict[str, str]]:
        """The label sets that match. A server may add some from around the window."""
        fields = {"match[]": selector, "start": seconds(window.start), "end": seconds(window.end)}
        label_sets: list[dict[str, str]] = self._retried(lambda: self._send("series", fields).json()["data"])
        return label_sets

    def by_metric_name(self, selector: Selector, ask: Callable[[Selector], Iterable[T]]) -> Iterator[T]:
        """The answer to a selector. A server that takes no pattern for a name is asked for each name that matches."""
        if self._takes_name_patterns or not selector.has_name_pattern:
            try:
                yield from ask(selector)
                return
            except NamePatternError:
                if not selector.has_name_pattern:
                    raise
                self._takes_name_patterns = False
        for exact in selector.for_each_name(self._metric_names):
            yield from ask(exact)

    def stream(self, endpoint: str, fields: Mapping[str, str]) -> Iterator[bytes]:
        """One try at an answer. The library's range calls round times and make an object a sample."""
        with self._explained():
            self._pause()
            since = time.monotonic()
            waited = 0.0
            with self._send_query(endpoint, {**fields, "timeout": seconds(self.settings.timeout)}) as response:
                for chunk in response.iter_content(2 << 20):
                    waited += time.monotonic() - since  # The time that the caller takes is not the server's.
                    if waited > self._timeout:
                        raise requests.ReadTimeout
                    yield chunk
                    since = time.monotonic()

    def attempts(self) -> tenacity.Retrying:
        """Tries at one request, with backoff after each passing failure."""
        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_worth_retrying),
            stop=tenacity.stop_after_attempt(1 + self.settings.retries),
            wait=tenacity.wait_exponential(_FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS)
            + tenacity.wait_random(0, _FIRST_BACKOFF_SECONDS),
            before_sleep=self._heed_retry_after,
            reraise=True,
        )

    def _heed_retry_after(self, state: tenacity.RetryCallState) -> None:
        error = state.outcome.exception() if state.outcome else None
        if isinstance(error, RetryableError) and error.retry_after:
            self._not_before = max(self._not_before, time.monotonic() + error.retry_after)

    @cached_property
    def _metric_names(self) -> list[str]:
        names: list[str] = self._retried(lambda: self._send("label/__name__/values", {}).json()["data"])
        return sorted(names)

    def _send_query(self, endpoint: str, fields: Mapping[str, str]) -> requests.Response:
        if self._takes_optional_parameters:
            try:
                return self._send(endpoint, fields)
            except UnknownParameterError:
                self._takes_optional_parameters = False
        return self._send(endpoint, {name: text for name, text in fields.items() if name not in OPTIONAL_PARAMETERS})

    def _send(self, endpoint: str, fields: Mapping[str, str]) -> requests.Response:
        short = sum(map(len, fields.values())) < _LONGEST_GET
        return self._session.request(
            "GET" if short else "POST",
            f"{self._url}/api/v1/{endpoint}",
            params=fields if short else None,
            data=None if short else fields,
            verify=self._session.verify,  # or else REQUESTS_CA_BUNDLE overrules it
            timeout=self._timeout,
            stream=True,
        )

    def _retried(self, call: Callable[[], T]) -> T:
        def attempt() -> T:
            with self._explained():
                self._pause()
                return call()

        return self.attempts()(attempt)

    def _pause(self) -> None:
        while time.monotonic() < self._not_before:  # Another thread may put it off further meanwhile.
            time.sleep(max(self._not_before - time.monotonic(), 0))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (requests.JSONDecodeError, KeyError, TypeError, PrometheusApiClientException):
            raise ServerError(f"{self.address} does not answer as Prometheus does. Check the address.") from None
        except requests.exceptions.InvalidHeader:
            raise ServerError("A token or header under `prometheus` has a line break in it. Correct it.") from None
        except requests.RequestException as error:
            cause = describe_failure(error)
            if isinstance(root_cause(error), ssl.SSLError) and not is_timeout(error):
                raise ServerError(
                    f"Cannot connect to Prometheus at {self.address}: {cause}. Check prometheus.ca_file, "
                    "cert_file and key_file."
                ) from None
            if is_timeout(error) and not never_connected(error):
                raise TooLargeError(f"Prometheus at {self.address} did not answer within prometheus.timeout") from None
            if never_connected(error):
                raise UnreachableError(
                    f"Cannot reach Prometheus at {self.address}: {cause}. Check that it is up, and the address."
                ) from None
            raise PassingError(f"The answer from {self.address} was cut short: {cause}") from None


def _is_worth_retrying(error: BaseException) -> bool:
    return isinstance(error, RetryableError) and (error.retry_after or 0) <= _LONGEST_RETRY_AFTER_SECONDS
