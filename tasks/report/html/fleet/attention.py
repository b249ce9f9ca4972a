"""What somebody should look at, of a fleet. A long list gives its first few, and says how many more there are."""

from collections.abc import Iterator, Sequence

from gpulake.base.text import counted
from gpulake.base.times import DAY, format_minute
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.advice import FleetFacts
from gpulake.schemas.records.capacity import Room
from gpulake.schemas.records.gpu_hours import Waste
from gpulake.schemas.records.recommendation import Recommendation
from gpulake.schemas.resources import amount
from gpulake.tasks.lake.keys import partitions_of
from gpulake.tasks.report.fleet import describe_finding, title_of
from gpulake.tasks.report.html.elements import OVERDUE, SYNTHETIC, Item
from gpulake.tasks.report.html.fleet.sizing import can_shrink, growing_first
from gpulake.tasks.report.savings import describe_harm
from gpulake.tasks.report.sizing import (
    advised_size,
    current_size,
    describe_replicas,
    describe_saving,
    describe_slowdown,
)
from gpulake.tasks.report.tables import written

_MOST_SIZES = 3
_MOST_FINDINGS = 5
_MOST_POOLS = 3
_SOON = 30 * DAY


def fleet_items(config: Config, as_of: int, fleet: FleetFacts) -> list[Item]:
    advice = fleet.advice
    sick = [
        Item("sick", describe_finding(finding), "health", finding.cluster in SYNTHETIC)
        for finding in fleet.checkup.findings
        if finding.is_of_hardware
    ]
    stalled = [
        Item("stalled", _describe_stall(row), "waste", row.cluster in SYNTHETIC)
        for row in sorted(fleet.waste["workload"], key=lambda row: -row.stalled_gpu_hours)
        if row.stalled_gpu_hours
    ]
    harm = [
        Item("harm", describe_harm(change), "savings", change.cluster in SYNTHETIC)
        for change in fleet.changes
        if change.is_harming
    ]
    return [
        *_first_few(harm, _MOST_FINDINGS, "change"),
        *_first_few(sick, _MOST_FINDINGS, "finding"),
        *_first_few(stalled, _MOST_FINDINGS, "job"),
        *_hours(config, as_of, fleet),
        *_first_few(list(_full_pools(advice.capacity, as_of)), _MOST_POOLS, "pool"),
        *_first_few(list(map(_growth, growing_first(advice.preferred))), _MOST_SIZES, "size"),
        *_savings(advice.preferred),
    ]


def _describe_stall(row: Waste) -> str:
    since = f", from {format_minute(row.stalled_since)} UTC on" if row.stalled_since else ""
    whose = f" of {row.user}" if row.user else ""
    hours = written(row.stalled_gpu_hours, "gpu_hours")
    return f"Job {title_of(row, 'workload')}{whose} was stalled for {hours} GPU-hours{since}."


def _first_few(items: Sequence[Item], most: int, noun: str) -> list[Item]:
    shown, left = list(items[:most]), items[most:]
    if left:
        is_synthetic = all(item.is_synthetic for item in left)
        shown.append(Item(left[0].kind, f"And {counted(len(left), f'more {noun}')}.", left[0].anchor, is_synthetic))
    return shown


def _hours(config: Config, as_of: int, fleet: FleetFacts) -> Iterator[Item]:
    profiles = fleet.landed_hours
    reported = {landed.profile for landed in profiles if landed.cluster == config.cluster}
    for profile in sorted(set(config.collect.profiles) - reported):
        yield Item("missing", f"No recent hour of {profile} has landed. Run `gpulake collect`.")
    if not profiles and fleet.newest_hour:
        newest = partitions_of(fleet.newest_hour)
        text = f"The fleet's newest hour is of {newest['dt']}, on {newest['cluster']}. Run `gpulake collect`."
        yield Item("missing", text, is_synthetic=newest["cluster"] in SYNTHETIC)
    for landed in profiles:
        counts = {"missing": landed.missing, "partial": landed.partial, "without data": landed.empty}
        words = [f"{counted(count, 'hour')} {what}" for what, count in counts.items() if count]
        if landed.last < as_of - OVERDUE:
            words.append(f"nothing since {format_minute(landed.last)} UTC")
        if words:
            text = f"{landed.profile} on {landed.cluster} has {', '.join(words)}."
            yield Item("missing", text, is_synthetic=landed.cluster in SYNTHETIC)


def _full_pools(rooms: Sequence[Room], as_of: int) -> Iterator[Item]:
    for room in rooms:
        pool = f"{room.resource} on {room.cluster} ({room.pool})"
        if room.pending and room.headroom is not None and room.pending > room.headroom:
            waiting, free = amount(room.pending, room.resource), amount(room.headroom, room.resource)
            yield Item("full", f"{pool} has {waiting} pending and {free} free.", "capacity", room.cluster in SYNTHETIC)
        elif room.runs_out_at and room.runs_out_at < as_of + _SOON:
            yield Item("full", f"{pool}: {room.forecast}", "capacity", room.cluster in SYNTHETIC)


def _growth(row: Recommendation) -> Item:
    text = f"{row.title} needs more {row.resource}: {current_size(row)} → {advised_size(row)}."
    if row.evidence.oom_kills:
        text += f" It had {counted(row.evidence.oom_kills, 'OOM kill')}."
    return Item("grow", text, "must-grow", row.cluster in SYNTHETIC)


def _savings(rows: Sequence[Recommendation]) -> Iterator[Item]:
    """The rows come with the largest saving first."""
    with_spare_replicas = [row for row in rows if row.replicas_needed]
    for row in with_spare_replicas[:_MOST_SIZES]:
        text = f"{describe_replicas(row)} That saves {describe_saving(row)}. {describe_slowdown(row) or ''}"
        yield Item("saving", text.strip(), "sizing", row.cluster in SYNTHETIC)
    too_large = [row for row in rows if can_shrink(row) and not row.replicas_needed]
    for row in too_large[:_MOST_SIZES]:
        text = f"{row.title}, {row.resource}: {current_size(row)} → {advised_size(row)} saves {describe_saving(row)}."
        yield Item("saving", f"{text} {describe_slowdown(row) or ''}".strip(), "can-shrink", row.cluster in SYNTHETIC)
