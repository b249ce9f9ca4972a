"""Advice at one time, and the fleet's figures, for the flow, the commands and the report."""

from collections.abc import Collection, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

from gpulake.base.logging import log
from gpulake.base.times import DAY, Window, to_datetime
from gpulake.flows.steps.fleet_days import examine_fleet, models_of_day, read_gpu_hours
from gpulake.flows.steps.savings import landed_or_read_changes
from gpulake.schemas.choices import PolicyName
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.advice import Advice, FleetFacts, HourlyUse
from gpulake.schemas.records.capacity import Room
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.schemas.records.recommendation import Recommendation
from gpulake.schemas.resources import NodesByCluster
from gpulake.schemas.tables import CAPACITY, EXCLUSIONS, HARVESTS, JOBS, RECOMMENDATIONS, RUNS
from gpulake.schemas.tables.columns import RecordTable
from gpulake.tasks.advise.capacity import measure_capacity
from gpulake.tasks.advise.capacity.gpu_nodes import read_gpu_nodes
from gpulake.tasks.advise.sizing import size_workloads
from gpulake.tasks.advise.statement import draw_up
from gpulake.tasks.lake.advice import AdviceStamp, land_advice, time_to_judge
from gpulake.tasks.lake.days import landed_hours
from gpulake.tasks.lake.keys import list_units, partitions_of
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.models import LONGEST
from gpulake.tasks.models.open_faults import OpenFaults

_WEEK = 7 * DAY
_FRESH_ADVICE = DAY
_CAPACITY_HISTORY = 60 * DAY

_LANDED_ADVICE = """
    SELECT DISTINCT advice_id, epoch_ms(as_of) AS as_of FROM latest_recommendations
    UNION SELECT advice_id, epoch_ms(as_of) FROM latest_capacity"""


class Adviser:
    """Each table is computed when it is first asked for."""

    def __init__(
        self, config: Config, as_of: datetime | None = None, policy: PolicyName | None = None, since: int | None = None
    ) -> None:
        """`since` begins the period of capacity's means and peaks."""
        self._config, self._since = config, since
        self.policy = policy or config.advise.policy
        question = config.advise.model_dump(mode="json") | {
            "policy": self.policy,
            "since": since,
            "labels": config.owner_labels,
        }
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

    def clusters_with_pods(self) -> set[str]:
        """At any time, so that it does not depend on what is asked."""
        hours = map(partitions_of, list_units(self._snapshot.store, HARVESTS))
        with_state = {hour["cluster"] for hour in hours if hour["profile"] == "kube-state"}
        return with_state | {row.cluster for row in self.recommendations if row.workload_kind}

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


class _LandedAdvice(NamedTuple):
    advice_id: str
    as_of: int


def report_snapshot(config: Config, as_of: int) -> Snapshot:
    return Snapshot(config, Window(as_of - max(config.collect.horizon, LONGEST) - DAY, as_of))


def read_fleet(snapshot: Snapshot, config: Config, as_of: int) -> FleetFacts:
    """Of the week that `gpulake waste` and `gpulake health` look at by default."""
    end = as_of // USAGE_INTERVAL * USAGE_INTERVAL
    week = Window(end - _WEEK, end)
    hours = read_gpu_hours(config, week)
    totals = hours.totals()
    hourly = {own.cluster: _read_hourly_use(config, own.cluster, hours.collected[own.cluster], week) for own in totals}
    groupings = ["workload", "namespace", "model", *config.owner_labels]
    groupings += ["job"] * any(own.has_jobs for own in totals)
    groupings += ["account", "user"] * any(own.slurm_gpu_hours for own in totals)
    first_day = to_datetime(as_of - _CAPACITY_HISTORY).date()
    landed = landed_hours(snapshot, as_of - config.collect.horizon)
    return FleetFacts(
        totals=totals,
        waste={by: draw_up(hours, None, [by], config).rows for by in groupings},
        hourly=hourly,
        checkup=examine_fleet(config, week),
        advice=read_advice(config, as_of),
        changes=landed_or_read_changes(snapshot, config, as_of),
        earlier_capacity=snapshot.rows(CAPACITY, "FROM capacity WHERE dt >= $1", [first_day]),
        gpu_nodes=read_gpu_nodes(snapshot, as_of),
        landed_hours=landed,
        newest_hour=max((snapshot if landed else Snapshot(config)).inventory.units(HARVESTS), default=None),
    )


def _read_hourly_use(config: Config, cluster: str, collected: Collection[int], period: Window) -> list[HourlyUse]:
    """A day at a time, as `gpu_hours` is counted."""
    hourly, faults = [], OpenFaults(config, period)
    for day in sorted({hour // DAY * DAY for hour in collected}):
        hourly += models_of_day(config, cluster, day, period, faults).rows(HourlyUse, "hourly_use")
    return hourly


def read_advice(config: Config, as_of: int) -> Advice:
    """A large fleet's advice takes a minute to work out, so what has landed is used while it still holds."""
    snapshot = Snapshot(config, Window(as_of - LONGEST, as_of))
    landed = snapshot.rows(_LandedAdvice, _LANDED_ADVICE)
    if len(landed) == 1 and _still_holds(landed[0], snapshot, config, as_of):
        sizes = snapshot.rows(RECOMMENDATIONS, "FROM latest_recommendations")
        return Advice(sizes, snapshot.rows(CAPACITY, "FROM latest_capacity"))
    return Adviser(config, to_datetime(as_of)).advice()


def _still_holds(landed: _LandedAdvice, snapshot: Snapshot, config: Config, as_of: int) -> bool:
    if landed.as_of < as_of - _FRESH_ADVICE:
        return False
    has_same_settings = Adviser(config, to_datetime(landed.as_of)).stamp.advice_id == landed.advice_id
    commits = [
        commit for table in (RUNS, HARVESTS, EXCLUSIONS, JOBS) for commit in snapshot.inventory.units(table).values()
    ]
    return has_same_settings and all(commit.modified <= landed.as_of for commit in commits)
