"""A lake in S3, through s3fs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Literal

from gpulake.base.errors import StoreError
from gpulake.base.text import public_url
from gpulake.base.times import DAY, Window, from_datetime
from gpulake.tasks.lake.store.base import REQUESTS_AT_ONCE, Stat, Store, date_folder

READ_SECONDS = 60
BOTOCORE_TRIES = 2  # within each of s3fs's own tries
_CONFLICT_TRIES = 6

# How stores refuse the checksum headers that AWS's libraries add to every upload. Google's says the first.
_CHECKSUM_REFUSALS = ("SignatureDoesNotMatch", "InvalidArgument", "XAmzContentSHA256Mismatch", "NotImplemented")
_CREDENTIALS_STEP = "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
_CHECKSUMS_STEP = (
    "If reading works, the store refuses upload checksums, as Google Cloud Storage does: set "
    "AWS_REQUEST_CHECKSUM_CALCULATION=when_required and AWS_RESPONSE_CHECKSUM_VALIDATION=when_required."
)

_Action = Literal["s3:GetObject", "s3:PutObject", "s3:ListBucket", "s3:DeleteObject"]


class S3Store(Store):
    is_remote = True

    def __init__(self, url: str, endpoint: str | None) -> None:
        import s3fs
        from aiobotocore.session import AioSession

        super().__init__(url)
        session = AioSession()
        session.register_component("data_loader", _api_descriptions())
        self._endpoint = endpoint
        self._filesystem = s3fs.S3FileSystem(
            session=session,
            endpoint_url=endpoint,
            use_listings_cache=False,
            skip_instance_cache=True,
            config_kwargs={
                "retries": {"total_max_attempts": BOTOCORE_TRIES},
                "read_timeout": READ_SECONDS,
                "max_pool_connections": REQUESTS_AT_ONCE,
            },
        )
        self._filesystem.retries = 3

    def create(self, key: str, source: Path) -> bool:
        import tenacity

        # S3 answers 409 while another conditional write of the key is under way, which may yet fail.
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda error: _code(error) == "ConditionalRequestConflict"),
            stop=tenacity.stop_after_attempt(_CONFLICT_TRIES),
            wait=tenacity.wait_exponential(0.1) + tenacity.wait_random(0, 0.1),
            reraise=True,
        )
        with self._explained("s3:PutObject"):
            try:
                retrying(self._put_if_absent, key, source)
            except OSError as error:
                if isinstance(error, FileExistsError) or _code(error) == "PreconditionFailed":
                    return False
                raise
        return True

    def replace(self, key: str, source: Path) -> None:
        with self._explained("s3:PutObject"):
            self._filesystem.put_file(str(source), f"{self.url}/{key}")

    def read(self, key: str) -> bytes | None:
        with self._explained("s3:GetObject"):
            try:
                return bytes(self._filesystem.cat_file(f"{self.url}/{key}", max_concurrency=1))
            except FileNotFoundError as error:
                if _code(error) == "NoSuchBucket":
                    raise
                return None

    def download(self, key: str, target: Path) -> bool:
        with self._explained("s3:GetObject"), suppress(FileNotFoundError):
            self._filesystem.get_file(f"{self.url}/{key}", str(target), max_concurrency=1)
            return True
        return False

    def listing(self, folder: str, days: Window | None = None) -> dict[str, Stat]:
        """Keys come in order, so a span of dates is one run of them. s3fs's listing cannot start within a folder."""
        bucket, _, prefix = self.url.removeprefix("s3://").partition("/")
        root = f"{prefix}/" if prefix else ""
        request = {"Bucket": bucket, "Prefix": f"{root}{folder}/"}
        if days:
            request["StartAfter"] = f"{root}{folder}/{date_folder(days.start)}"
        objects: dict[str, Stat] = {}
        while True:
            with self._explained("s3:ListBucket"):
                page = self._filesystem.call_s3("list_objects_v2", **request)
            for listed in page.get("Contents", ()):
                key = listed["Key"].removeprefix(root)
                if days and key >= f"{folder}/{date_folder(days.end + DAY)}":
                    return objects
                if not key.endswith("/"):  # A console makes empty objects for folders.
                    objects[key] = Stat(
                        listed["Size"], from_datetime(listed["LastModified"]), listed["ETag"].strip('"')
                    )
            if not page.get("IsTruncated"):
                return objects
            request["ContinuationToken"] = page["NextContinuationToken"]

    def delete(self, key: str) -> None:
        with self._explained("s3:DeleteObject"):
            self._filesystem.rm_file(f"{self.url}/{key}")

    def _put_if_absent(self, key: str, source: Path) -> None:
        if source.stat().st_size:
            self._filesystem.put_file(str(source), f"{self.url}/{key}", mode="create")
        else:  # s3fs overwrites when it is given an empty file.
            self._filesystem.pipe_file(f"{self.url}/{key}", b"", mode="create")

    @contextmanager
    def _explained(self, action: _Action) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # botocore, aiohttp and s3fs share no narrower base
            cause = public_url(str(error) or type(error).__name__).rstrip(".")
            raise StoreError(f"Cannot use the lake at {self.url}: {cause}. {self._next_step(error, action)}") from error

    def _next_step(self, error: Exception, action: _Action) -> str:
        from botocore.exceptions import NoCredentialsError, ProfileNotFound

        code = _code(error)
        if action == "s3:PutObject" and code in _CHECKSUM_REFUSALS:
            return f"{_CHECKSUMS_STEP} Otherwise: {_CREDENTIALS_STEP}"
        if code == "AccessDenied" and action == "s3:GetObject":
            return (
                "Allow these credentials s3:GetObject and s3:ListBucket: without the second, S3 answers 403 for a key "
                "that is only missing. docs/s3.md has the least policy."
            )
        if code == "AccessDenied":
            return f"Allow these credentials {action}. docs/s3.md has the least policy."
        if isinstance(error, NoCredentialsError | ProfileNotFound | PermissionError):
            return _CREDENTIALS_STEP
        if code == "NoSuchBucket":
            return "Create the bucket, or correct its name."
        if code == "ConditionalRequestConflict":
            return "Something else keeps writing the same object. Try again."
        return f"Check that {public_url(self._endpoint or 'S3')} is up, and that AWS_ENDPOINT_URL is right."


def s3_endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


@cache
def _api_descriptions() -> object:
    """botocore's loader of them. Each store would otherwise parse megabytes of JSON again. It holds no credentials."""
    from botocore.loaders import create_loader

    return create_loader(os.environ.get("AWS_DATA_PATH"))


def _code(error: BaseException) -> str | None:
    """S3's own error code, which s3fs leaves in the cause."""
    response = getattr(error.__cause__, "response", None) or {}
    code: str | None = response.get("Error", {}).get("Code")
    return code
