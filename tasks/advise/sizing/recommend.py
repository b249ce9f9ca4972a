"""From what is known of a workload to its rows of `recommendations`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gpulake.base.quantities import GIB, counted, quantity
from gpulake.base.text import compact_json
from gpulake.base.times import DAY, HOUR, format_duration
from gpulake.schemas.config.settings import Prices
from gpulake.schemas.records.recommendation import TERMS, PolicyName, Resource, Sizing, Subject, declined
from gpulake.schemas.telemetry.mig import IDLE, WHOLE, card_of
from gpulake.tasks.advise.lookback import INTERVAL
from gpulake.tasks.advise.sizing.history import Rows, Workload
from gpulake.tasks.advise.sizing.policies import POLICIES
from gpulake.tasks.advise.sizing.policies.headroom import cpu_need
from gpulake.tasks.advise.sizing.policy import LiveSizes, Policy, Question
from gpulake.tasks.advise.sizing.slices import is_idle, need_of

_COLUMNS: dict[Resource, str] = {"cpu": "cpu_max", "memory": "memory_max", "gpu": "memory_max"}
_HOURS_A_MONTH = 730
_HELD_OUT_SHARE = 0.25
_CPU_TOLERANCE = 0.1  # A percentile expects to be passed some of the time; this much more often is falling short.


def recommend(workload: Workload, name: PolicyName, live_sizes: LiveSizes, prices: Prices) -> Iterator[dict[str, Any]]:
    """A row for each term and resource of which anything was seen."""
    policy, subject = POLICIES[name], workload.subject
    names = {key: getattr(subject, key) for key in Subject.__dataclass_fields__}
    is_gone = not subject.benchmark and subject.workload_kind != "CronJob" and not _has_run_today(workload)
    for term in TERMS:
        question = Question(workload, term, live_sizes, workload.end)
        for resource, column in _COLUMNS.items():
            history = workload.gpu and workload.gpu.rows if resource == "gpu" else workload.compute
            if not history or not (peak := (rows := question.in_term(history)).peak(column)):
                continue
            thin = policy.too_thin(question, history, column)
            sizing = declined(thin) if thin else getattr(policy, resource)(question)
            count = rows.count(column)
            row = names | {
                "term": term,
                "policy": name,
                "resource": resource,
                "status": sizing.status,
                "is_thin": bool(thin),
                "current_request": workload.requests.get(resource),
                "current_limit": workload.limits.get(resource),
                "request_value": sizing.request_value,
                "limit_value": sizing.limit_value,
                "peak_value": peak.value,
                "mig_profile": sizing.mig_profile,
                "setting": sizing.setting,
                "reason": sizing.reason,
                "coverage": None if subject.benchmark else count * INTERVAL / TERMS[term],
                "mean_replicas": workload.replicas.get(term),
                "current_replicas": workload.replicas.get("now"),
                "window_end": workload.end,
            }
            evidence = sizing.evidence | {"runs" if subject.benchmark else "intervals": count}
            if resource == "gpu":
                row |= _about_the_gpu(workload, rows)
                evidence["gpus_per_node"] = workload.gpu and workload.gpu.per_node
            if sizing.status == "ok":
                row["held_out"], row["held_out_breached"] = _held_out(policy, question, resource, rows)
            if is_gone:
                row["reason"] = f"{sizing.reason} It has not run in the last day, so no saving is counted."
            else:
                row |= _saving(row, prices)
            yield row | {"evidence": compact_json(evidence | {"role": workload.role})}


def _has_run_today(workload: Workload) -> bool:
    histories = [workload.compute, *([workload.gpu.rows] if workload.gpu else [])]
    return any(rows.between(workload.end - DAY, workload.end) for rows in histories)


def _about_the_gpu(workload: Workload, rows: Rows) -> dict[str, Any]:
    use = workload.gpu
    assert use
    card = card_of(use.model)
    profile = card and card.profile(use.profile)
    share = card.share(profile) if card and profile else None if use.profile else 1
    return {
        "gpu_model": use.model,
        "current_profile": use.profile or WHOLE,
        "current_request": None if use.is_shared else share and share * use.count,
        "current_limit": use.memory_bytes,
        "is_idle": is_idle(rows),
    }


def _saving(row: dict[str, Any], prices: Prices) -> dict[str, Any]:
    """Over the replicas that ran on average, so a nightly Job saves only for its hours."""
    if None in (row["current_request"], row["request_value"], row["mean_replicas"]):
        return {}
    saving = (row["current_request"] - row["request_value"]) * row["mean_replicas"]
    if row["resource"] == "gpu":
        price = prices.of_gpu(row["gpu_model"])
    else:
        price = prices.cpu if row["resource"] == "cpu" else prices.memory and prices.memory / GIB
    return {"saving": saving, "saving_per_month": None if price is None else saving * price * _HOURS_A_MONTH}


def _held_out(policy: Policy, question: Question, resource: Resource, rows: Rows) -> tuple[str | None, bool | None]:
    """How the same rule, given only the first three quarters of the term's rows, would have fared in the last."""
    if len(rows) < 2:
        return None, None
    cut = int(rows["end"][-1 - max(round(len(rows) * _HELD_OUT_SHARE), 1)])
    later, earlier = rows.between(cut, question.until), replace(question, until=cut)
    if not (peak := later.peak(_COLUMNS[resource])) or not earlier.in_term(rows).count(_COLUMNS[resource]):
        return None, None
    then: Sizing = getattr(policy, resource)(earlier)
    if then.status != "ok":
        return None, None
    span = f"the last {counted(len(later), 'run') if question.workload.subject.benchmark else _length(len(later))}"
    if resource == "cpu":
        above = float(np.mean(cpu_need(later) > (then.request_value or 0)))
        words = f"Need was above its {quantity(then.request_value, 'cores')} in {above:.0%} of {span}."
        return words, above > 1 - policy.rank / 100 + _CPU_TOLERANCE
    if resource == "memory":
        was_killed = any(one.at > cut for one in question.workload.oom_kills)
        if was_killed and peak.value <= (then.limit_value or 0):
            return f"It was OOM-killed in {span}, so its need there is unknown.", None
        is_breached = peak.value > (then.limit_value or 0)
        words = (
            f"Its limit of {quantity(then.limit_value, 'bytes')} {'was breached' if is_breached else 'held'} in {span}"
        )
        return f"{words}, which peaked at {quantity(peak.value, 'bytes')}.", is_breached
    lack = _lack_of_gpu(question, then, later)
    return f"{then.mig_profile} {f'had too little {lack} for' if lack else 'held in'} {span}.", bool(lack)


def _lack_of_gpu(question: Question, then: Sizing, later: Rows) -> str | None:
    use = question.workload.gpu
    assert use
    if then.mig_profile == IDLE:
        return None if is_idle(later) else "compute"
    card, need = card_of(use.model), need_of(use, later, 95)
    profile = card and card.profile(then.mig_profile)
    if not (card and need and profile) or profile is card.full:
        return None
    return need.unmet_by(profile, card, question.live_sizes)


def _length(intervals: int) -> str:
    hours = intervals * INTERVAL // HOUR
    return f"{hours}h" if hours >= 4 else format_duration(intervals * INTERVAL)
