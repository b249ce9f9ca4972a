"""A fleet's GPU-hours: for a period that is asked about, and for each day that lands."""

from collections import defaultdict
from collections.abc import Callable, Collection
from functools import cache, partial

import pyarrow as pa
import pyarrow.compute as pc

from gpulake.base.logging import log
from gpulake.base.text import counted
from gpulake.base.times import DAY, HOUR, Window, now
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.schemas.records.job import StalledJob
from gpulake.schemas.tables import GPU_HOURS, STALLED_JOBS
from gpulake.tasks.advise.waste import FleetHours, count_gpu_hours, landed_prices, stalled_jobs, with_costs
from gpulake.tasks.engine import task
from gpulake.tasks.lake.daily import keep_sums, read_sums
from gpulake.tasks.lake.days import (
    MARGIN,
    FleetDay,
    LandedDay,
    land_day,
    landed_records,
    list_days,
    outdated_days,
    read_days,
)
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.models import Models, method_of_models
from gpulake.tasks.models.open_faults import OpenFaults

_WEEK = 7 * DAY
_HOURLY = "hourly_time"
_REPEATING = ("node", "gpu_uuid", "model", "workload_kind", "activity_signal", "owner_labels")


def read_gpu_hours(
    config: Config, period: Window, only_clusters: Collection[str] = (), with_hourly: bool = False
) -> FleetHours:
    """A whole day that has landed, and still holds, is read. Any other is worked out from `usage`."""
    period = in_whole_intervals(period)
    whole_days = Window(period.start // DAY * DAY, period.end // DAY * DAY + DAY)
    snapshot = Snapshot(config, whole_days.widened(MARGIN))
    faults = OpenFaults(config, period)
    tables: dict[str, dict[str, list[pa.Table]]] = defaultdict(lambda: defaultdict(list))
    collected: dict[str, set[int]] = defaultdict(set)
    # Parts of days come first, so that the memory that they take is free again for the rest.
    days = [day for day in list_days(snapshot) if period.start < day.window.end and day.start < period.end]
    days = [day for day in days if not only_clusters or day.cluster in only_clusters]
    for landed in read_days(snapshot, GPU_HOURS, sorted(days, key=lambda day: _is_within(day, period))):
        day = landed.day
        models = cache(partial(models_of_day, config, day.cluster, day.start, period, faults))
        rows = _hours_of(config, landed, period, models)
        if rows.num_rows:
            collected[day.cluster].update(_hours_within(day, _span_of(rows)))
            tables[day.cluster]["hours"].append(_compact(rows))
        if rows.num_rows and with_hourly:
            kept = _kept_hourly(snapshot, landed)
            tables[day.cluster][_HOURLY].append(models().table(_HOURLY) if kept is None else kept)
        for pool in (pa.default_memory_pool(), pa.system_memory_pool()):  # DuckDB's results are in the second.
            pool.release_unused()
    clusters = [
        Models(snapshot, cluster, period, period, {name: pa.concat_tables(parts) for name, parts in own.items()})
        for cluster, own in sorted(tables.items())
    ]
    return FleetHours(clusters, collected, period)


def _hours_of(config: Config, landed: LandedDay, period: Window, models: Callable[[], Models]) -> pa.Table:
    day, rows = landed
    if not (landed.holds and _are_within(rows, period)):
        rows = count_gpu_hours(models(), config.owner_labels)
    return with_costs(rows, day, config.advise.prices, landed.rows)


def _kept_hourly(snapshot: Snapshot, landed: LandedDay) -> pa.Table | None:
    made_from = landed.day.digest + method_of_models()
    return read_sums(snapshot.store, landed.day, _HOURLY, made_from) if landed.holds else None


def _compact(rows: pa.Table) -> pa.Table:
    """With each text that repeats kept once."""
    columns = {name: rows[name] for name in GPU_HOURS.schema.names}
    return pa.table(columns | {name: columns[name].dictionary_encode() for name in _REPEATING})


@task
def land_gpu_hours(config: Config) -> None:
    snapshot = Snapshot(config)
    count, faults = 0, OpenFaults(config)
    for landed in read_days(snapshot, GPU_HOURS, list_days(snapshot)):
        if not faults.follows_on(landed) and landed.rows is not None:
            landed = landed._replace(rows=landed.rows.replace_schema_metadata())  # Only its prices still hold.
        day = landed.day
        models = cache(partial(models_of_day, config, day.cluster, day.start, day.window, faults))
        rows = _hours_of(config, landed, day.window, models)
        is_in_report = day.window.end > now() - _WEEK
        if is_in_report and _kept_hourly(snapshot, landed) is None:
            keep_sums(snapshot.store, day, _HOURLY, day.digest + method_of_models(), models().table(_HOURLY))
        if not landed.holds or landed_prices(rows) != landed_prices(landed.rows):
            land_day(snapshot.store, GPU_HOURS, day, rows, faults.footer_of(day))
            count += 1
    if count:
        log.info(f"Landed {counted(count, 'day')} of {GPU_HOURS.name}")


@task
def land_stalled_jobs(config: Config) -> list[StalledJob]:
    """From the days of `gpu_hours`. Returns the past week's jobs that no recent day had shown stalled, each once."""
    snapshot = Snapshot(config)
    days = outdated_days(snapshot, STALLED_JOBS)
    if not days:
        return []
    recently = now() - _WEEK
    known = {job.key for job in landed_records(snapshot, STALLED_JOBS, Window(recently - _WEEK, now()))}

    news: dict[object, StalledJob] = {}
    for day in days:
        (hours,) = read_days(snapshot, GPU_HOURS, [day])
        if hours.rows is not None and hours.holds:
            stalled = list(stalled_jobs(GPU_HOURS.to_records(hours.rows.filter(pc.field("stalled_gpu_hours") > 0))))
            land_day(snapshot.store, STALLED_JOBS, day, STALLED_JOBS.from_records(stalled))
            news |= {job.key: job for job in stalled if job.stalled_until > recently and job.key not in known}
    return list(news.values())


def models_of_day(config: Config, cluster: str, start: int, period: Window, faults: OpenFaults) -> Models:
    """Of the day's part in a period. Any part looks as far around as the whole day does, so the parts add up to it."""
    around, part = (
        Window(start, start + DAY).widened(MARGIN),
        Window(max(start, period.start), min(start + DAY, period.end)),
    )
    return faults.given_to(Models(Snapshot(config, around), cluster, part, around), start)


def _span_of(rows: pa.Table) -> Window:
    return Window(pc.min(rows["first_seen"]).value, pc.max(rows["last_seen"]).value)


def _are_within(rows: pa.Table, period: Window) -> bool:
    return not rows.num_rows or (period.start <= _span_of(rows).start and _span_of(rows).end <= period.end)


def _is_within(day: FleetDay, period: Window) -> bool:
    return period.start <= day.start and day.window.end <= period.end


def _hours_within(day: FleetDay, period: Window) -> list[int]:
    return [hour for hour in day.hours if period.start < hour + HOUR and hour < period.end]


def in_whole_intervals(period: Window) -> Window:
    return Window(period.start // USAGE_INTERVAL * USAGE_INTERVAL, period.end // USAGE_INTERVAL * USAGE_INTERVAL)
