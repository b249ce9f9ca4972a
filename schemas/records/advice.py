"""One piece of advice, whole."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpulake.schemas.records.capacity import Room
from gpulake.schemas.records.recommendation import Recommendation


@dataclass(frozen=True)
class Advice:
    recommendations: Sequence[Recommendation]
    """The largest saving first."""
    capacity: Sequence[Room]

    @property
    def preferred(self) -> list[Recommendation]:
        """One term for each subject and resource."""
        return [row for row in self.recommendations if row.is_preferred]
