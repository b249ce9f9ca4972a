"""Recommendations and capacity as people read them."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from gpulake.base.quantities import GIB, quantity
from gpulake.base.times import format_time, from_datetime
from gpulake.schemas.resources import amount
from gpulake.schemas.templates import describe_parameters
from gpulake.tasks.report.markdown import markdown_table

Row = Mapping[str, Any]
R = TypeVar("R", bound=Row)
Cells = list[dict[str, str]]

# Rough cloud prices for an hour. They only order rows that have no price of their own, and are never shown.
_WEIGHTS = {"cpu": 0.03, "memory": 0.004 / GIB, "gpu": 2.5}
_MOST_ARTIFACT_ROWS = 50


def in_order(rows: Iterable[R]) -> list[R]:
    """The largest saving first, then what must grow, then what has no saving to show."""

    def worth(row: Row) -> tuple[bool, bool, float]:
        saving = row.get("saving")
        money = row.get("saving_per_month") or (saving or 0) * _WEIGHTS[row["resource"]] * 730
        return row["status"] != "ok", saving is None, -money

    return sorted(rows, key=lambda row: (worth(row), subject_of(row)))


def subject_of(row: Row) -> str:
    if row["benchmark"]:
        return " ".join(
            filter(None, [row["benchmark"], describe_parameters(json.loads(row["params"])), row["container"]])
        )
    return "/".join(filter(None, [row["namespace"], row["workload"], row["container"]]))


def recommendation_cells(rows: Sequence[Row]) -> Cells:
    has_clusters = len({row["cluster"] for row in rows}) > 1
    return [
        ({"cluster": row["cluster"]} if has_clusters else {})
        | {
            "workload": subject_of(row),
            "resource": row["resource"],
            "term": row["term"],
            "now": _size(row, "current_profile", "current_request", "current_limit"),
            "advised": _size(row, "mig_profile", "request_value", "limit_value") or _no_advice(row),
            "peak": amount(row["peak_value"], "cpu" if row["resource"] == "cpu" else "memory"),
            "saves": _saving(row),
            "held out": {None: "", True: "fell short", False: "held"}[row.get("held_out_breached")],
            "seen": _seen(row),
            "why": " ".join(filter(None, [row["reason"], row["setting"] and f"Set {row['setting']}.", _proof(row)])),
        }
        for row in rows
    ]


def capacity_cells(rows: Sequence[Row]) -> Cells:
    figures = ("allocatable", "requested", "used", "pending", "headroom", "largest_free", "advice_frees")
    return [
        {name: row[name] for name in ("cluster", "scheduler", "pool", "resource")}
        | {name.replace("_", " "): "" if row[name] is None else amount(row[name], row["resource"]) for name in figures}
        | {"note": " ".join(filter(None, [row["is_binding"] and "Binds first.", row["detail"]]))}
        for row in rows
    ]


def ends_of(rows: Sequence[Row], column: str) -> str:
    """Words for the time that a fleet's rows describe, which can be well before `as_of`."""
    ends = {row["cluster"]: from_datetime(row[column]) for row in rows if not row.get("benchmark")}
    return " ".join(f"{cluster} is described as of {format_time(end)[:-3]} UTC." for cluster, end in ends.items())


def recommendations_markdown(rows: Sequence[Row]) -> str:
    more = f"\nThe first {_MOST_ARTIFACT_ROWS} of {len(rows):,}." if len(rows) > _MOST_ARTIFACT_ROWS else ""
    return markdown_table(recommendation_cells(rows[:_MOST_ARTIFACT_ROWS])) + more


def capacity_markdown(rows: Sequence[Row]) -> str:
    return markdown_table(capacity_cells(rows))


def _size(row: Row, profile: str, request: str, limit: str) -> str:
    if row["resource"] == "gpu":
        several = f"{row[request]:g} × " if (row[request] or 0) > 1 else ""
        return f"{several}{row[profile]}" if row[profile] else ""
    words = [amount(row[request], row["resource"])] if row[request] is not None else []
    return ", ".join(words + ([f"limit {amount(row[limit], row['resource'])}"] if row[limit] is not None else []))


def _no_advice(row: Row) -> str:
    return "declined; looks idle" if row.get("is_idle") else "declined"


def _saving(row: Row) -> str:
    if row.get("saving_per_month") is not None:
        return f"{row['saving_per_month']:,.2f} a month"
    if row.get("saving") is None:
        return ""
    return quantity(row["saving"], "GPUs") if row["resource"] == "gpu" else amount(row["saving"], row["resource"])


def _seen(row: Row) -> str:
    if row["benchmark"]:
        return f"{(runs := json.loads(row['evidence'])['runs'])} run{'s' * (runs != 1)}"
    return f"{min(row['coverage'], 1):.0%}"


def _proof(row: Row) -> str | None:
    return f"{row['proof'].capitalize()}: {row['proof_detail']}" if row.get("proof") else None
