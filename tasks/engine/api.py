"""Finding Prefect's API, talking to it, and its blocks."""

import os
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dotenv import dotenv_values

from gpulake.base.errors import GpulakeError, UsageError
from gpulake.base.text import public_url

if TYPE_CHECKING:
    from prefect.client.orchestration import SyncPrefectClient

QUIET_PREFECT = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
}


def prefect_is_configured() -> bool:
    """Whether Prefect would find an API address. Asking Prefect itself takes seconds."""
    if "PREFECT_API_URL" in os.environ:
        return bool(os.environ["PREFECT_API_URL"])
    home = Path(os.path.expanduser(os.environ.get("PREFECT_HOME", "~/.prefect")))
    profiles = _toml(Path(os.environ.get("PREFECT_PROFILES_PATH", home / "profiles.toml")))
    active = os.environ.get("PREFECT_PROFILE", profiles.get("active"))
    return bool(
        _read_settings(Path(".env"), dotenv_values).get("PREFECT_API_URL")
        or _toml(Path("prefect.toml")).get("api", {}).get("url")
        or _toml(Path("pyproject.toml")).get("tool", {}).get("prefect", {}).get("api", {}).get("url")
        or profiles.get("profiles", {}).get(active, {}).get("PREFECT_API_URL")
    )


def quieten() -> None:
    """Call it before Prefect is imported. A command reports for itself; Prefect's own lines still reach its UI."""
    own = {"PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL", "PREFECT_INTERNAL_LOGGING_LEVEL": "CRITICAL"}
    own["PREFECT_CLIENT_MAX_RETRIES"] = "2"  # With Prefect's five, each call to a server that has gone takes a minute.
    for name, value in (QUIET_PREFECT | own).items():
        os.environ.setdefault(name, value)


def check_prefect() -> str:
    """The configured API's address, once it has answered."""
    with connected() as client:
        url = public_url(str(client.api_url)).rstrip("/")
        if problem := client.api_healthcheck():
            raise GpulakeError(
                f"Prefect's API at {url} does not answer ({problem}). Start it, or run without it "
                "by setting PREFECT_API_URL to nothing."
            )
    return url


def ui_address() -> str | None:
    from prefect.settings import get_current_settings

    url = get_current_settings().ui_url
    return public_url(url) if url else None


@contextmanager
def connected() -> Iterator["SyncPrefectClient"]:
    """A client whose failures are `GpulakeError`s."""
    quieten()
    import httpx
    from prefect.client.orchestration import get_client

    with get_client(sync_client=True) as client:
        try:
            yield client
        except httpx.HTTPError as error:
            cause = error.response.text[:300] if isinstance(error, httpx.HTTPStatusError) else repr(error)
            raise GpulakeError(
                f"A request to Prefect's API at {public_url(str(client.api_url))} failed ({cause}). "
                "Check that it is up, and that PREFECT_API_URL and its credentials are right."
            ) from None


def _toml(path: Path) -> dict[str, Any]:
    return _read_settings(path, lambda file: tomllib.loads(file.read_text("utf-8")))


def _read_settings(path: Path, read: Callable[[Path], dict[str, Any]]) -> dict[str, Any]:
    """Passing over a file that cannot be read would run without the Prefect that it may name."""
    try:
        return read(path) if os.path.isfile(path) else {}
    except (OSError, ValueError) as error:
        raise UsageError(
            f"Cannot read {path}, where Prefect looks for its settings: {error}. Correct the file, or set "
            "PREFECT_API_URL, to nothing if there is no Prefect."
        ) from None


def read_secret(name: str) -> object:
    with connected() as client:
        from prefect.exceptions import ObjectNotFound

        try:
            return client.read_block_document_by_name(name, "secret", include_secrets=True).data["value"]
        except ObjectNotFound:
            raise UsageError(
                f'Prefect has no Secret block "{name}". Create it under Blocks in its UI, or correct the name.'
            ) from None


def save_secret(name: str, value: object) -> None:
    with connected():
        from prefect.blocks.system import Secret

        Secret(value=value).save(name, overwrite=True)


def notify_through_block(slug: str, subject: str, body: str) -> None:
    """`slug` is TYPE/NAME."""
    with connected():
        from prefect.blocks.abstract import NotificationBlock
        from prefect.blocks.core import Block

        try:
            block = Block.load(slug)
            if not isinstance(block, NotificationBlock):
                raise TypeError("it is not a notification block")
            with block.raise_on_failure():
                block.notify(body, subject)  # type: ignore[unused-coroutine]
        except Exception as error:  # A block can be anyone's code.
            raise GpulakeError(f'The block "{slug}" did not notify: {error}. Check it in Prefect\'s UI.') from None
