"""Advice at one time, for the flow, the commands and the report."""

from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

from gpulake.base.logging import log
from gpulake.base.times import Window
from gpulake.schemas.choices import PolicyName
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.advice import Advice
from gpulake.schemas.records.capacity import Room
from gpulake.schemas.records.recommendation import Recommendation
from gpulake.schemas.resources import NodesByCluster
from gpulake.schemas.tables import CAPACITY, RECOMMENDATIONS
from gpulake.schemas.tables.columns import RecordTable
from gpulake.tasks.advise.capacity import measure_capacity
from gpulake.tasks.advise.capacity.gpu_nodes import read_gpu_nodes
from gpulake.tasks.advise.sizing import size_workloads
from gpulake.tasks.advise.terms import LONGEST
from gpulake.tasks.lake.advice import AdviceStamp, land_advice, time_to_judge
from gpulake.tasks.lake.query import Snapshot


class Adviser:
    """Each table is computed when it is first asked for."""

    def __init__(
        self, config: Config, as_of: datetime | None = None, policy: PolicyName | None = None, since: int | None = None
    ) -> None:
        """`since` begins the period of capacity's means and peaks."""
        self._config, self._since = config, since
        self.policy = policy or config.advise.policy
        question = config.advise.model_dump() | {"policy": self.policy, "since": since, "labels": config.owner_labels}
        self.stamp = AdviceStamp.of(time_to_judge(as_of), question)

    @cached_property
    def recommendations(self) -> list[Recommendation]:
        config = self._config
        return size_workloads(self._snapshot, config.advise, self.policy, self.stamp.as_of, config.owner_labels)

    @cached_property
    def capacity(self) -> list[Room]:
        return measure_capacity(self._snapshot, self.recommendations, self.stamp.as_of, self._since)

    @cached_property
    def gpu_nodes(self) -> NodesByCluster:
        return read_gpu_nodes(self._snapshot, self.stamp.as_of)

    def advice(self) -> Advice:
        return Advice(self.recommendations, self.capacity)

    def land(self, quietly: bool = False) -> None:
        advice = self.advice()
        self._land(RECOMMENDATIONS, advice.recommendations, quietly)
        self._land(CAPACITY, advice.capacity, quietly)

    def _land(self, table: RecordTable[Any], rows: Sequence[object], quietly: bool) -> None:
        is_new = land_advice(self._snapshot.store, table, rows, self.stamp)
        if not quietly:
            log.info(f"Landed {len(rows):,} rows of {table.name}" if is_new else f"{table.name}: landed already")

    @cached_property
    def _snapshot(self) -> Snapshot:
        start = self.stamp.as_of - 2 * LONGEST
        return Snapshot(self._config, Window(min(start, self._since or start), self.stamp.as_of))
