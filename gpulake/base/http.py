"""Plain facts and words about HTTP connections."""

import ipaddress
import re
import ssl
from urllib.parse import urlsplit

import requests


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


def describe_failure(error: BaseException) -> str:
    """The root cause in a few words. requests' own text repeats the address, which can hold a secret."""
    if isinstance(error, requests.HTTPError):
        return str(error)
    if isinstance(error, requests.Timeout):
        return "it did not answer in time"
    root = error
    while inner := root.__cause__ or root.__context__:
        root = inner
    if isinstance(root, ssl.SSLError):
        return f"TLS failed ({getattr(root, 'verify_message', None) or root.reason})"
    if isinstance(root, TimeoutError):
        return "it did not answer in time"
    return (getattr(root, "strerror", None) or "the connection broke off").lower()


def public_url(url: str) -> str:
    """The address without the parts that can hold a password or a token."""
    return re.sub(r"(?<=://)[^/]*@", "", url).partition("?")[0]
