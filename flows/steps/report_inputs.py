"""The fleet's figures and the advice for the report, each as its own command would give it now."""

from collections.abc import Collection
from typing import NamedTuple

from gpulake.base.times import DAY, Window, to_datetime
from gpulake.flows.steps.adviser import Adviser
from gpulake.flows.steps.fleet_days import examine_fleet, read_gpu_hours
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.advice import Advice
from gpulake.schemas.records.fleet_use import FleetUse, HourlyUse
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.schemas.tables.advice import CAPACITY, RECOMMENDATIONS
from gpulake.schemas.tables.fleet import HARVESTS
from gpulake.schemas.tables.runs import EXCLUSIONS, RUNS
from gpulake.tasks.advise.fleet.hourly_use import count_hourly_use
from gpulake.tasks.advise.lookback import LONGEST, Lookback
from gpulake.tasks.lake.days import MARGIN
from gpulake.tasks.lake.query import Snapshot

_WEEK = 7 * DAY
_FRESH_ADVICE = DAY

_LANDED_ADVICE = """
    SELECT DISTINCT advice_id, epoch_ms(as_of) AS as_of FROM latest_recommendations
    UNION SELECT advice_id, epoch_ms(as_of) FROM latest_capacity"""


class _LandedAdvice(NamedTuple):
    advice_id: str
    as_of: int


def read_fleet_use(config: Config, as_of: int) -> FleetUse:
    """Of the week that `gpulake waste` and `gpulake health` look at by default."""
    end = as_of // USAGE_INTERVAL * USAGE_INTERVAL
    week = Window(end - _WEEK, end)
    hours = read_gpu_hours(config, week)
    clusters = sorted({row.cluster for row in hours.rows})
    hourly = {cluster: _read_hourly_use(config, cluster, hours.collected[cluster], week) for cluster in clusters}
    return FleetUse(hours.rows, hours.collected, hourly, examine_fleet(config, week))


def _read_hourly_use(config: Config, cluster: str, collected: Collection[int], period: Window) -> list[HourlyUse]:
    """A day at a time, as `gpu_hours` is counted."""
    hourly = []
    for day in sorted({hour // DAY * DAY for hour in collected}):
        window = Window(max(day, period.start), min(day + DAY, period.end))
        around = window.widened(MARGIN)
        hourly += count_hourly_use(Lookback(Snapshot(config, around), cluster, around), window)
    return hourly


def read_advice(config: Config, as_of: int) -> Advice:
    """A large fleet's advice takes a minute to work out, so what has landed is used while it still holds."""
    snapshot = Snapshot(config, Window(as_of - LONGEST, as_of))
    landed = snapshot.rows(_LandedAdvice, _LANDED_ADVICE)
    if len(landed) == 1 and _still_holds(landed[0], snapshot, config, as_of):
        sizes = snapshot.records(RECOMMENDATIONS, "FROM latest_recommendations")
        return Advice(sizes, snapshot.records(CAPACITY, "FROM latest_capacity"))
    return Adviser(config, to_datetime(as_of)).advice()


def _still_holds(landed: _LandedAdvice, snapshot: Snapshot, config: Config, as_of: int) -> bool:
    if landed.as_of < as_of - _FRESH_ADVICE:
        return False
    has_same_settings = Adviser(config, to_datetime(landed.as_of)).stamp.advice_id == landed.advice_id
    commits = [commit for table in (RUNS, HARVESTS, EXCLUSIONS) for commit in snapshot.commits(table).values()]
    return has_same_settings and all(commit.modified <= landed.as_of for commit in commits)
