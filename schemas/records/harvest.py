"""What is known about one profile's hour. The footer of the hour's samples holds it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from gpulake.base.times import HOUR, MINUTE, Window, format_time, to_datetime
from gpulake.schemas.records.run import Health, Record
from gpulake.schemas.telemetry.catalogue import Metric

HarvestStatus = Literal["ok", "partial", "no_data"]

USAGE_INTERVAL = 5 * MINUTE


class Harvest(Record):
    cluster: str
    profile: str
    start: int
    profile_digest: str
    margin: int
    queries: list[Health] = []
    metrics: dict[str, Metric] = {}
    types: dict[str, str] = {}

    @property
    def window(self) -> Window:
        return Window(self.start, self.start + HOUR)

    @property
    def unit(self) -> str:
        """The hour's place under each table's folder."""
        at = to_datetime(self.start)
        return f"dt={at:%Y-%m-%d}/cluster={self.cluster}/profile={self.profile}/{at:%H}"

    @property
    def row_count(self) -> int:
        return sum(query.row_count for query in self.queries)

    @property
    def problems(self) -> list[Health]:
        return [query for query in self.queries if query.status in ("partial", "failed")]

    @property
    def status(self) -> HarvestStatus:
        return "partial" if self.problems else "ok" if self.row_count else "no_data"

    def __str__(self) -> str:
        return f"{self.profile} {format_time(self.start)[:-3]}"


@dataclass(frozen=True)
class HourOutcome:
    """What `collect` did about an hour."""

    hour: Harvest
    result: HarvestStatus | Literal["present", "outdated", "incomplete", "unsettled", "kept", "failed"]
    row_count: int = 0
    flagged: int = 0
    detail: str | None = None

    @classmethod
    def of_landed(cls, hour: Harvest, commit_row: Mapping[str, Any]) -> "HourOutcome":
        if commit_row["status"] == "partial":
            return cls(hour, "incomplete")
        return cls(hour, "present" if commit_row["profile_digest"] == hour.profile_digest else "outdated")
