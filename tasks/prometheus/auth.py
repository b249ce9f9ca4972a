"""Signing in to a Prometheus."""

from pathlib import Path
from urllib.parse import quote, urlsplit

import requests
from requests.auth import AuthBase, HTTPBasicAuth

from gpulake.base.errors import UsageError
from gpulake.base.http import is_loopback
from gpulake.schemas.config.settings import Prometheus, SigV4
from gpulake.tasks.prometheus.errors import ServerError


def open_session(settings: Prometheus) -> requests.Session:
    for key in ("token_file", "ca_file", "cert_file", "key_file"):
        path = getattr(settings, key)
        if path and not path.exists():
            raise UsageError(f"prometheus.{key} names {path}, which does not exist. Correct the path.")
    local = is_loopback(urlsplit(settings.url).hostname)
    session = requests.Session()
    session.trust_env = not local  # no proxy for this machine
    compress = not local if settings.compression is None else settings.compression
    session.headers["Accept-Encoding"] = "gzip" if compress else "identity"
    session.headers["User-Agent"] = "gpulake"
    session.headers.update({name: value.get_secret_value().strip() for name, value in settings.headers.items()})
    if settings.token is not None:
        session.headers["Authorization"] = f"Bearer {settings.token.get_secret_value().strip()}"
    elif settings.token_file:
        session.auth = _TokenFile(settings.token_file)
    elif settings.username is not None:
        password = settings.password.get_secret_value() if settings.password else ""
        session.auth = HTTPBasicAuth(settings.username.encode(), password.encode())
    elif settings.sigv4:
        session.auth = _Signer(settings.sigv4)
    if settings.ca_file:
        session.verify = str(settings.ca_file)
    if settings.cert_file:
        session.cert = (str(settings.cert_file), str(settings.key_file or settings.cert_file))
    return session


class _TokenFile(AuthBase):
    """Kubernetes rotates a service account's token under a running process."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def __call__(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        try:
            token = self._path.read_text("utf-8-sig").strip()
        except (OSError, UnicodeDecodeError):
            raise ServerError(f"Cannot read a token from {self._path}. Check prometheus.token_file.") from None
        if len(token.split()) != 1:
            raise ServerError(f"{self._path} should hold one token and nothing else. Check prometheus.token_file.")
        request.headers["Authorization"] = f"Bearer {token}"
        return request


class _Signer(AuthBase):
    def __init__(self, settings: SigV4) -> None:
        from botocore.session import Session

        self._settings = settings
        self._credentials = Session().get_credentials()
        if self._credentials is None:
            raise ServerError("prometheus.sigv4 needs AWS credentials. Set AWS_PROFILE or AWS_ACCESS_KEY_ID.")

    def __call__(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        address = urlsplit(request.url or "")
        request.url = address._replace(query=address.query.replace("+", quote(" "))).geturl()  # as AWS reads it
        signed = AWSRequest(request.method, request.url, data=request.body)
        credentials = self._credentials.get_frozen_credentials()
        SigV4Auth(credentials, self._settings.service, self._settings.region).add_auth(signed)
        request.headers.update(signed.headers.items())
        return request
