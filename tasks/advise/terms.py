"""The time that advice looks back over."""

from collections.abc import Iterator

from gpulake.base.times import Window
from gpulake.schemas.records.recommendation import TERMS
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.models import Models
from gpulake.tasks.models.values import QUARTER

LONGEST = max(TERMS.values()) + QUARTER  # Kruize's window includes both ends.

_NEWEST_HOURS = f"""
    SELECT cluster, epoch_ms(max(slot_end)) AS ends_at FROM harvests
    WHERE row_count > 0 AND epoch_ms(slot_start) < $1 AND epoch_ms(slot_end) > $1 - {LONGEST}
    GROUP BY ALL ORDER BY ALL"""


def models_of_clusters(snapshot: Snapshot, as_of: int) -> Iterator[Models]:
    """Terms end with each cluster's newest hour, since a fleet that is collected nightly is up to a day behind."""
    for newest in snapshot.sql(_NEWEST_HOURS, [as_of]).to_pylist():
        end = min(newest["ends_at"], as_of // QUARTER * QUARTER)
        longest_term = Window(end - LONGEST, end)
        yield Models(snapshot, newest["cluster"], longest_term, longest_term)
