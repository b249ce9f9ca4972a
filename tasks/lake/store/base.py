"""What a lake asks of the place where it lives. Objects appear whole or not at all."""

import json
import re
import tempfile
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from gpulake.base.errors import StoreError, UsageError, option
from gpulake.base.times import Window, to_datetime
from gpulake.schemas.tables import FORMAT_VERSION

MARKER = "gpulake.json"
OUTPUT_ARCHIVE = "output.tar.gz"
"""A run's `output_dir`, beside its logs. It expires as a table does, under this name."""
REQUESTS_AT_ONCE = 32


def temporary_key() -> str:
    """The folder `tmp` may be the user's too, so gpulake's own objects there say so in their names."""
    return f"tmp/gpulake-{uuid.uuid4().hex}.partial"


def is_temporary_key(key: str) -> bool:
    return bool(re.fullmatch(r"tmp/gpulake-[0-9a-f]{32}\.partial", key))


def date_folder(at: int) -> str:
    return f"dt={to_datetime(at):%Y-%m-%d}"


class Stat(NamedTuple):
    size: int
    modified: int
    version: str
    """Changes when the object is replaced."""


class Store(ABC):
    """Keys count from the lake's root. Every failure is a `StoreError`."""

    is_remote: ClassVar[bool]
    """Whether each request costs a round trip, so that what is read is worth keeping."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._prepared = False
        self._marker: dict[str, Any] | None = None

    @abstractmethod
    def create(self, key: str, source: Path) -> bool:
        """Upload unless the key is taken, and say whether this call won it."""

    @abstractmethod
    def replace(self, key: str, source: Path) -> None: ...

    @abstractmethod
    def read(self, key: str) -> bytes | None: ...

    @abstractmethod
    def download(self, key: str, target: Path) -> bool:
        """False if there is no such object."""

    @abstractmethod
    def listing(self, folder: str, days: Window | None = None) -> dict[str, Stat]:
        """Each object below a folder, by key. With `days`, the folder is a table's, and only the dates that the window
        touches are listed."""

    @abstractmethod
    def delete(self, key: str) -> None: ...

    def exists(self) -> bool:
        """Whether there is a lake here. One of a newer format is refused."""
        marker = self.read(MARKER)
        if marker is None:
            return False
        try:
            self._marker = {"expired": {}} | json.loads(marker)
            version = int(self._marker["format_version"])
        except (ValueError, KeyError, TypeError):
            raise StoreError(f"{self.url}/{MARKER} is damaged. Restore it from a backup.") from None
        if version > FORMAT_VERSION:
            raise UsageError(
                f"The lake at {self.url} has format {version}, and this gpulake knows format {FORMAT_VERSION}. "
                "Upgrade gpulake."
            )
        return True

    def insist(self) -> None:
        """For work that makes no sense without a lake."""
        if not self.exists():
            raise UsageError(
                f"There is no lake at {self.url} yet. Check {option('lake')}, or land a first run: "
                "gpulake run --name first -- sleep 1"
            )

    def prepare(self) -> None:
        """Make sure that there is a lake here to write to."""
        if not self._prepared and not self.exists():
            self._write_marker(self.create, {"format_version": FORMAT_VERSION, "expired": {}})
        self._prepared = True

    def has_expired(self, key: str) -> bool:
        """Whether retention may have deleted it. The marker has, by table, the first date that is still whole."""
        if self._marker is None and not self.exists():
            self._marker = {"expired": {}}
        assert self._marker
        table, _, rest = key.partition("/dt=")
        if key.endswith(f"/{OUTPUT_ARCHIVE}"):
            table = OUTPUT_ARCHIVE
        return bool(rest[:10] < self._marker["expired"].get(table, ""))

    def declare_expired(self, table: str, before: date) -> None:
        if self.exists() and self._marker and self._marker["expired"].get(table, "") < before.isoformat():
            self._marker["expired"][table] = before.isoformat()
            self._write_marker(self.replace, self._marker)

    def _write_marker(self, write: Callable[[str, Path], object], marker: dict[str, Any]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, MARKER)
            file.write_text(json.dumps(marker) + "\n")
            write(MARKER, file)
