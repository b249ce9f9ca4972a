"""Replacing secrets in text."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, cached_property
from typing import TypeVar

from gpulake.base.secrets.discovery import Setting, is_plain_word, is_secret_setting, secrets_in_settings, worth_hiding
from gpulake.base.secrets.search import Data, Search, Span, chunks_of, telltale_spans

REDACTED = "[redacted]"
PLACEHOLDER = re.compile(r"\[redacted(:[0-9a-f]{6})?\]")

V = TypeVar("V", bound=Setting)
Finder = Callable[[bytes], Iterable[Span]]


class Secrets:
    """Some secrets that are known, in each of their spellings, and all that show by their form."""

    def __init__(self, values: Iterable[str] = (), finders: Iterable[Finder] = (telltale_spans,)) -> None:
        """`finders` say where secrets stand that are not among the values."""
        self.values = [value for value in worth_hiding(values) if not PLACEHOLDER.search(value)]
        self._finders = list(finders)

    def including(self, values: Iterable[str], *finders: Finder) -> "Secrets":
        return Secrets([*self.values, *values], [*self._finders, *finders])

    @cached_property
    def unmistakable(self) -> "Secrets":
        """For names that answers rest on, such as labels. A password that is a plain word is left in those."""
        return Secrets((value for value in self.values if not is_plain_word(value)), self._finders)

    @cached_property
    def search(self) -> Search:
        return Search(self.values)

    def are_in(self, data: Data) -> bool:
        return next(self._spans(data), None) is not None

    def redact(self, text: str) -> str:
        return self._replaced(text, lambda _: REDACTED.encode())

    def redact_name(self, text: str) -> str:
        """Two names that differ only in a secret stay two."""
        return self._replaced(text, _placeholder_of)

    def redact_settings(self, settings: Mapping[str, V]) -> dict[str, V | str]:
        """Parameters or tags. One that is named like a secret is hidden however short it is."""
        secrets = self.including(secrets_in_settings(settings))

        def redacted(name: str, value: V) -> V | str:
            text = str(value)
            if is_secret_setting(name, value) and not PLACEHOLDER.fullmatch(text):
                return _placeholder_of(text.encode(errors="surrogatepass")).decode()
            hidden = secrets.redact_name(text)
            return value if hidden == text else hidden

        return {self.unmistakable.redact_name(name): redacted(name, value) for name, value in settings.items()}

    def redact_bytes(self, data: Data, replacement: Callable[[bytes], bytes] | None = None) -> Iterator[bytes]:
        """The data in parts. Secrets that overlap or touch become one."""
        merged: list[Span] = []
        for start, end in sorted(self._spans(data)):
            if merged and start <= merged[-1][1]:
                merged[-1] = merged[-1][0], max(end, merged[-1][1])
            else:
                merged.append((start, end))
        at = 0
        for start, end in merged:
            yield data[at:start]
            yield replacement(data[start:end]) if replacement else REDACTED.encode()
            at = end
        yield data[at:]

    def _replaced(self, text: str, replacement: Callable[[bytes], bytes]) -> str:
        data = text.encode(errors="surrogatepass")
        return b"".join(self.redact_bytes(data, replacement)).decode(errors="surrogatepass")

    def _spans(self, data: Data) -> Iterator[Span]:
        for place, chunk in chunks_of(data):
            for find in (self.search.spans, *self._finders):
                for start, end in find(chunk):
                    if not PLACEHOLDER.fullmatch(chunk[start:end].decode("latin-1")):
                        yield place + start, place + end


@cache
def _placeholder_of(secret: bytes) -> bytes:
    """The same on every machine. The hash is slow and short, so that guessing costs much and proves little."""
    return b"[redacted:%s]" % hashlib.scrypt(secret, salt=b"gpulake", n=1 << 13, r=8, p=1, dklen=3).hex().encode()
