"""The section on which of a fleet's hours have landed."""

from gpulake.base.text import counted
from gpulake.base.times import format_minute
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.advice import FleetFacts, LandedHours
from gpulake.tasks.lake.keys import partitions_of
from gpulake.tasks.report.html.elements import OVERDUE, SYNTHETIC, Evidence, Item, Note, Section, Table, anchor_of
from gpulake.tasks.report.tables import Column, tabulate

_ANCHOR = "collection"
_COLUMNS: list[Column[LandedHours]] = [
    Column("profile", "profile"),
    Column("cluster", "cluster"),
    Column("from", "first", "minute"),
    Column("to", "last", "minute"),
    *(Column[LandedHours](name, name, "whole") for name in ("hours", "missing", "partial")),
    Column("without data", "empty", "whole"),
]


def collection_section(config: Config, as_of: int, fleet: FleetFacts) -> Section | None:
    landed = fleet.landed_hours
    reported = {own.profile for own in landed if own.cluster == config.cluster}
    items = [
        Item("missing", f"No recent hour of {profile} has landed.", _ANCHOR)
        for profile in sorted(set(config.collect.profiles) - reported)
    ]
    if not landed and fleet.newest_hour:
        newest = partitions_of(fleet.newest_hour)
        text = f"The fleet's newest hour is of {newest['dt']}, on {newest['cluster']}."
        items.append(Item("missing", text, _ANCHOR, is_synthetic=newest["cluster"] in SYNTHETIC))
    notes = [Note(item.text) for item in items]
    anchors = [anchor_of("hours", own.cluster, own.profile) for own in landed]
    for own, anchor in zip(landed, anchors, strict=True):
        if lacks := _describe_lack(own, as_of):
            text = f"{own.profile} on {own.cluster} has {lacks}."
            items.append(Item("missing", text, anchor, is_synthetic=own.cluster in SYNTHETIC))
    if not (landed or items):
        return None
    table = Table("Hours that have landed", tabulate(_COLUMNS, landed), evidence=list(map(Evidence, anchors)))
    return Section(
        title="Collection",
        anchor=_ANCHOR,
        clusters={own.cluster for own in landed},
        answer="`gpulake collect` fetches the hours that are missing." if items else "No hour is missing.",
        parts=[*notes, table],
        items=items,
    )


def _describe_lack(landed: LandedHours, as_of: int) -> str:
    counts = {"missing": landed.missing, "partial": landed.partial, "without data": landed.empty}
    words = [f"{counted(count, 'hour')} {what}" for what, count in counts.items() if count]
    if landed.last < as_of - OVERDUE:
        words.append(f"nothing since {format_minute(landed.last)} UTC")
    return ", ".join(words)
