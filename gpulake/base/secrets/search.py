"""Finding secrets in much data, in one pass: in each way that programs write one down, or by its form alone."""

import base64
import html
import json
import mmap
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, quote_plus

_NAMES = r"api[_-]?key|secret|password|(?:hub|hf|access|auth|api|bearer|refresh)[_-]?token"

TELLTALES = (
    r"[a-z0-9]://[!-.0-9;-?A-~]*:([!-.0-~]+)@",
    r"(?:TOKEN|SECRET|PASSWORD|_KEY)=['\"]?([\w+/=.~-]{8,})",
    rf"(?i:{_NAMES})\\?['\"]?(?:=|: ?)\[?\\?['\"]([\w+/=.~-]{{8,}})\\?['\"]",
    r"(?i:authorization)\\?['\"]?: ?\\?['\"]?(?i:bearer|basic|token|apikey) ([\w+/=.~:-]{6,})",
    r"(?i:authorization|x-api-key): ([\w+/=.~-]{12,})",
    r"(?i:cookie)\\?['\"]?: ?\\?['\"]?([\w.-]+=[ !#-&(-\[\]-~]{6,})",
    r"X-Amz-Signature=([0-9a-f]{64})",
    r"((?:hf_[A-Za-z]{34}|gh[pousr]_[A-Za-z0-9]{36}|(?:github_pat_|glpat-|nvapi-|xox[bp]-|sk-(?:proj|ant)-)[\w-]{20})[\w-]*)",
    r"PRIVATE KEY-----(?:\s|\\n)+((?:[A-Za-z0-9+/=\s]|\\n){40,})",
)
"""Each has the secret as its one group. Python's `re` and Rust's engine both read them."""

_ENCODINGS = ("cp1252", "utf-16-le", "utf-16-be", "utf-32-le")  # NumPy keeps text in the last.
_SHORTEST_LINE = 16
_SHORTEST_BASE64 = 8

if TYPE_CHECKING:
    from pydantic_core import SchemaValidator

Data = bytes | mmap.mmap
Span = tuple[int, int]

_TELLTALES = [re.compile(pattern.encode()) for pattern in TELLTALES]
_ONLY_ASCII = bytes(range(128)) + bytes(128)
_PIECE = 16
_SHORT_TEXT = 4 << 10
_CHUNK = 1 << 20
_OVERLAP = 16 << 10  # A secret that lies across two chunks is whole in the first.

_WORD, _STRIDE = 8, 4
_TABLE_BITS = 18
_HASH_FACTOR = 0x9E3779B97F4A7C15


def spellings_of(secret: str) -> set[bytes]:
    plain = os.fsencode(secret)
    texts = {secret, *_escaped(secret), *(line for line in secret.splitlines() if len(line) >= _SHORTEST_LINE)}
    encoded = {secret.encode(encoding, "backslashreplace") for encoding in _ENCODINGS}
    return {*map(os.fsencode, texts), *encoded, *_in_base64(plain), quote(plain, safe="").encode()}


def _escaped(secret: str) -> Iterator[str]:
    in_json = json.dumps(secret)[1:-1]
    yield in_json
    yield json.dumps(secret, ensure_ascii=False)[1:-1]
    yield json.dumps(in_json)[1:-1]  # JSON within JSON
    yield in_json.replace("/", r"\/")
    yield re.sub("[<>&]", lambda sign: f"\\u{ord(sign[0]):04x}", in_json)  # as Go writes it
    yield repr(secret)[1:-1]
    yield repr(f'"{secret}')[2:-1]  # within a longer text that has both kinds of quotes
    yield repr(os.fsencode(secret))[2:-1]
    yield quote(os.fsencode(secret))
    yield quote_plus(os.fsencode(secret))
    yield html.escape(secret)
    yield html.escape(secret, quote=False)
    yield secret.replace('"', '""')  # CSV
    yield from (secret.replace("'", quoted) for quoted in ("''", "'\\''", "'\"'\"'"))  # SQL, YAML and shells


def _in_base64(secret: bytes) -> Iterator[bytes]:
    """Three bytes make four letters, so it has a spelling for each place at which it can start."""
    for start in range(3):
        whole_groups = secret[start : len(secret) - (len(secret) - start) % 3]
        for encoded in (base64.b64encode(whole_groups), base64.urlsafe_b64encode(whole_groups)):
            if len(encoded) >= _SHORTEST_BASE64:
                yield encoded


class Search:
    def __init__(self, secrets: Collection[str]) -> None:
        self._pieces = {piece: (secret, at) for secret in map(os.fsencode, secrets) for piece, at in _pieces_of(secret)}
        self.needles = {spelling for secret in secrets for spelling in spellings_of(secret)} | self._pieces.keys()

    def spans(self, data: bytes) -> Iterator[Span]:
        for needle in self.needles if len(data) <= _SHORT_TEXT else self._likely_needles(data):
            start = data.find(needle)
            while start >= 0:
                yield self._widened(data, start, needle)
                start = data.find(needle, start + 1)

    def _widened(self, data: bytes, start: int, needle: bytes) -> Span:
        """A piece stands for as much of its secret as is there."""
        end = start + len(needle)
        if needle not in self._pieces:
            return start, end
        secret, at = self._pieces[needle]
        before, after = data[max(start - _PIECE, 0) : start], data[end : end + _PIECE]
        return start - _in_common(before[::-1], secret[:at][::-1]), end + _in_common(after, secret[at + _PIECE :])

    def _likely_needles(self, data: bytes) -> set[bytes]:
        """Wherever a needle starts, one of its first four words lies at a multiple of four bytes. Only those are read.

        One regular expression of all the needles would not do: RE2 is a thousand times slower for some hundreds.
        """
        import numpy as np

        words = np.ndarray((len(data) - _WORD) // _STRIDE + 1, "<u8", data, strides=_STRIDE)
        likely = {needle for needle in self.needles if len(needle) < _WORD + _STRIDE - 1}
        for word in np.unique(words[self._hashed_words.take(_hashes(words))]).tolist():
            likely.update(self._needles_by_word.get(word, ()))
        return likely

    @cached_property
    def _needles_by_word(self) -> dict[int, list[bytes]]:
        by_word = defaultdict(list)
        for needle in self.needles:
            for start in range(_STRIDE):
                by_word[int.from_bytes(needle[start : start + _WORD], "little")].append(needle)
        return by_word

    @cached_property
    def _hashed_words(self) -> Any:
        import numpy as np

        table = np.zeros(1 << _TABLE_BITS, bool)
        table[_hashes(np.array(list(self._needles_by_word), np.uint64))] = True
        return table


def telltale_spans(data: bytes) -> Iterator[Span]:
    if _any_telltale().isinstance_python(data.translate(_ONLY_ASCII).decode("ascii")):
        yield from (match.span(1) for telltale in _TELLTALES for match in telltale.finditer(data))


def chunks_of(data: Data) -> Iterator[tuple[int, bytes]]:
    """Each with its place."""
    return ((start, data[start : start + _CHUNK + _OVERLAP]) for start in range(0, len(data), _CHUNK))


@cache
def _any_telltale() -> "SchemaValidator":
    """Pydantic's engine tries all the patterns in one pass, many times as fast as `re`. It does not say where."""
    from pydantic_core import SchemaValidator, core_schema

    return SchemaValidator(core_schema.str_schema(pattern=f"(?-u){'|'.join(TELLTALES)}"))


def _hashes(words: Any) -> Any:
    return ((words * words.dtype.type(_HASH_FACTOR)) >> (64 - _TABLE_BITS)).view("<i8")


def _pieces_of(secret: bytes) -> Iterable[tuple[bytes, int]]:
    """So that a long secret is also found where a message or a log cut it short. The parts of a path, an address or
    JSON stand everywhere."""
    if len(secret) < 2 * _PIECE or secret.startswith((b"/", b"{")) or b"://" in secret:
        return []
    last = len(secret) - _PIECE
    return [(secret[at : at + _PIECE], at) for at in {*range(0, last, _PIECE), last}]


def _in_common(one: bytes, other: bytes) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071 (these are no paths)
