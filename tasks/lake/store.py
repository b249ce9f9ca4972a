"""Where a lake lives: a folder or S3. Objects appear whole or not at all."""

import json
import os
import shutil
import tempfile
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from gpulake.schemas.errors import StoreError, UsageError
from gpulake.schemas.tables import FORMAT_VERSION
from gpulake.schemas.templates import public_url

MARKER = "gpulake.json"


class Store(ABC):
    """Keys count from the lake's root. Every failure is a `StoreError`."""

    filesystem: Any = None
    """The fsspec filesystem through which DuckDB reads, where it needs one."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._prepared = False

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
    def sizes(self, folder: str) -> dict[str, int]:
        """The size of each object below a folder, by key."""

    @abstractmethod
    def delete(self, key: str) -> None: ...

    def exists(self) -> bool:
        """Whether there is a lake here. One of a newer format is refused."""
        if (marker := self.read(MARKER)) is None:
            return False
        try:
            version = int(json.loads(marker)["format_version"])
        except (ValueError, KeyError, TypeError):
            raise StoreError(f"{self.url}/{MARKER} is damaged. Restore it from a backup.") from None
        if version > FORMAT_VERSION:
            raise UsageError(
                f"The lake at {self.url} has format {version}, and this gpulake knows format {FORMAT_VERSION}. "
                "Upgrade gpulake."
            )
        return True

    def prepare(self) -> None:
        """Make sure that there is a lake here to write to."""
        if not self._prepared and not self.exists():
            with tempfile.TemporaryDirectory() as folder:
                marker = Path(folder, MARKER)
                marker.write_text(json.dumps({"format_version": FORMAT_VERSION, "expired": {}}) + "\n")
                self.create(MARKER, marker)
        self._prepared = True


class FolderStore(Store):
    def create(self, key: str, source: Path) -> bool:
        with self._staged(key, source) as (staged, target):
            try:
                os.link(staged, target)
            except FileExistsError:
                return False
            except OSError:  # This filesystem has no hard links, and so no way to exclude a racing writer.
                if target.exists():
                    return False
                staged.rename(target)
        return True

    def replace(self, key: str, source: Path) -> None:
        with self._staged(key, source) as (staged, target):
            staged.replace(target)

    def read(self, key: str) -> bytes | None:
        with self._explained():
            try:
                return Path(self.url, key).read_bytes()
            except FileNotFoundError:
                return None

    def download(self, key: str, target: Path) -> bool:
        with self._explained(), suppress(FileNotFoundError):
            shutil.copyfile(Path(self.url, key), target)
            return True
        return False

    def sizes(self, folder: str) -> dict[str, int]:
        def refuse(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError):
                raise error

        with self._explained():
            return {
                f"{os.path.relpath(parent, self.url)}/{name}": os.stat(f"{parent}/{name}").st_size
                for parent, _, names in os.walk(Path(self.url, folder), onerror=refuse)
                for name in names
            }

    def delete(self, key: str) -> None:
        with self._explained():
            Path(self.url, key).unlink(missing_ok=True)

    @contextmanager
    def _staged(self, key: str, source: Path) -> Iterator[tuple[Path, Path]]:
        """A whole copy on the lake's own filesystem, outside every table's folder."""
        staged, target = Path(self.url, "tmp", uuid.uuid4().hex), Path(self.url, key)
        with self._explained():
            staged.parent.mkdir(parents=True, exist_ok=True)
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                shutil.copyfile(source, staged)
                _sync(staged)
                yield staged, target
                _sync(target.parent)
            finally:
                staged.unlink(missing_ok=True)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(
                f"Cannot use the lake at {self.url}: {error.strerror}. Check that it is a folder you can write "
                "to, with free space."
            ) from error


class S3Store(Store):
    def __init__(self, url: str, endpoint: str | None) -> None:
        import s3fs

        super().__init__(url)
        self._endpoint = endpoint
        self.filesystem = s3fs.S3FileSystem(
            endpoint_url=endpoint,
            use_listings_cache=False,
            skip_instance_cache=True,
            config_kwargs={
                "retries": {"total_max_attempts": 2},
                "read_timeout": 60,
                "max_pool_connections": 32,
            },
        )
        self.filesystem.retries = 3

    def create(self, key: str, source: Path) -> bool:
        with self._explained():
            try:
                if source.stat().st_size:
                    self.filesystem.put_file(str(source), f"{self.url}/{key}", mode="create")
                else:
                    self.filesystem.pipe_file(f"{self.url}/{key}", b"", mode="create")
            except OSError as error:
                if isinstance(error, FileExistsError) or _code(error) == "PreconditionFailed":
                    return False
                raise
        return True

    def replace(self, key: str, source: Path) -> None:
        with self._explained():
            self.filesystem.put_file(str(source), f"{self.url}/{key}")

    def read(self, key: str) -> bytes | None:
        with self._explained():
            try:
                return bytes(self.filesystem.cat_file(f"{self.url}/{key}", max_concurrency=1))
            except FileNotFoundError as error:
                if _code(error) == "NoSuchBucket":
                    raise
                return None

    def download(self, key: str, target: Path) -> bool:
        with self._explained(), suppress(FileNotFoundError):
            self.filesystem.get_file(f"{self.url}/{key}", str(target))
            return True
        return False

    def sizes(self, folder: str) -> dict[str, int]:
        root = self.url.removeprefix("s3://") + "/"
        with self._explained():
            found = self.filesystem.find(f"{self.url}/{folder}", detail=True)
        return {path.removeprefix(root): int(info["size"]) for path, info in found.items()}

    def delete(self, key: str) -> None:
        with self._explained():
            self.filesystem.rm_file(f"{self.url}/{key}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from botocore.exceptions import NoCredentialsError, ProfileNotFound

        try:
            yield
        except Exception as error:  # botocore, aiohttp and s3fs share no narrower base
            if isinstance(error, NoCredentialsError | ProfileNotFound | PermissionError):
                step = "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
            elif _code(error) == "NoSuchBucket":
                step = "Create the bucket, or correct its name."
            else:
                step = f"Check that {public_url(self._endpoint or 'S3')} is up, and that AWS_ENDPOINT_URL is right."
            cause = public_url(str(error) or type(error).__name__).rstrip(".")
            raise StoreError(f"Cannot use the lake at {self.url}: {cause}. {step}") from error


def s3_endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


def open_store(url: str) -> Store:
    """`url` is an absolute path or an S3 URL. Nothing is contacted yet."""
    return S3Store(url, s3_endpoint()) if url.startswith("s3://") else FolderStore(url)


def _code(error: BaseException) -> str | None:
    """S3's own error code, which s3fs leaves in the cause."""
    response = getattr(error.__cause__, "response", None) or {}
    code: str | None = response.get("Error", {}).get("Code")
    return code


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
