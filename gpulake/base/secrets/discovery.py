"""Telling which values are secrets, by their name or by the place where they stand."""

import base64
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from urllib.parse import unquote

_SECRET_WORDS = "TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|API_?KEY|ACCESS_KEY|PRIVATE_KEY|SECRET_KEY"
_LAST_WORDS = "KEY|PASS|CREDENTIALS?|AUTH|AUTHORIZATION|PAT|COOKIE"
_SECRET_VARIABLE = re.compile(rf"(^|_)({_SECRET_WORDS})(_|$)|({_SECRET_WORDS})$|(^|_)({_LAST_WORDS})$|_PWD$", re.I)
_SECRET_FLAG = re.compile(rf"--?(\w*_)?({_SECRET_WORDS}|{_LAST_WORDS})", re.I)
_SECRET_SETTING = re.compile(rf"({_SECRET_WORDS}|CREDENTIALS?|AUTHORIZATION|COOKIE)$", re.I)
_DOUBTFUL_SETTING = re.compile(rf"(^|_)({_LAST_WORDS}|PWD|SIG|SIGNATURE)$", re.I)
_MODELS_TOKEN = re.compile(r"(^|_)(bos|eos|pad|unk|sep|cls|mask|stop|start|end|first|last|next|per|max)_?token$", re.I)

_HEADER = re.compile(r"(?<![\w-])[\w-]*(?:authorization|api-?key|token|secret)[:=]\s*(?:(\w+) +)?([^\s'\",]+)", re.I)
_COOKIES = re.compile(r"cookie:\s*([^\r\n'\"]+)", re.I)
_JSON_MEMBER = re.compile(r"""(?<![\w.-])([\w.-]+)\\?["']\s*:\s*\\?(["'])(.+?)\\?\2""")
_ASSIGNMENT = re.compile(r"(?:^|[?&;,\s+])([\w.-]+)=([^&;\s]+)")
_URL_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/]+)@")
_URL_TOKEN = re.compile(r"://([\w.~-]{20,})@")
_USER_FLAGS = ("-u", "-U", "--user", "--proxy-user")
_COOKIE_FLAGS = ("-b", "--cookie")

_SHORTEST_SECRET = 6  # Hiding every "1" or "true" would ruin a log.
_SHORTEST_NUMBER = 8
_LONGEST_WORD = 11

Setting = bool | int | float | str


def secrets_in_variables(environment: Mapping[str, str]) -> set[str]:
    """The values of variables that are named like credentials, and the secrets within any other's value."""
    named = {value for name, value in environment.items() if _SECRET_VARIABLE.search(name)}
    return named.union(*(secrets_in_arguments([value]) for value in environment.values()))


def secrets_in_settings(settings: Mapping[str, Setting]) -> set[str]:
    """Of parameters or tags."""
    named = {str(value) for name, value in settings.items() if is_secret_setting(name, value)}
    return named.union(*(secrets_in_arguments([str(value)]) for value in settings.values()))


def is_secret_setting(name: str, value: Setting) -> bool:
    """Stricter than the rule for variables, since `pass: backward` and `eos_token: </s>` are what a run is known by."""
    name, text = re.sub(r"[-.]|(?<=[a-z])(?=[A-Z])", "_", name), str(value)
    if not text or _MODELS_TOKEN.search(name) or (not isinstance(value, str) and len(text) < _SHORTEST_NUMBER):
        return False
    if _SECRET_SETTING.search(name):
        return True
    looks_made_up = len(text) > _LONGEST_WORD or (len(text) >= _SHORTEST_SECRET and re.search(r"\d", text))
    return bool(_DOUBTFUL_SETTING.search(name) and looks_made_up)


def secrets_in_arguments(command: Sequence[str]) -> set[str]:
    """Those after a flag such as --api-key or -u, and in a header, JSON, an address or an assignment. An argument that
    is a shell's script is searched too."""
    quoted_or_bare = r"""(?:'[^']*'|"[^"]*"|\S)+"""
    words = [word for argument in command for word in re.findall(quoted_or_bare, argument)]
    secrets = _after_flags(command) | _after_flags([word.strip("'\"") for word in words])
    secrets = secrets.union(*map(_in_text, command))
    return {secret.strip("'\"") for secret in secrets if not secret.startswith("--")} - {""}


def secrets_in_address(text: str) -> set[str]:
    """Its password and its parameters that are named like credentials, as written and as meant."""
    written = [*_URL_PASSWORD.findall(text), *_URL_TOKEN.findall(text)]
    for name, value in _ASSIGNMENT.findall(text):
        if is_secret_setting(name, value) or (name.isupper() and _SECRET_VARIABLE.search(name)):
            written.append(value)
    return {*written, *map(unquote, written)}


def worth_hiding(secrets: Iterable[str]) -> list[str]:
    stripped = {secret.strip() for secret in secrets}
    return sorted(
        text for text in stripped if len(text) >= (_SHORTEST_NUMBER if text.isdecimal() else _SHORTEST_SECRET)
    )


def is_plain_word(secret: str) -> bool:
    """Such as the password `postgres`, which is also the name of a pod."""
    return bool(re.fullmatch(rf"[a-z]{{1,{_LONGEST_WORD}}}", secret))


def _after_flags(words: Sequence[str]) -> set[str]:
    secrets = set()
    for word, following in itertools.zip_longest(words, words[1:], fillvalue=""):
        flag, equals, value = re.sub(r"^-u(?=\w+:)", "-u=", word).partition("=")
        value = value if equals else following
        name = re.sub(r"(?<=\w)[-.]", "_", flag)
        if flag in _USER_FLAGS:
            secrets.add(value.partition(":")[2])
        elif flag in _COOKIE_FLAGS:
            secrets |= _cookie_values(value)
        elif _SECRET_FLAG.fullmatch(name) and not _MODELS_TOKEN.search(name.lstrip("-")):
            secrets.add(value)
        else:
            secrets |= secrets_in_address(word)
    return secrets


def _in_text(text: str) -> set[str]:
    secrets = {value for name, _, value in _JSON_MEMBER.findall(text) if is_secret_setting(name, value)}
    secrets |= {re.sub(r"(?i)^bearer +", "", secret) for secret in secrets}
    for cookies in _COOKIES.findall(text):
        secrets |= _cookie_values(cookies)
    for header in _HEADER.finditer(text):
        scheme, credentials = header.groups()
        if "authorization" in header[0].lower() or re.match(r"[\w-]*:", header[0]):
            secrets.add(credentials if not scheme or scheme.isalpha() else scheme)
        if (scheme or "").lower() == "basic":
            with suppress(ValueError):
                secrets.add(base64.b64decode(credentials).decode().partition(":")[2])
    return secrets


def _cookie_values(cookies: str) -> set[str]:
    return {cookie.partition("=")[2].strip() for cookie in cookies.split(";")}
