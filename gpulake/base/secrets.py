"""Telling secrets from other text, and hiding them."""

import itertools
import mmap
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

REDACTED = b"[redacted]"

_SECRET_WORDS = "TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|API_?KEY|ACCESS_KEY|PRIVATE_KEY"
_LAST_WORDS = "KEY|PASS|CREDENTIALS?|AUTH|AUTHORIZATION|PAT"
_SECRET_VARIABLE = re.compile(rf"(^|_)({_SECRET_WORDS})(_|$)|({_SECRET_WORDS})$|(^|_)({_LAST_WORDS})$|_PWD$", re.I)
_SECRET_FLAG = re.compile(rf"--?(\w*_)?({_SECRET_WORDS}|{_LAST_WORDS})", re.I)
_SECRET_HEADER = re.compile(r"(?:[\w-]*(?:authorization|api-?key|token)):\s*(?:(?:bearer|basic)\s+)?(\S+)", re.I)
_URL_PASSWORD = r"://[^\s/:@]*:([^\s/]+)@"

# What shows by its own form that it is a secret, whether or not anybody said so. Each has the secret as its group.
_TELLTALES = [
    re.compile(_URL_PASSWORD.encode()),
    re.compile(rb"(?:TOKEN|SECRET|PASSWORD|_KEY)=['\"]?([\w+/=.~-]{8,})"),
]

SHORTEST_SECRET = 6  # Hiding every "1" or "true" would ruin a log.
_SHORTEST_NUMBER = 8
_PIECE = 16


def secrets_in_variables(environment: Mapping[str, str]) -> set[str]:
    """The values of variables that are named like credentials, and the passwords in any address."""
    found = {value for name, value in environment.items() if _SECRET_VARIABLE.search(name)}
    for value in environment.values():
        found |= secrets_in_address(value)
    return found


def secrets_in_address(text: str) -> set[str]:
    """Its password and its parameters that are named like credentials, as written and as meant."""
    written = re.findall(_URL_PASSWORD, text)
    written += [value for name, value in re.findall(r"[?&;\s](\w+)=([^&;\s]+)", text) if _SECRET_VARIABLE.search(name)]
    return {*written, *map(unquote, written)}


def secrets_in_arguments(command: Sequence[str]) -> set[str]:
    """Those after a flag such as --api-key, in a header or an address, or assigned to a variable. An argument that
    is a shell's script is searched too."""
    words = [word.strip("'\"") for argument in command for word in argument.split()]
    found = {secret for argument in command for secret in _SECRET_HEADER.findall(argument)}
    for word, following in itertools.zip_longest(words, words[1:], fillvalue=""):
        name, equals, value = word.partition("=")
        if _SECRET_FLAG.fullmatch(re.sub(r"(?<=\w)-", "_", name)):
            found.add(value if equals else following)
        elif equals and name.isupper() and _SECRET_VARIABLE.search(name):
            found.add(value)
        found |= secrets_in_address(word)
    return {secret.strip("'\"") for secret in found if not secret.startswith("--")}


def worth_hiding(secrets: Iterable[str]) -> list[str]:
    stripped = {secret.strip() for secret in secrets}
    return sorted(text for text in stripped if len(text) >= (_SHORTEST_NUMBER if text.isdecimal() else SHORTEST_SECRET))


def redact_text(text: str, secrets: Sequence[str]) -> str:
    data = text.encode(errors="surrogatepass")
    return b"".join(_without(data, _spans(data, secrets))).decode(errors="surrogatepass")


def redact_file(path: Path, secrets: Sequence[str], scratch: Path) -> None:
    """`scratch` is a path on the same filesystem."""
    if not path.stat().st_size:
        return
    with path.open("rb") as source, mmap.mmap(source.fileno(), 0, access=mmap.ACCESS_READ) as data:
        spans = _spans(data, secrets)
        if not spans:
            return
        with scratch.open("wb") as target:
            target.writelines(_without(data, spans))
    scratch.replace(path)


def _spans(data: bytes | mmap.mmap, secrets: Sequence[str]) -> list[tuple[int, int]]:
    spans = [match.span(1) for telltale in _TELLTALES for match in telltale.finditer(data)]
    for secret in secrets:
        spans += _places_of(os.fsencode(secret), data)
    return sorted(spans)


def _places_of(secret: bytes, data: bytes | mmap.mmap) -> Iterator[tuple[int, int]]:
    """A long secret is also found where only part of it stands, as when a message or a log was cut short."""
    is_looked_for_whole = len(secret) < 2 * _PIECE or secret.startswith(b"/")  # A path's parts are everywhere.
    length = len(secret) if is_looked_for_whole else _PIECE
    for offset in {*range(0, len(secret) - length, length), len(secret) - length}:
        for match in re.finditer(re.escape(secret[offset : offset + length]), data):
            start, end = match.span()
            before = data[max(start - min(offset, _PIECE), 0) : start]
            after = data[end : end + _PIECE]
            start -= _bytes_in_common(before[::-1], secret[:offset][::-1])
            end += _bytes_in_common(after, secret[offset + length :])
            yield start, end


def _bytes_in_common(one: bytes, other: bytes) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071 (these are no paths)


def _without(data: bytes | mmap.mmap, spans: Sequence[tuple[int, int]]) -> Iterator[bytes]:
    """Spans that overlap or touch become one."""
    at = 0
    for index, (start, end) in enumerate(spans):
        if start > at or index == 0:
            yield data[at:start]
            yield REDACTED
        at = max(at, end)
    yield data[at:]
