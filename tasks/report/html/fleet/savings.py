"""The section on what the changes to workloads have saved, and which of them hurt."""

from collections.abc import Sequence

from gpulake.base.text import counted
from gpulake.schemas.records.change import Change
from gpulake.tasks.lake.logs import LogTail
from gpulake.tasks.report.html.elements import Log, Section, Table, Tile
from gpulake.tasks.report.savings import SAVINGS_COLUMNS, describe_totals
from gpulake.tasks.report.tables import tabulate, written

_MOST_PATCHES = 20


def savings_section(changes: Sequence[Change]) -> Section | None:
    if not changes:
        return None
    harming = [change for change in changes if change.is_harming]
    costs = [change.saved_cost for change in changes if change.saved_cost is not None and change.followed_advice]
    saved = Tile("Saved on advice", written(sum(costs), "money"), f"by {counted(len(costs), 'change')}")
    has_prices = any(change.saved_cost is not None for change in changes)
    return Section(
        title="Changes",
        anchor="savings",
        clusters={change.cluster for change in changes},
        subtitle=describe_totals(changes),
        tiles=[
            Tile("Changes that hurt", f"{len(harming):,}", "and are still in place", "bad" if harming else ""),
            saved if has_prices else Tile(saved.label, "unknown", "set advise.prices"),
        ],
        parts=[
            Table("Of the past 30 days, harm first", tabulate(SAVINGS_COLUMNS, changes), "gpulake savings"),
            *(
                Log(
                    f"The patch that undoes it for {own.subject.title}",
                    "",
                    [LogTail("undo.yaml", (own.undo or "").splitlines())],
                )
                for own in harming[:_MOST_PATCHES]
            ),
        ],
    )
