"""Advice for a benchmark, as a size to run under; and what the runs under it showed."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import median, stdev
from typing import NamedTuple

from gpulake.base.groups import grouped
from gpulake.base.text import counted, quantity
from gpulake.schemas.config.settings import Advise
from gpulake.schemas.gpu.nvidia import product_label
from gpulake.schemas.gpu.nvidia.mig import IDLE, WHOLE, card_of
from gpulake.schemas.records.recommendation import TERMS, Proof, Recommendation
from gpulake.schemas.records.steps import Resources
from gpulake.schemas.records.verdict import Figure
from gpulake.schemas.resources import GpuNode
from gpulake.tasks.advise.node_layouts import strategy_to_use
from gpulake.tasks.advise.sizing.past_runs import PastRun, unstarved, usual_runs

_STEADY_STATS = ("value", "mean", "p50")  # Tails of a few runs are mostly noise.
_LIMITED = ("cpu", "memory")


class _Finding(NamedTuple):
    proof: Proof
    detail: str
    slowdown: float | None = None
    """Of the figure that fared worst, as a ratio of times."""


class _Change(NamedTuple):
    """Of one figure, from the usual runs to the trials."""

    is_clear: bool
    worse_ratio: float
    name: str
    slowdown: float


def size_to_try(rows: Iterable[Recommendation]) -> Resources:
    """From one container's rows for one term. CPU is held to its request, as on a full node."""
    container = mig_profile = None
    requests: dict[str, float] = {}
    limits: dict[str, float] = {}
    for row in rows:
        if row.request_value is None:
            continue
        container = row.container
        if row.resource == "gpu":
            mig_profile = None if row.mig_profile in (IDLE, WHOLE) else row.mig_profile
            continue
        requests[row.resource] = row.request_value
        limit = row.request_value if row.resource == "cpu" else row.limit_value
        if limit is not None:
            limits[row.resource] = limit
    return Resources(container=container, requests=requests, limits=limits, mig_profile=mig_profile)


def size_on_cluster(rows: Sequence[Recommendation], nodes: Sequence[GpuNode]) -> Resources:
    """As `size_to_try`, with its slice asked for as the MIG strategy of `nodes` requires."""
    size = size_to_try(rows)
    model = next((row.gpu_model for row in rows if row.resource == "gpu"), None)
    if size.mig_profile and model and strategy_to_use(nodes, card_of(model)) == "single":
        return replace(size, gpu_product=product_label(model, size.mig_profile))
    return size


def with_proofs(rows: Sequence[Recommendation], runs: Sequence[PastRun], settings: Advise) -> Iterator[Recommendation]:
    """One container's rows, each with what the proofs among `runs` showed of it."""
    findings = {term: _findings(size_to_try(row for row in rows if row.term == term), runs, settings) for term in TERMS}
    for row in rows:
        finding = findings[row.term].get(row.resource)
        yield _with_finding(row, finding) if finding else row


def _with_finding(row: Recommendation, finding: _Finding) -> Recommendation:
    row = replace(row, proof=finding.proof, proof_detail=finding.detail)
    if row.resource != "gpu" or finding.slowdown is None:
        return row
    words = f"It took {finding.slowdown:.3g} times as long"
    if row.slowdown and row.slowdown_high:
        words += f", against an estimate of {row.slowdown:.3g}, and {row.slowdown_high:.3g} at worst"
    return replace(row, proof_detail=f"{finding.detail} {words}.", measured_slowdown=round(finding.slowdown, 3))


def _findings(advised: Resources, runs: Sequence[PastRun], settings: Advise) -> dict[str, _Finding]:
    """By resource. The latest proof batch that bears on the advised size decides."""
    proofs = (run for run in runs if run.row.purpose == "proof" and not run.row.was_stopped)
    batches = grouped(proofs, lambda run: run.row.batch_id)
    for trials in reversed(batches.values()):
        tried = trials[0].row.resources or Resources()
        if advised.container not in (None, tried.container) or tried.mig_profile not in (None, advised.mig_profile):
            continue
        accepted_slowdown = settings.max_slowdown if tried.mig_profile else None
        finding = _judge(trials, unstarved(usual_runs(runs)), tried, settings.proof_tolerance, accepted_slowdown)
        if _bears_on(advised, tried, finding.proof):
            tested = [resource for resource in _LIMITED if resource in tried.limits]
            if tried.mig_profile:
                tested.append("gpu")
            return dict.fromkeys(tested, finding._replace(detail=f"{finding.detail} {tried.enforced or ''}".strip()))
    return {}


def _bears_on(advised: Resources, tried: Resources, proof: Proof) -> bool:
    """A success holds for any size as large, and a failure for any as small."""
    limits = [(advised.limits.get(name, math.inf), tried.limits[name]) for name in _LIMITED if name in tried.limits]
    if proof == "proven":
        return all(advised_limit >= tried_limit for advised_limit, tried_limit in limits)
    return all(advised_limit <= tried_limit for advised_limit, tried_limit in limits)


def _judge(
    trials: Sequence[PastRun],
    usual: Sequence[PastRun],
    size: Resources,
    tolerance: float,
    accepted_slowdown: float | None,
) -> _Finding:
    for run in trials:
        row = run.row
        if row.status != "succeeded":  # One that never started says nothing about the size.
            proof: Proof = "refuted" if row.ended_at > row.started_at else "inconclusive"
            return _Finding(proof, f"Run {row.run_id} did not succeed. {row.reason}")
        if run.peak("memory") > size.limits.get("memory", math.inf) and not size.container:
            peak = quantity(run.peak("memory"), "bytes")
            return _Finding("refuted", f"Run {row.run_id} peaked at {peak}, over its limit.")

    changes = list(_changes(_figures(usual), _figures(trials), tolerance))
    if not changes:
        return _Finding("inconclusive", "Its runs have no figure to compare.")
    worst, slowdown = max(changes), max(change.slowdown for change in changes)
    direction = "worse" if worst.worse_ratio > 0 else "better"
    words = f"In {counted(len(trials), 'run')}, {worst.name} was {abs(worst.worse_ratio):.1%} {direction} than usual"
    if worst.worse_ratio <= tolerance:
        return _Finding("proven", f"{words}, and nothing fared worse.", slowdown)
    if accepted_slowdown and slowdown <= accepted_slowdown:
        return _Finding("proven", f"{words}, which advise.max_slowdown allows.", slowdown)
    if worst.is_clear:
        return _Finding("refuted", f"{words}.", slowdown)
    return _Finding("inconclusive", f"{words}, which is within its noise.", slowdown)


def _changes(
    usual: Mapping[Figure, Sequence[float]], trials: Mapping[Figure, Sequence[float]], tolerance: float
) -> Iterator[_Change]:
    for figure in usual.keys() & trials.keys():
        before, after = usual[figure], trials[figure]
        level = median(before)
        if not level:
            continue
        rise = (median(after) - level) / abs(level)
        worse_ratio = rise if figure.better == "lower" else -rise
        spread = max(stdev(values) if len(values) > 1 else 0 for values in (before, after)) / abs(level)
        noise = 2 * spread * math.sqrt(1 / len(before) + 1 / len(after))
        slowdown = 1 + rise if figure.better == "lower" else 1 / max(1 + rise, 1e-6)  # Half the rate is twice the time.
        yield _Change(worse_ratio > max(tolerance, noise), worse_ratio, str(figure), slowdown)


def _figures(runs: Sequence[PastRun]) -> dict[Figure, list[float]]:
    """The tool's own, or else the duration."""
    values = defaultdict(list)
    for run in runs:
        usable = {
            Figure(
                result.origin, result.case_name, result.metric, result.stat, result.unit, result.better
            ): result.value
            for result in run.results
            if result.better and result.value is not None and not result.flag and result.stat in _STEADY_STATS
        }
        of_tool = [figure for figure in usable if figure.origin == "tool"]
        for figure in of_tool or [figure for figure in usable if figure.metric == "duration_seconds"]:
            values[figure].append(usable[figure])
    return values
