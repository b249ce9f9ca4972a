"""The `advise` flow: recommendations and capacity, from the lake alone."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, Self

import pyarrow as pa

from gpulake.base.logging import log
from gpulake.base.times import Window
from gpulake.flows.runtime.configuration import current_config
from gpulake.flows.runtime.decorator import flow
from gpulake.schemas.config.settings import Config
from gpulake.schemas.fields import Time
from gpulake.schemas.records.recommendation import PolicyName
from gpulake.schemas.tables.advice import CAPACITY, RECOMMENDATIONS
from gpulake.tasks.advise.capacity import measure_capacity
from gpulake.tasks.advise.lookback import LONGEST
from gpulake.tasks.advise.sizing import size_workloads
from gpulake.tasks.engine.artifacts import attach_markdown
from gpulake.tasks.lake.advice import advice_id, as_advice, land_advice, time_to_judge
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.report.advice import capacity_markdown, in_order, recommendations_markdown


@flow("advise")
def advise(as_of: Time | None = None, policy: PolicyName | None = None) -> None:
    """Land what each workload and benchmark should request, and what each scheduler has room for.

    Args:
        as_of: Look at nothing later than this. By default, now.
        policy: In place of `advise.policy`.
    """
    advice = Advice.at(current_config(), as_of, policy)
    advice.land()
    attach_markdown(
        "recommendations", lambda: recommendations_markdown([row for row in advice.rows if row["is_preferred"]])
    )
    attach_markdown("capacity", lambda: capacity_markdown(advice.capacity.to_pylist()))


@dataclass
class Advice:
    """Each table is computed when it is first asked for."""

    config: Config
    as_of: int
    policy: PolicyName

    @classmethod
    def at(cls, config: Config, as_of: datetime | None, policy: PolicyName | None) -> Self:
        return cls(config, time_to_judge(as_of), policy or config.advise.policy)

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        return in_order(size_workloads(self._snapshot, self.config.advise, self.policy, self.as_of))

    @cached_property
    def recommendations(self) -> pa.Table:
        return as_advice(RECOMMENDATIONS, self.rows, self._id, self.as_of)

    @cached_property
    def capacity(self) -> pa.Table:
        return as_advice(CAPACITY, measure_capacity(self._snapshot, self.rows, self.as_of), self._id, self.as_of)

    def land(self, quietly: bool = False) -> None:
        for table, data in ((RECOMMENDATIONS, self.recommendations), (CAPACITY, self.capacity)):
            is_new = land_advice(self._snapshot.store, table, data, self._id, self.as_of)
            if not quietly:
                log.info(
                    f"Landed {data.num_rows:,} rows of {table.name}" if is_new else f"{table.name}: landed already"
                )

    @cached_property
    def _snapshot(self) -> Snapshot:
        return Snapshot(self.config, Window(self.as_of - 2 * LONGEST, self.as_of))

    @cached_property
    def _id(self) -> str:
        return advice_id(self.as_of, self.config.advise.model_dump() | {"policy": self.policy})
