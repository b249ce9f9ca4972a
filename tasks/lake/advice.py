"""Landing advice. It can be computed again, so it does not go through the spool."""

import hashlib
import tempfile
from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import pyarrow as pa

from gpulake.base.text import compact_json
from gpulake.base.times import SECOND, from_datetime, now, to_datetime
from gpulake.schemas.records.run import run_id
from gpulake.schemas.tables.columns import Table
from gpulake.tasks.engine import task
from gpulake.tasks.lake.keys import key_of
from gpulake.tasks.lake.parquet import write_table
from gpulake.tasks.lake.store import Store


def time_to_judge(as_of: datetime | None) -> int:
    """Never in the future, or that advice would stay the latest whatever landed after it."""
    return min(from_datetime(as_of), now()) if as_of else now()


def advice_id(as_of: int, asked: object) -> str:
    """The same question lands once. Ids sort by time."""
    return run_id(as_of, f"{as_of % SECOND:03}{hashlib.sha256(compact_json(asked).encode()).hexdigest()[:9]}")


def as_advice(table: Table, rows: Iterable[Mapping[str, Any]], identity: str, as_of: int) -> pa.Table:
    return table.build({**row, "advice_id": identity, "as_of": as_of} for row in rows)


@task
def land_advice(store: Store, table: Table, data: pa.Table, identity: str, as_of: int) -> bool:
    """False if it was there already. Advice with no rows lands too, and so replaces the latest."""
    with tempfile.TemporaryDirectory() as folder:
        write_table(path := Path(folder, "advice.parquet"), data, {})
        return store.create(key_of(table, f"dt={to_datetime(as_of):%Y-%m-%d}/{identity}"), path)
