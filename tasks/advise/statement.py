"""A period's GPU-hours as a statement that can be booked: in cents, with a total that its rows add up to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpulake.base.groups import grouped
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.gpu_hours import Waste
from gpulake.tasks.advise.waste import FleetHours, most_unused_first

_HOURS = tuple(f"{kind}_gpu_hours" for kind in ("held", "busy", "unused", "stalled", "unmeasured", "unpriced"))
_MONEY = ("held_cost", "unused_cost", "charged_cost", "previous_held_cost")
_ADDING_UP = (*_HOURS, *_MONEY, "mean_gpus", "previous_held_gpu_hours")


@dataclass(frozen=True)
class Statement:
    rows: Sequence[Waste]
    total: Waste | None
    """None without rows."""

    def with_total(self) -> list[Waste]:
        return [*self.rows, self.total] if self.total else []


def draw_up(
    hours: FleetHours,
    earlier: FleetHours | None,
    by: Sequence[str],
    config: Config,
    across_clusters: bool = False,
    spread: bool = False,
) -> Statement:
    """`earlier` has the period before, if that is wanted."""
    rows = hours.add_up(by, config.advise.target_utilization, config.owner_labels)
    if spread:
        rows = _with_unallocated_spread(rows)
    if earlier:
        previous = earlier.add_up(by, config.advise.target_utilization, config.owner_labels)
        rows = _beside_previous(rows, previous, hours.no_hours())
    return _rounded(most_unused_first(_across_clusters(rows) if across_clusters else rows))


def _rounded(rows: Sequence[Waste]) -> Statement:
    for name in _MONEY:
        cents = in_cents([getattr(row, name) for row in rows])
        rows = [_with(row, {name: amount}) for row, amount in zip(rows, cents, strict=True)]
    if not rows:
        return Statement([], None)
    rows = _with_unused_within_held(rows)
    total = replace(_sum_of(rows), group=dict.fromkeys(rows[0].group), is_unallocated=False, is_total=True)
    sums = {name: getattr(total, name) for name in _MONEY}
    rounded = {name: round(amount, 2) for name, amount in sums.items() if amount is not None}
    return Statement(rows, _with(replace(total, namespace=None), rounded))


def _with_unused_within_held(rows: Sequence[Waste]) -> list[Waste]:
    """Rounding can put the cost of a row's unused hours a cent above that of all. The busiest row takes that cent."""
    spare = [round((row.held_cost or 0) - (row.unused_cost or 0), 2) for row in rows]
    moves = [min(own, 0) for own in spare]
    moves[spare.index(max(spare))] -= sum(moves)
    return [
        replace(row, unused_cost=round((row.unused_cost or 0) + move, 2)) if move else row
        for row, move in zip(rows, moves, strict=True)
    ]


def in_cents(amounts: Sequence[float | None]) -> list[float | None]:
    """They add up to their rounded sum, since the cents that are left over go to the largest remainders."""
    exact = np.array([amount or 0 for amount in amounts], float) * 100
    cents = np.floor(exact.round(6))
    left_over = round(round(float(exact.sum()), 4)) - int(cents.sum())
    cents[np.argsort(cents - exact, kind="stable")[:left_over]] += 1
    return [None if amount is None else own / 100 for amount, own in zip(amounts, cents.tolist(), strict=True)]


def _with_unallocated_spread(rows: Sequence[Waste]) -> list[Waste]:
    """What a cluster's unallocated GPUs cost goes to its holders, in proportion to their own cost. In a cluster that
    has no holder with a cost, it stays where it is."""
    factors = {}
    for cluster, own in grouped(rows, lambda row: row.cluster).items():
        of_holders = sum(row.held_cost or 0 for row in own if not row.is_unallocated)
        if of_holders:
            factors[cluster] = sum(row.held_cost or 0 for row in own) / of_holders

    def charged(row: Waste) -> float | None:
        if row.held_cost is None or row.cluster not in factors:
            return row.held_cost
        return 0 if row.is_unallocated else row.held_cost * factors[row.cluster]

    return [replace(row, charged_cost=charged(row)) for row in rows]


def _across_clusters(rows: Sequence[Waste]) -> list[Waste]:
    merged = grouped(rows, lambda row: _key(replace(row, cluster=None)))
    return [replace(own[0] if len(own) == 1 else _sum_of(own), cluster=None) for own in merged.values()]


def _beside_previous(rows: Sequence[Waste], previous: Sequence[Waste], nothing: Waste) -> list[Waste]:
    """What only the period before had gets a row too, so that both columns add up. `nothing` is a row of this period
    without hours."""
    earlier = {_key(row): row for row in previous}
    coverage = {row.cluster: row.coverage for row in rows}
    previous_coverage = {row.cluster: row.coverage for row in previous}
    keys = set(map(_key, rows))
    gone = (
        replace(
            nothing,
            cluster=row.cluster,
            namespace=row.namespace,
            group=row.group,
            is_unallocated=row.is_unallocated,
            coverage=coverage.get(row.cluster, 0),
        )
        for key, row in earlier.items()
        if key not in keys
    )

    def compared(row: Waste) -> Waste:
        row = replace(row, previous_coverage=previous_coverage.get(row.cluster, 0))
        if before := earlier.get(_key(row)):
            return replace(row, previous_held_gpu_hours=before.held_gpu_hours, previous_held_cost=before.held_cost)
        return replace(row, previous_held_gpu_hours=0 if row.previous_coverage else None)

    return [compared(row) for row in (*rows, *gone)]


def _key(row: Waste) -> tuple[object, ...]:
    return row.cluster, row.namespace, row.is_unallocated, *row.group.values()


def _sum_of(rows: Sequence[Waste]) -> Waste:
    """It is as well covered as the least of them. What does not add up, such as a peak, is left out."""
    first = rows[0]
    signals = {signal for row in rows for signal in (row.activity_signal or "").split(", ") if signal}
    sums: dict[str, Any] = {name: _sum_of_known(getattr(row, name) for row in rows) for name in _ADDING_UP}
    return Waste(
        cluster=first.cluster if all(row.cluster == first.cluster for row in rows) else None,
        namespace=first.namespace,
        group=first.group,
        is_unallocated=first.is_unallocated,
        activity_signal=", ".join(sorted(signals)),
        period_start=first.period_start,
        period_end=first.period_end,
        coverage=min(row.coverage for row in rows),
        previous_coverage=min(
            (row.previous_coverage for row in rows if row.previous_coverage is not None), default=None
        ),
        **sums,
    )


def _sum_of_known(amounts: Iterable[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None


def _with(row: Waste, fields: dict[str, Any]) -> Waste:
    return replace(row, **fields)
