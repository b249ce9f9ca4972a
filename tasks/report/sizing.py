"""Recommendations as people read them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from gpulake.base.text import counted, quantity
from gpulake.base.times import format_minute
from gpulake.schemas.records.recommendation import Recommendation, Resource, SliceOption
from gpulake.schemas.resources import amount
from gpulake.schemas.templates import describe_parameters
from gpulake.tasks.advise.freeing import worth
from gpulake.tasks.report.tables import Column

_HELD_OUT_WORDS = {None: "", True: "fell short", False: "held"}

PROVISIONAL = "It rests on less than a day of history, so it may not have seen the day's peak."


def describe_term_ends(rows: Sequence[Recommendation]) -> str:
    return describe_cluster_times({row.cluster: row.window_end for row in rows if not row.benchmark})


def describe_cluster_times(times: Mapping[str, int]) -> str:
    """A fleet's rows can describe a time well before `as_of`."""
    return " ".join(f"{cluster} is described as of {format_minute(at)} UTC." for cluster, at in times.items())


def current_size(row: Recommendation) -> str:
    return describe_size(row.resource, row.current_profile, row.current_request, row.current_limit)


def advised_size(row: Recommendation) -> str:
    if row.status == "declined":
        return "declined; looks idle" if row.is_idle else "declined"
    size = describe_size(row.resource, row.mig_profile, row.request_value, row.limit_value)
    return f"{size} (provisional)" if row.is_provisional else size


def describe_replicas(row: Recommendation) -> str | None:
    """A sentence, for a workload that holds far more GPUs than its peak needs."""
    if not row.replicas_needed:
        return None
    return f"{row.title} could run {row.replicas_needed:,} of its {row.current_replicas:,.0f} replicas."


def describe_slowdown(row: Recommendation) -> str | None:
    """A sentence, for an advised option that could cost speed."""
    if row.replicas_needed and (row.slowdown_high or 1) > 1:
        return f"With fewer replicas, a request at the peak could take {row.slowdown_high:.2g}× as long."
    return describe_slowdown_on_slice(row)


def describe_slowdown_on_slice(row: Recommendation) -> str | None:
    option = next((own for own in row.options or () if own.mig_profile == row.mig_profile and not own.replicas), None)
    if not option or option.slowdown_high == 1:
        return None
    return (
        f"Slowdown on {row.mig_profile}: about {option.slowdown:.2g}× for steady work, and up to "
        f"{option.slowdown_high:.2g}× for a request in a burst."
    )


def describe_options(row: Recommendation) -> str | None:
    """A sentence, where there is a choice."""
    if not row.options or len(row.options) < 2:
        return None
    return f"Options: {'; '.join(_describe_option(row, option) for option in row.options)}."


def _describe_option(row: Recommendation, option: SliceOption) -> str:
    words = (
        f"{counted(option.replicas, 'replica') if option.replicas else option.mig_profile} {_slowdown_range(option)}"
    )
    if (option.saving or 0) <= 0:
        return words
    saved = describe_saving(replace(row, saving=option.saving, saving_per_month=option.saving_per_month))
    return f"{words}, saves {'' if row.is_advised(option) else 'up to '}{saved}"


def amount_freed(row: Recommendation) -> float | None:
    """A benchmark does not run all month, so it has no `saving`. Each of its runs frees this."""
    if row.benchmark and row.is_to_apply and row.current_request is not None and row.request_value is not None:
        return row.current_request - row.request_value
    return row.saving


def must_grow(row: Recommendation) -> bool:
    return row.is_short_of_memory or (amount_freed(row) or 0) < 0


def can_shrink(row: Recommendation) -> bool:
    saves = (amount_freed(row) or 0) > 0 or bool(row.replicas_needed)
    return saves and row.status == "ok" and not must_grow(row)


def worth_of(row: Recommendation) -> float:
    return worth(row.resource, amount_freed(row), row.saving_per_month)


def describe_freed(freed: Mapping[str, float]) -> str:
    """By resource. Growth is left out."""
    units = {"gpu": "GPUs", "cpu": "cores", "memory": "bytes"}
    return ", ".join(quantity(freed[name], unit) for name, unit in units.items() if freed.get(name, 0) > 0)


def describe_saving(row: Recommendation) -> str:
    if row.saving_per_month is not None:
        return f"{row.saving_per_month:,.2f} a month"
    freed = amount_freed(row)
    if freed is None:
        return ""
    words = quantity(freed, "GPUs") if row.resource == "gpu" else amount(freed, row.resource)
    return f"{words} a run" if row.benchmark else words


def _advice(row: Recommendation) -> str:
    if not row.replicas_needed:
        return advised_size(row)
    fewer = counted(row.replicas_needed, "replica")
    return fewer if row.mig_profile in (None, row.current_profile) else f"{fewer}, or {advised_size(row)}"


def _history_seen(row: Recommendation) -> str:
    return counted(row.evidence.runs, "run") if row.evidence.runs else f"{min(row.coverage or 0, 1):.0%}"


def _slowdown_range(choice: Recommendation | SliceOption) -> str:
    if choice.slowdown is None or choice.slowdown_high is None:
        return ""
    steady, high = f"{choice.slowdown:.2g}", f"{choice.slowdown_high:.2g}"
    return f"{steady}×" if steady == high else f"{steady} to {high}×"


def describe_size(resource: Resource, profile: str | None, request: float | None, limit: float | None) -> str:
    if resource == "gpu":
        several = f"{request:g} × " if request and request > 1 else ""
        return f"{several}{profile}" if profile else ""
    words = []
    if request is not None:
        words.append(amount(request, resource))
    if limit is not None:
        words.append(f"limit {amount(limit, resource)}")
    return ", ".join(words)


def _why(row: Recommendation) -> str:
    sentences = [row.reason, describe_slowdown(row), describe_options(row)]
    if row.is_provisional:
        sentences.append(PROVISIONAL)
    if row.setting:
        sentences.append(f"Set {row.setting}.")
    if row.is_short_of_memory and not row.benchmark:
        sentences.append("`gpulake savings` says whether a cut caused the kills, and how to undo it.")
    if row.proof:
        sentences.append(f"{row.proof.capitalize()}: {row.proof_detail}")
    return " ".join(filter(None, sentences))


SIZING_COLUMNS: list[Column[Recommendation]] = [
    Column("cluster", "cluster", priority="if_it_varies"),
    Column("workload", "title"),
    Column("owner", lambda row: describe_parameters(row.owner_labels or {})),
    Column("resource", "resource"),
    Column("term", "term"),
    Column("now", "current_request", words=current_size),
    Column("advised", "request_value", words=_advice),
    Column("peak", "peak_value", lambda row: "cores" if row.resource == "cpu" else "bytes"),
    Column("saves", lambda row: worth_of(row) or None, words=describe_saving),
    Column("slowdown", "slowdown_high", words=_slowdown_range),
    Column("held out", lambda row: "growing" if row.evidence.is_growing else _HELD_OUT_WORDS[row.held_out_breached]),
    Column("seen", lambda row: row.evidence.runs or row.coverage, words=_history_seen),
    Column("why", _why, priority="below"),
]
