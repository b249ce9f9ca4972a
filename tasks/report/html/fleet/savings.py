"""The section on what the changes to workloads have saved, and which of them hurt."""

from gpulake.base.times import Window
from gpulake.schemas.records.advice import FleetFacts, Whose
from gpulake.schemas.records.change import Change
from gpulake.schemas.records.recommendation import Recommendation
from gpulake.tasks.report.html.elements import (
    MOST_ROWS,
    SYNTHETIC,
    Code,
    Evidence,
    Item,
    Section,
    Table,
    anchor_of,
    left_out_of,
)
from gpulake.tasks.report.html.strips import held_and_busy, use_of
from gpulake.tasks.report.savings import SAVINGS_COLUMNS, describe_totals
from gpulake.tasks.report.tables import tabulate


def changes_section(fleet: FleetFacts) -> Section | None:
    changes = fleet.changes
    if not changes:
        return None
    sizes = {(row.subject, str(row.resource)): row for row in fleet.advice.preferred}
    table = Table(
        "Of the past 30 days, harm first",
        tabulate(SAVINGS_COLUMNS, changes[:MOST_ROWS]),
        "gpulake savings",
        evidence=[_evidence(fleet, own, sizes.get((own.subject, own.resource))) for own in changes[:MOST_ROWS]],
        left_out=left_out_of(changes),
    )
    return Section(
        title="Changes that were made",
        anchor="savings",
        clusters={change.cluster for change in changes},
        answer=describe_totals(changes),
        parts=[table],
        items=[_item(change) for change in changes if change.is_harming],
    )


def _item(change: Change) -> Item:
    text = f"{change.subject.title} changed its {change.resource}. {change.harm}"
    return Item("harm", text, anchor_of("change", change.key), is_synthetic=change.cluster in SYNTHETIC)


def _evidence(fleet: FleetFacts, change: Change, size: Recommendation | None) -> Evidence:
    marks = {"the change": Window(change.changed_at, change.changed_at)}
    plots = use_of(size, marks) if size else []
    if change.resource in ("gpu", "replicas"):
        plots += held_and_busy(fleet.hourly.get(Whose.of_workload(change.subject), ()), marks)
    code = [Code("The patch to undo it", change.undo)] if change.undo else []
    return Evidence(anchor_of("change", change.key), plots, code)
