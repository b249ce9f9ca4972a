"""The ways in which programs write a secret down, and the secrets that show by their form alone."""

import base64
import html
import json
import os
import re
from collections.abc import Iterator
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
