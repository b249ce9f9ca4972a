"""Taking a run out of every answer, and letting it back in. No landed object changes."""

import secrets
import tempfile
from pathlib import Path

from gpulake.base.times import now, to_datetime
from gpulake.schemas.records.exclusion import Exclusion
from gpulake.schemas.records.run import run_id
from gpulake.schemas.tables.runs import EXCLUSIONS
from gpulake.tasks.lake.keys import key_of
from gpulake.tasks.lake.parquet import write_table
from gpulake.tasks.lake.query import Snapshot


def set_excluded(snapshot: Snapshot, identity: str, is_excluded: bool, reason: str | None) -> None:
    latest = snapshot.sql("SELECT epoch_ms(max(changed_at)) FROM exclusions WHERE run_id = $1", [identity])[0][
        0
    ].as_py()
    at = max(now(), (latest or 0) + 1)  # It must come last, even from a machine whose clock is behind.
    row = Exclusion(run_id=identity, changed_at=at, is_excluded=is_excluded, reason=reason)
    unit = f"dt={to_datetime(at):%Y-%m-%d}/{run_id(at, secrets.token_hex(4))}"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "exclusion.parquet")
        write_table(path, EXCLUSIONS.from_records([row]), {})
        snapshot.store.create(key_of(EXCLUSIONS, unit), path)
