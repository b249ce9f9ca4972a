"""A lake in S3, through s3fs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gpulake.base.errors import StoreError
from gpulake.base.http import public_url
from gpulake.base.times import from_datetime
from gpulake.tasks.lake.store.base import Stat, Store

READ_SECONDS = 60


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
                "read_timeout": READ_SECONDS,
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

    def listing(self, folder: str) -> dict[str, Stat]:
        root = self.url.removeprefix("s3://") + "/"
        with self._explained():
            found = self.filesystem.find(f"{self.url}/{folder}", detail=True)
        return {
            path.removeprefix(root): Stat(
                int(info["size"]), from_datetime(info["LastModified"]), info["ETag"].strip('"')
            )
            for path, info in found.items()
            if not path.endswith("/") and info["type"] == "file"  # A console makes empty objects for folders.
        }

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


def _code(error: BaseException) -> str | None:
    """S3's own error code, which s3fs leaves in the cause."""
    response = getattr(error.__cause__, "response", None) or {}
    code: str | None = response.get("Error", {}).get("Code")
    return code
