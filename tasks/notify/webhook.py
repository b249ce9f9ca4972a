"""Posting a notification to a webhook. Failing to is no reason to fail the work."""

import requests
from requests.adapters import HTTPAdapter, Retry

from gpulake.base.http import describe_failure, session_for
from gpulake.base.logging import log

_TIMEOUT_SECONDS = 15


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
