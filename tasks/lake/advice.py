"""Landing advice and exclusions. Both can be given again, so they do not go through the spool."""

import hashlib
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

import pyarrow as pa

from gpulake.base.text import compact_json
from gpulake.base.times import SECOND, now
from gpulake.schemas.records.commits import Exclusion
from gpulake.schemas.records.run import run_id
from gpulake.schemas.tables import EXCLUSIONS
from gpulake.schemas.tables.columns import RecordTable
from gpulake.tasks.engine import task
from gpulake.tasks.lake.keys import key_of
from gpulake.tasks.lake.parquet import put_table
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.lake.store import Store
from gpulake.tasks.lake.store.base import date_folder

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


@task
def land_advice(store: Store, table: RecordTable[R], rows: Sequence[R], stamp: AdviceStamp) -> bool:
    """False if it was there already. Advice with no rows lands too, and so replaces the latest."""
    unit = f"{date_folder(stamp.as_of)}/{stamp.advice_id}"
    return put_table(store.create, key_of(table, unit), stamp.table(table, rows))


def set_excluded(snapshot: Snapshot, identity: str, is_excluded: bool, reason: str | None) -> None:
    """It takes a run out of every answer, or lets it back in. No landed object changes."""
    (latest,) = snapshot.sql("SELECT epoch_ms(max(changed_at)) FROM exclusions WHERE run_id = $1", [identity])[0]
    at = max(now(), (latest.as_py() or 0) + 1)  # It must come last, even from a machine whose clock is behind.
    row = Exclusion(run_id=identity, changed_at=at, is_excluded=is_excluded, reason=reason)
    unit = f"{date_folder(at)}/{run_id(at, secrets.token_hex(4))}"
    put_table(snapshot.store.create, key_of(EXCLUSIONS, unit), EXCLUSIONS.from_records([row]))
