"""Advice for a benchmark, as a size to run under; and what the runs under it showed."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import median, stdev

from gpulake.base.quantities import counted, quantity
from gpulake.schemas.records.recommendation import Proof
from gpulake.schemas.records.run import Resources
from gpulake.schemas.telemetry.mig import IDLE, WHOLE
from gpulake.tasks.advise.sizing.benchmarks import PastRun, Row, usual_runs

_STEADY_STATS = ("value", "mean", "p50")  # Tails of a few runs are mostly noise.


def size_to_try(rows: Iterable[Row]) -> Resources:
    """From one container's rows for one term. CPU is held to its request, as on a full node."""
    size = Resources()
    for row in (row for row in rows if row["status"] == "ok"):
        size.container = row["container"]
        if row["resource"] == "gpu":
            size.mig_profile = None if row["mig_profile"] in (IDLE, WHOLE) else row["mig_profile"]
        else:
            size.requests[row["resource"]] = row["request_value"]
            size.limits[row["resource"]] = row["request_value" if row["resource"] == "cpu" else "limit_value"]
    return size


def proof_of(rows: Sequence[Row], runs: Sequence[PastRun], tolerance: float) -> dict[str, tuple[Proof, str]]:
    """By resource, for one container's rows for one term. The latest proof batch that bears on them decides:
    a success holds for any size as large, and a failure for any as small."""
    advised, batches = size_to_try(rows), defaultdict(list)
    for run in runs:
        if run.row["purpose"] == "proof" and run.row["status"] not in ("cancelled", "crashed"):
            batches[run.row["batch_id"]].append(run)
    for trials in reversed(batches.values()):
        tried = Resources.model_validate(trials[0].resources)
        if advised.container not in (None, tried.container) or tried.mig_profile not in (None, advised.mig_profile):
            continue
        outcome, words = _judge(trials, usual_runs(runs), tried, tolerance)
        pairs = [
            (advised.limits.get(name, math.inf), size)
            for name, size in tried.limits.items()
            if name in ("cpu", "memory")
        ]
        if all(now >= then if outcome == "proven" else now <= then for now, then in pairs):
            tested = [
                *(name for name in ("cpu", "memory") if name in tried.limits),
                *(["gpu"] if tried.mig_profile else []),
            ]
            return dict.fromkeys(tested, (outcome, f"{words} {tried.enforced or ''}".strip()))
    return {}


def _judge(trials: Sequence[PastRun], usual: Sequence[PastRun], size: Resources, tolerance: float) -> tuple[Proof, str]:
    for run in trials:
        if run.row["status"] != "succeeded":  # One that never started says nothing about the size.
            outcome: Proof = "refuted" if run.row["ended_at"] > run.row["started_at"] else "inconclusive"
            return outcome, f"Run {run.row['run_id']} did not succeed. {run.row['reason']}"
        if run.peak("memory") > size.limits.get("memory", math.inf) and not size.container:
            return (
                "refuted",
                f"Run {run.row['run_id']} peaked at {quantity(run.peak('memory'), 'bytes')}, over its limit.",
            )
    before, after = _figures(usual), _figures(trials)
    changes = []
    for key in before.keys() & after.keys():
        if level := median(before[key]):
            worse = (median(after[key]) - level) / abs(level) * (1 if key[-1] == "lower" else -1)
            spread = max(stdev(values) if len(values) > 1 else 0 for values in (before[key], after[key])) / abs(level)
            noise = 2 * spread * math.sqrt(1 / len(before[key]) + 1 / len(after[key]))
            changes.append(
                (worse > max(tolerance, noise), worse, " ".join(filter(None, key[:3])).removesuffix(" value"))
            )
    if not changes:
        return "inconclusive", "Its runs have no figure to compare."
    is_clear, worse, name = max(changes)
    words = (
        f"In {counted(len(trials), 'run')}, {name} was {abs(worse):.1%} {'worse' if worse > 0 else 'better'} than usual"
    )
    if worse <= tolerance:
        return "proven", f"{words}, and nothing fared worse."
    return ("refuted", f"{words}.") if is_clear else ("inconclusive", f"{words}, which is within its noise.")


def _figures(runs: Sequence[PastRun]) -> dict[tuple[str, str, str, str], list[float]]:
    """The tool's own, or else the duration."""
    found = defaultdict(list)
    for run in runs:
        usable = [one for one in run.results if one["better"] and not one["flag"] and one["stat"] in _STEADY_STATS]
        of_tool = [one for one in usable if one["origin"] == "tool"]
        for one in of_tool or [one for one in usable if one["metric"] == "duration_seconds"]:
            found[one["case_name"], one["metric"], one["stat"], one["better"]].append(one["value"])
    return found
