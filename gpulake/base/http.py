"""HTTP sessions, and what went wrong with a request."""

import ipaddress
import ssl
from urllib.parse import urlsplit

import requests
from urllib3.exceptions import MaxRetryError


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def session_for(url: str) -> requests.Session:
    """A proxy from the environment would answer in the place of a server on this machine."""
    session = requests.Session()
    session.trust_env = not is_loopback(urlsplit(url).hostname)
    return session


def root_cause(error: BaseException) -> BaseException:
    inner = error.__cause__ or error.__context__
    return root_cause(inner) if inner else error


def is_timeout(error: BaseException) -> bool:
    return isinstance(error, requests.Timeout) or isinstance(root_cause(error), TimeoutError)


def never_connected(error: requests.RequestException) -> bool:
    return any(isinstance(argument, MaxRetryError) for argument in error.args)


def describe_failure(error: BaseException) -> str:
    """The root cause in a few words. requests' own text repeats the address, which can hold a secret."""
    if isinstance(error, requests.HTTPError):
        return str(error)
    if is_timeout(error):
        return "it did not answer in time"
    root = root_cause(error)
    if isinstance(root, ssl.SSLError):
        return f"TLS failed ({getattr(root, 'verify_message', None) or root.reason})"
    return (getattr(root, "strerror", None) or "the connection broke off").lower()
