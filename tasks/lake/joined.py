"""A day of a small fleet's `usage` as one local file. Models read it in dozens of queries, and opening an object for
each profile and hour would be most of each one's time."""

import tempfile
from functools import lru_cache
from pathlib import Path

import duckdb

from gpulake.schemas.tables import USAGE
from gpulake.tasks.lake.sql_text import literal, select_from_files


class JoinedDay:
    """Its file goes when it does."""

    def __init__(self, root: str, keys: list[str]) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="gpulake-")
        self.path = literal(str(Path(self._folder.name, "usage.parquet")))
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
            connection.execute(f"COPY ({select_from_files(USAGE, root, keys)}) TO {self.path} (ROW_GROUP_SIZE 30000)")


@lru_cache(maxsize=64)
def joined_day(root: str, objects: tuple[tuple[str, str], ...]) -> JoinedDay:
    """`objects` has each one's key and checksum. A command's snapshots share the result."""
    return JoinedDay(root, [key for key, _ in objects])
