"""Advice at one time, and the fleet's figures, for the flow, the commands and the report."""

from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

from gpulake.base.logging import log
from gpulake.base.times import DAY, Window, time_to_judge, to_datetime
from gpulake.flows.steps.checkups import examine_week
from gpulake.flows.steps.fleet_days import read_gpu_hours
from gpulake.flows.steps.job_facts import advise_recurring_jobs
from gpulake.flows.steps.savings import landed_or_read_changes
from gpulake.schemas.choices import PolicyName
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.advice import Advice, FleetFacts, Whose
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
from gpulake.tasks.advise.waste import BY_HOLDER, most_stalled_first
from gpulake.tasks.lake.advice import AdviceStamp, land_advice
from gpulake.tasks.lake.days import landed_hours
from gpulake.tasks.lake.keys import list_units, partitions_of
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.launch.git import pull_request
from gpulake.tasks.models import LONGEST

_WEEK = 7 * DAY
_FRESH_ADVICE = DAY
_CAPACITY_HISTORY = 60 * DAY
_MOST_PLOTTED = 50

_LANDED_ADVICE = """
    SELECT DISTINCT advice_id, epoch_ms(as_of) AS as_of FROM latest_recommendations
    UNION SELECT advice_id, epoch_ms(as_of) FROM latest_capacity"""


class Adviser:
    """Each table is computed when it is first asked for."""

    def __init__(
        self, config: Config, as_of: datetime | None = None, policy: PolicyName | None = None, since: int | None = None
    ) -> None:
        """`since` begins the period of capacity's means and peaks."""
        self._config, self._since, self._is_landing = config, since, False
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
        asking = None if self._is_landing else pull_request()  # What lands is everybody's advice.
        return size_workloads(
            self._snapshot, config.advise, self.policy, self.stamp.as_of, config.owner_labels, self._is_landing, asking
        )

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
        self._is_landing = True  # A command that only prints writes nothing.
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


def past_week(as_of: int) -> Window:
    """The one that `gpulake waste` and `gpulake health` look at by default."""
    end = as_of // USAGE_INTERVAL * USAGE_INTERVAL
    return Window(end - _WEEK, end)


def read_fleet(snapshot: Snapshot, config: Config, as_of: int) -> FleetFacts:
    hours = read_gpu_hours(config, past_week(as_of), with_hourly=True)
    totals = hours.totals()
    groupings = ["workload", "namespace", "model", *config.owner_labels]
    groupings += ["job"] * any(own.has_jobs for own in totals)
    groupings += ["account", "user"] * any(own.slurm_gpu_hours for own in totals)
    waste = {by: draw_up(hours, None, [by], config).rows for by in groupings}
    checkup, advice = examine_week(config, past_week(as_of)), read_advice(config, as_of)
    job_advice, changes = advise_recurring_jobs(config, as_of), landed_or_read_changes(snapshot, config, as_of)

    gpu_sizes = [row for row in advice.preferred if row.resource == "gpu"]
    plotted = [
        *(Whose(own.cluster) for own in totals),
        *(Whose.of_row(row) for by in BY_HOLDER for row in waste.get(by, ())[:_MOST_PLOTTED]),
        *(Whose.of_row(row) for row in most_stalled_first(waste["workload"])[:_MOST_PLOTTED]),
        *(Whose(own.cluster, "gpu", own.gpu_uuid) for own in checkup.findings[:_MOST_PLOTTED]),
        *map(Whose.of_workload, sorted(gpu_sizes, key=lambda row: -abs(row.saving or 0))[:_MOST_PLOTTED]),
        *(Whose.of_workload(own.subject) for own in changes[:_MOST_PLOTTED]),
        *(Whose(own.cluster, "job", name) for own in job_advice[:_MOST_PLOTTED] for name in own.job_ids),
    ]
    first_day = to_datetime(as_of - _CAPACITY_HISTORY).date()
    landed = landed_hours(snapshot, as_of - config.collect.horizon)
    return FleetFacts(
        totals=totals,
        waste=waste,
        hourly=hours.hourly_use(plotted),
        checkup=checkup,
        advice=advice,
        job_advice=job_advice,
        changes=changes,
        earlier_capacity=snapshot.rows(CAPACITY, "FROM capacity WHERE dt >= $1", [first_day]),
        gpu_nodes=read_gpu_nodes(snapshot, as_of),
        landed_hours=landed,
        newest_hour=max((snapshot if landed else Snapshot(config)).inventory.units(HARVESTS), default=None),
    )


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
