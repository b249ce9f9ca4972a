"""The section on sizing. It has every row of `gpulake recommend`, and those that need action come first."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from gpulake.base.text import counted
from gpulake.schemas.records.recommendation import Recommendation
from gpulake.schemas.resources import NodesByCluster
from gpulake.tasks.report.html.benchmark.batch import varying_names
from gpulake.tasks.report.html.elements import Section, Table, Tile
from gpulake.tasks.report.html.fleet.sizing_charts import layout_charts, size_charts
from gpulake.tasks.report.sizing import SIZING_COLUMNS, describe_term_ends
from gpulake.tasks.report.tables import tabulate


@dataclass(frozen=True)
class _Group:
    title: str
    note: str
    rows: Sequence[Recommendation]
    needs_action: bool = False
    """Then no row of it is folded away."""

    @property
    def anchor(self) -> str:
        """Empty if it has no table."""
        return self.title.lower().replace(" ", "-") if self.rows else ""


def must_grow(row: Recommendation) -> bool:
    return _was_killed_for_memory(row) or (row.saving or 0) < 0


def can_shrink(row: Recommendation) -> bool:
    saves = (row.saving or 0) > 0 or bool(row.replicas_needed)
    return saves and row.status == "ok" and not must_grow(row)


def growing_first(rows: Sequence[Recommendation]) -> list[Recommendation]:
    """Those that must grow: what was killed for memory, and then the largest growth. The rows come in the other
    order, with the largest saving first."""
    return sorted(filter(must_grow, reversed(rows)), key=lambda row: not _was_killed_for_memory(row))


def sizing_section(rows: Sequence[Recommendation], nodes: NodesByCluster) -> Section | None:
    if not rows:
        return None
    rows = _with_varying_parameters(rows)
    clusters = {row.cluster for row in rows}
    not_growing = [row for row in rows if not must_grow(row)]
    declined = [row for row in not_growing if row.status == "declined"]
    unchanged = [row for row in not_growing if row.status == "ok" and not can_shrink(row)]
    groups = [
        _Group("Must grow", "killed for memory, or asks for too little", growing_first(rows), needs_action=True),
        _Group("Declined", "no advice; each row says why", declined, needs_action=True),
        _Group("Can shrink", "the largest saving first", list(filter(can_shrink, rows))),
        _Group("No saving", "advice that frees nothing", unchanged),
    ]
    drawn = dict(zip(map(id, rows), tabulate(SIZING_COLUMNS, rows), strict=True))
    tables = [
        Table(
            group.title,
            [drawn[id(row)] for row in group.rows],
            "gpulake recommend",
            group.anchor,
            may_fold=not group.needs_action,
        )
        for group in groups
    ]
    size_count = counted(len(rows), "size")
    return Section(
        title="Sizing",
        anchor="sizing",
        clusters=clusters,
        subtitle=f"{size_count} of CPU, memory and GPU. Policy: {rows[0].policy}. {describe_term_ends(rows)}",
        tiles=[Tile(group.title, f"{len(group.rows):,}", group.note, anchor=group.anchor or None) for group in groups],
        parts=[size_charts(rows), layout_charts(rows, nodes), *tables],
    )


def _with_varying_parameters(rows: Sequence[Recommendation]) -> list[Recommendation]:
    """A benchmark's rows are titled by only the parameters that tell them apart."""
    settings = defaultdict(list)
    for row in rows:
        settings[row.benchmark].append(json.loads(row.params or "{}"))
    varying = {benchmark: varying_names(own) for benchmark, own in settings.items()}
    shortened = []
    for row in rows:
        params = json.loads(row.params or "{}")
        kept = {name: value for name, value in params.items() if name in varying[row.benchmark]}
        shortened.append(replace(row, params=json.dumps(kept)))
    return shortened


def _was_killed_for_memory(row: Recommendation) -> bool:
    has_higher_limit = (row.limit_value or 0) > (row.current_limit or 0)
    return bool(row.evidence.oom_kills and has_higher_limit)
