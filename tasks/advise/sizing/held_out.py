"""How a rule, given only the first three quarters of a term's rows, would have fared in the last."""

from dataclasses import dataclass, replace

import numpy as np

from gpulake.base.quantities import counted, quantity
from gpulake.base.times import HOUR, format_duration
from gpulake.schemas.records.recommendation import Resource
from gpulake.schemas.telemetry.mig import IDLE, card_of
from gpulake.tasks.advise.lookback import INTERVAL
from gpulake.tasks.advise.sizing.history import PEAK_COLUMNS, Rows, cpu_need
from gpulake.tasks.advise.sizing.policy import Policy, Question, Sizing
from gpulake.tasks.advise.sizing.slices import is_idle, need_of

_HELD_OUT_SHARE = 0.25
_CPU_TOLERANCE = 0.1  # A percentile expects to be passed some of the time; this much more often is falling short.


@dataclass(frozen=True)
class HeldOut:
    """Both are None where there was too little to try."""

    words: str | None = None
    is_breached: bool | None = None


def try_on_held_out(policy: Policy, question: Question, resource: Resource, rows: Rows) -> HeldOut:
    if len(rows) < 2:
        return HeldOut()
    held_out_count = max(round(len(rows) * _HELD_OUT_SHARE), 1)
    cut = int(rows["end"][-1 - held_out_count])
    earlier = replace(question, until=cut)
    later = rows.between(cut, question.until)
    peak = later.peak(PEAK_COLUMNS[resource])
    if not peak or not earlier.in_term(rows).count(PEAK_COLUMNS[resource]):
        return HeldOut()
    then = policy.size(earlier, resource)
    if then.status != "ok":
        return HeldOut()

    span = _describe_span(question, len(later))
    if resource == "cpu":
        share_above = float(np.mean(cpu_need(later) > (then.request_value or 0)))
        words = f"Need was above its {quantity(then.request_value, 'cores')} in {share_above:.0%} of {span}."
        return HeldOut(words, share_above > 1 - policy.rank / 100 + _CPU_TOLERANCE)
    if resource == "memory":
        is_breached = peak.value > (then.limit_value or 0)
        if not is_breached and any(kill.at > cut for kill in question.workload.oom_kills):
            return HeldOut(f"It was OOM-killed in {span}, so its need there is unknown.")
        outcome = "was breached" if is_breached else "held"
        words = f"Its limit of {quantity(then.limit_value, 'bytes')} {outcome} in {span}"
        return HeldOut(f"{words}, which peaked at {quantity(peak.value, 'bytes')}.", is_breached)
    lack = _lack_of_gpu(question, then, later)
    if lack:
        return HeldOut(f"{then.mig_profile} had too little {lack} for {span}.", True)
    return HeldOut(f"{then.mig_profile} held in {span}.", False)


def _lack_of_gpu(question: Question, then: Sizing, later: Rows) -> str | None:
    use = question.workload.gpu
    assert use
    if then.mig_profile == IDLE:
        return None if is_idle(later) else "compute"
    card, need = card_of(use.model), need_of(use, later, 95)
    profile = card.profile(then.mig_profile) if card else None
    if not (card and need and profile) or profile is card.full:
        return None
    return need.unmet_by(profile, card, question.live_sizes)


def _describe_span(question: Question, row_count: int) -> str:
    if question.workload.subject.benchmark:
        return f"the last {counted(row_count, 'run')}"
    hours = row_count * INTERVAL // HOUR
    return f"the last {hours}h" if hours >= 4 else f"the last {format_duration(row_count * INTERVAL)}"
