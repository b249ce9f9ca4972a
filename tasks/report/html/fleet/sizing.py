"""The sections on what workloads and Slurm's jobs should ask for, each with its use and the lines to copy."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from gpulake.base.groups import grouped
from gpulake.base.text import counted, listed
from gpulake.schemas.gpu.nvidia.mig import IDLE
from gpulake.schemas.records.advice import FleetFacts, Whose
from gpulake.schemas.records.job import JobAdvice
from gpulake.schemas.records.recommendation import Recommendation, Subject
from gpulake.schemas.templates import varying_names
from gpulake.tasks.advise.freeing import worth
from gpulake.tasks.report.html.elements import (
    MOST_ROWS,
    SYNTHETIC,
    Code,
    Evidence,
    Item,
    Saving,
    Section,
    Table,
    Tile,
    anchor_of,
    left_out_of,
)
from gpulake.tasks.report.html.fleet.layouts import layout_charts
from gpulake.tasks.report.html.strips import held_and_busy, use_of
from gpulake.tasks.report.job import JOB_ADVICE_COLUMNS, describe_job_saving
from gpulake.tasks.report.patches import patches, replicas_patch
from gpulake.tasks.report.sizing import (
    SIZING_COLUMNS,
    advised_size,
    amount_freed,
    can_shrink,
    current_size,
    describe_freed,
    describe_saving,
    describe_term_ends,
    must_grow,
    worth_of,
)
from gpulake.tasks.report.tables import tabulate, written

_RESOURCES = {"cpu": "CPU", "memory": "memory", "gpu": "GPU"}


def sizing_section(fleet: FleetFacts) -> Section | None:
    rows = _with_varying_parameters(fleet.advice.preferred)
    if not rows:
        return None
    by_workload = grouped(rows, _workload_of)
    savings = {key: saving for key, own in by_workload.items() if (saving := _saving_of(own))}

    def largest_first(row: Recommendation) -> tuple[float, str, float]:
        saving = savings.get(_workload_of(row))
        return -(saving.worth if saving else 0), row.workload or "", -worth_of(row)

    growing = sorted(filter(must_grow, rows), key=lambda row: (not row.is_short_of_memory, worth_of(row)))
    others = [row for row in rows if not must_grow(row) and not can_shrink(row)]
    groups = {
        "Must grow": growing,
        "Can shrink": sorted(filter(can_shrink, rows), key=largest_first),
        "Declined": [row for row in others if row.status == "declined"],
        "Can stay": [row for row in others if row.status == "ok"],
    }
    tables = [
        Table(
            title,
            tabulate(SIZING_COLUMNS, own[:MOST_ROWS]),
            "gpulake recommend",
            title.lower().replace(" ", "-") if own else "",
            evidence=[_evidence(fleet, row, by_workload[_workload_of(row)]) for row in own[:MOST_ROWS]],
            left_out=left_out_of(own),
            is_terse=title != "Declined",
        )
        for title, own in groups.items()
    ]
    cost = -sum(row.saving_per_month or 0 for row in growing)
    notes = [f"for {written(cost, 'money')} a month" if cost > 0 else "", "", "each row says why", ""]
    return Section(
        title="What to request",
        anchor="sizing",
        clusters={row.cluster for row in rows},
        subtitle=f"{counted(len(rows), 'size')}. Policy: {rows[0].policy}. {describe_term_ends(rows)}",
        tiles=[
            Tile(table.title, f"{len(own):,}", note, anchor=table.anchor)
            for table, own, note in zip(tables, groups.values(), notes, strict=True)
        ],
        parts=[*tables[:2], layout_charts(rows, fleet.gpu_nodes), *tables[2:]],
        items=list(map(_growth, growing)),
        savings=list(savings.values()),
    )


def jobs_section(fleet: FleetFacts) -> Section | None:
    advised = fleet.job_advice
    if not advised:
        return None
    table = Table(
        "Recurring jobs, the largest saving first",
        tabulate(JOB_ADVICE_COLUMNS, advised[:MOST_ROWS]),
        "gpulake recommend",
        evidence=[_evidence_of_job(fleet, own) for own in advised[:MOST_ROWS]],
        left_out=left_out_of(advised),
    )
    return Section(
        title="What Slurm jobs should request",
        anchor="jobs",
        clusters={own.cluster for own in advised},
        parts=[table],
        savings=[_saving_of_job(own) for own in advised if own.saving],
    )


def _workload_of(row: Recommendation) -> Subject:
    """What one patch changes."""
    return Subject(row.cluster, row.namespace, row.workload, row.workload_kind, None, row.benchmark, row.params)


def _anchor(row: Recommendation) -> str:
    return anchor_of("size", row.subject, row.resource)


def _growth(row: Recommendation) -> Item:
    text = f"{row.title}: {_RESOURCES[row.resource]} {current_size(row)} → {advised_size(row)}"
    kills = counted(row.evidence.oom_kills, "OOM kill") if row.evidence.oom_kills else ""
    return Item("grow", text, _anchor(row), kills, row.cluster in SYNTHETIC)


def _saving_of(rows: Sequence[Recommendation]) -> Saving | None:
    """Of one workload, less what must grow. It runs fewer replicas or changes its sizes, and never both."""
    changed = [row for row in rows if row.replicas_needed] or [row for row in rows if amount_freed(row)]
    leading = max(filter(can_shrink, changed), key=worth_of, default=None)
    if not leading or sum(map(worth_of, changed)) <= 0:
        return None
    freed: dict[str, float] = defaultdict(float)
    for row in changed:
        freed[row.resource] += amount_freed(row) or 0
    per_month = None if leading.saving_per_month is None else sum(row.saving_per_month or 0 for row in changed)
    amount = describe_freed(freed) if per_month is None else f"{written(per_month, 'money')} a month"
    return Saving(
        text=f"{_workload_of(leading).title}: {_describe_step([row for row in changed if can_shrink(row)])}",
        anchor=_anchor(leading),
        amount=describe_saving(leading) if leading.benchmark else amount,
        worth=0 if leading.benchmark else sum(map(worth_of, changed)),
        per_month=per_month,
        freed={} if leading.benchmark else freed,
        is_synthetic=leading.cluster in SYNTHETIC,
    )


def _describe_step(rows: Sequence[Recommendation]) -> str:
    """With what it costs in speed."""
    steps = []
    for row in (row for row in rows if row.resource == "gpu"):
        slower = f", up to {row.slowdown_high:.2g}× as slow" if round(row.slowdown_high or 1, 1) > 1 else ""
        if row.replicas_needed:
            steps.append(f"run {row.replicas_needed:,} of its {row.current_replicas:,.0f} replicas{slower}")
        else:
            steps.append("give up its idle GPU" if row.mig_profile == IDLE else f"move to {row.mig_profile}{slower}")
    if smaller := listed(_RESOURCES[row.resource] for row in rows if row.resource != "gpu"):
        steps.append(f"request less {smaller}")
    return "; ".join(dict.fromkeys(steps)) + " (provisional)" * any(row.is_provisional for row in rows)


def _evidence(fleet: FleetFacts, row: Recommendation, of_workload: Sequence[Recommendation]) -> Evidence:
    plots, code = use_of(row), []
    if row.resource == "gpu":
        plots = [*held_and_busy(fleet.hourly.get(Whose.of_workload(row), ())), *plots]
    if row.replicas_needed:
        code.append(Code("The patch", replicas_patch(row)))
    elif (must_grow(row) or can_shrink(row)) and (patch := patches(of_workload, fleet.gpu_nodes).strip()):
        code.append(Code("The patch", patch))
    return Evidence(_anchor(row), plots, code)


def _saving_of_job(advice: JobAdvice) -> Saving:
    return Saving(
        text=f"Slurm job {advice.job_name} of {advice.user}: ask for fewer GPUs",
        anchor=anchor_of("job", advice.job_ids),
        amount=describe_job_saving(advice),
        worth=worth("gpu", advice.saving, advice.saving_per_month),
        per_month=advice.saving_per_month,
        freed={"gpu": advice.saving},
        is_synthetic=advice.cluster in SYNTHETIC,
    )


def _evidence_of_job(fleet: FleetFacts, advice: JobAdvice) -> Evidence:
    hourly = [hour for name in advice.job_ids for hour in fleet.hourly.get(Whose(advice.cluster, "job", name), ())]
    code = [Code("The lines for its script", "\n".join(advice.directives))] if advice.directives else []
    return Evidence(anchor_of("job", advice.job_ids), held_and_busy(hourly), code)


def _with_varying_parameters(rows: Sequence[Recommendation]) -> list[Recommendation]:
    """A benchmark's rows are titled by only the parameters that tell them apart."""
    shortened = []
    for benchmark, own in grouped(rows, lambda row: row.benchmark).items():
        if not benchmark:
            shortened += own
            continue
        settings = [json.loads(row.params or "{}") for row in own]
        varying = varying_names(settings)
        for row, params in zip(own, settings, strict=True):
            shortened.append(
                replace(row, params=json.dumps({name: params[name] for name in params if name in varying}))
            )
    return shortened
