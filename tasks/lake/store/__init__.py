"""Where a lake lives: a folder or S3."""

from gpulake.tasks.lake.store.base import Stat, Store
from gpulake.tasks.lake.store.folder import FolderStore
from gpulake.tasks.lake.store.s3 import S3Store, s3_endpoint

__all__ = ["FolderStore", "S3Store", "Stat", "Store", "open_store", "s3_endpoint"]


def open_store(url: str) -> Store:
    """`url` is an absolute path or an S3 URL. Nothing is contacted yet."""
    return S3Store(url, s3_endpoint()) if url.startswith("s3://") else FolderStore(url)
