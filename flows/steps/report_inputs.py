"""The fleet's figures and the advice for the report, each as its own command would give it now."""

from collections.abc import Collection
from typing import NamedTuple

from gpulake.base.times import DAY, Window, to_datetime
from gpulake.flows.steps.adviser import Adviser
from gpulake.flows.steps.fleet_days import examine_fleet, models_around, read_gpu_hours
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.advice import Advice, FleetFacts, HourlyUse, LandedHours
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.schemas.tables import CAPACITY, EXCLUSIONS, HARVESTS, RECOMMENDATIONS, RUNS
from gpulake.tasks.advise.capacity.gpu_nodes import read_gpu_nodes
from gpulake.tasks.advise.terms import LONGEST
from gpulake.tasks.lake.query import Snapshot

_WEEK = 7 * DAY
_FRESH_ADVICE = DAY
_CAPACITY_HISTORY = 60 * DAY

_LANDED_HOURS = """
    SELECT cluster, profile, epoch_ms(min(slot_start)) AS first, epoch_ms(max(slot_end)) AS last, count(*) AS hours,
        count(*) FILTER (status = 'partial') AS partial, count(*) FILTER (status = 'no_data') AS empty
    FROM harvests WHERE epoch_ms(slot_end) > $1 GROUP BY ALL ORDER BY ALL"""
_LANDED_ADVICE = """
    SELECT DISTINCT advice_id, epoch_ms(as_of) AS as_of FROM latest_recommendations
    UNION SELECT advice_id, epoch_ms(as_of) FROM latest_capacity"""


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
    clusters = sorted({row.cluster for row in hours.rows})
    hourly = {cluster: _read_hourly_use(config, cluster, hours.collected[cluster], week) for cluster in clusters}
    first_day = to_datetime(as_of - _CAPACITY_HISTORY).date()
    landed_hours = snapshot.rows(LandedHours, _LANDED_HOURS, [as_of - config.collect.horizon])
    return FleetFacts(
        hours=hours.rows,
        collected=hours.collected,
        hourly=hourly,
        checkup=examine_fleet(config, week),
        advice=_read_advice(config, as_of),
        earlier_capacity=snapshot.rows(CAPACITY, "FROM capacity WHERE dt >= $1", [first_day]),
        gpu_nodes=read_gpu_nodes(snapshot, as_of),
        landed_hours=landed_hours,
        newest_hour=max((snapshot if landed_hours else Snapshot(config)).inventory.units(HARVESTS), default=None),
    )


def _read_hourly_use(config: Config, cluster: str, collected: Collection[int], period: Window) -> list[HourlyUse]:
    """A day at a time, as `gpu_hours` is counted."""
    hourly = []
    for day in sorted({hour // DAY * DAY for hour in collected}):
        window = Window(max(day, period.start), min(day + DAY, period.end))
        hourly += models_around(config, cluster, window).rows(HourlyUse, "hourly_use")
    return hourly


def _read_advice(config: Config, as_of: int) -> Advice:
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
    commits = [commit for table in (RUNS, HARVESTS, EXCLUSIONS) for commit in snapshot.inventory.units(table).values()]
    return has_same_settings and all(commit.modified <= landed.as_of for commit in commits)
