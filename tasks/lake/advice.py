"""Landing advice. It can be computed again, so it does not go through the spool."""

import hashlib
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Self, TypeVar

import pyarrow as pa

from gpulake.base.text import compact_json
from gpulake.base.times import SECOND, from_datetime, now, to_datetime
from gpulake.schemas.records.run import run_id
from gpulake.schemas.tables.record_table import RecordTable
from gpulake.tasks.engine import task
from gpulake.tasks.lake.keys import key_of
from gpulake.tasks.lake.parquet import write_table
from gpulake.tasks.lake.store import Store

R = TypeVar("R")


@dataclass(frozen=True)
class AdviceStamp:
    """Tells one piece of advice from another. The same question lands once, and ids sort by time."""

    advice_id: str
    as_of: int

    @classmethod
    def of(cls, as_of: int, question: object) -> Self:
        digest = hashlib.sha256(compact_json(question).encode()).hexdigest()
        return cls(run_id(as_of, f"{as_of % SECOND:03}{digest[:9]}"), as_of)

    def table(self, table: RecordTable[R], rows: Iterable[R]) -> pa.Table:
        return table.from_records(rows, advice_id=self.advice_id, as_of=self.as_of)


def time_to_judge(as_of: datetime | None) -> int:
    """Never in the future, or that advice would stay the latest whatever landed after it."""
    return min(from_datetime(as_of), now()) if as_of else now()


@task
def land_advice(store: Store, table: RecordTable[R], rows: Sequence[R], stamp: AdviceStamp) -> bool:
    """False if it was there already. Advice with no rows lands too, and so replaces the latest."""
    unit = f"dt={to_datetime(stamp.as_of):%Y-%m-%d}/{stamp.advice_id}"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "advice.parquet")
        write_table(path, stamp.table(table, rows), {})
        return store.create(key_of(table, unit), path)
