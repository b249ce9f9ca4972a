"""A fleet's sick GPUs: for a period that is asked about, for the report's week, and for each day that lands."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa

from gpulake.base.groups import grouped
from gpulake.base.logging import log
from gpulake.base.text import counted, listed
from gpulake.base.times import DAY, HOUR, Window, now
from gpulake.flows.steps.fleet_days import in_whole_intervals
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.declaring import from_json, to_json
from gpulake.schemas.records.finding import Checkup, GpuFinding
from gpulake.schemas.tables import GPU_HEALTH
from gpulake.tasks.advise.health import examine, most_urgent_first
from gpulake.tasks.engine import task
from gpulake.tasks.lake.daily import keep_sums, read_sums
from gpulake.tasks.lake.days import MARGIN, FleetDay, land_day, landed_records, list_days, outdated_days
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.lake.store import Store
from gpulake.tasks.models import Models, method_of_models
from gpulake.tasks.models.open_faults import OpenFaults

_WEEK = 7 * DAY
_CHECKUP = "checkup"


def examine_fleet(config: Config, period: Window) -> Checkup:
    snapshot = Snapshot(config, period.widened(MARGIN))
    return _together({models.cluster: examine(models) for models, _ in _clusters(snapshot, period)})


def examine_week(config: Config, week: Window, keeps: bool = False) -> Checkup:
    """A night's advice `keeps` what it finds. Its report takes that over, if the week still begins in the same hour
    and nothing else has changed."""
    snapshot = Snapshot(config, week.widened(MARGIN))
    clusters = _clusters(snapshot, week)
    return _together({models.cluster: _kept_or_new(snapshot.store, models, days, keeps) for models, days in clusters})


@task
def land_gpu_health(config: Config) -> list[GpuFinding]:
    """Returns the past week's findings that no recent day had shown before, each once."""
    snapshot = Snapshot(config)
    days = outdated_days(snapshot, GPU_HEALTH)
    if not days:
        return []
    recently = now() - _WEEK
    earlier = landed_records(snapshot, GPU_HEALTH, Window(recently - _WEEK, now()))
    known = {finding.key for finding in earlier}

    news, faults = [], OpenFaults(config, Window(days[0].start, days[-1].window.end))
    for day in days:
        models = _models_of(Snapshot(config, day.window.widened(MARGIN)), day.cluster, day.window, faults)
        findings = examine(models).findings
        land_day(snapshot.store, GPU_HEALTH, day, GPU_HEALTH.from_records(findings))
        for finding in findings:
            if finding.last_seen > recently and finding.key not in known:
                known.add(finding.key)
                news.append(finding)
    log.info(f"Landed {counted(len(days), 'day')} of {GPU_HEALTH.name}")
    return most_urgent_first(news)


def _clusters(snapshot: Snapshot, period: Window) -> Iterator[tuple[Models, list[FleetDay]]]:
    period = in_whole_intervals(period)
    faults = OpenFaults(snapshot.config, period)
    for cluster, days in sorted(grouped(list_days(snapshot), lambda day: day.cluster).items()):
        yield _models_of(snapshot, cluster, period, faults), days


def _models_of(snapshot: Snapshot, cluster: str, period: Window, faults: OpenFaults) -> Models:
    models = Models(snapshot, cluster, period, Window(period.start - MARGIN, period.end))
    return faults.given_to(models, period.start)


def _kept_or_new(store: Store, models: Models, days: Sequence[FleetDay], keeps: bool) -> Checkup:
    faults = models.table("earlier_faults").to_pylist()
    inputs = method_of_models(), models.period.start // HOUR, [day.digest for day in days], faults
    made_from = hashlib.sha256(repr(inputs).encode()).hexdigest()
    kept = read_sums(store, days[-1], _CHECKUP, made_from)
    if kept is not None:
        return from_json(Checkup, kept[_CHECKUP][0].as_py().encode())
    checkup = examine(models)
    if keeps:
        keep_sums(store, days[-1], _CHECKUP, made_from, pa.table({_CHECKUP: [to_json(checkup).decode()]}))
    return checkup


def _together(by_cluster: Mapping[str, Checkup]) -> Checkup:
    checkups = by_cluster.values()
    with_gpus = sum(bool(checkup.gpu_count) for checkup in checkups)
    unchecked = ((topic, cluster) for cluster, checkup in by_cluster.items() for topic in checkup.unchecked)
    return Checkup(
        findings=most_urgent_first(finding for checkup in checkups for finding in checkup.findings),
        gpu_count=sum(checkup.gpu_count for checkup in checkups),
        unchecked=[
            topic if len(lacking) >= with_gpus else f"{topic} on {listed(cluster for _, cluster in lacking)}"
            for topic, lacking in grouped(unchecked, lambda pair: pair[0]).items()
        ],
    )
