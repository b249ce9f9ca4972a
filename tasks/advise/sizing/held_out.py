"""How a rule, given only the first three quarters of a term's rows, would have fared in the last."""

from dataclasses import dataclass, replace

import numpy as np

from gpulake.base.text import counted, quantity
from gpulake.base.times import HOUR
from gpulake.schemas.gpu.nvidia.mig import IDLE
from gpulake.schemas.records.recommendation import Resource
from gpulake.tasks.advise.sizing.activity import is_idle
from gpulake.tasks.advise.sizing.history import PEAK_COLUMNS, Rows, cpu_need
from gpulake.tasks.advise.sizing.policy import Policy, Question, Sizing
from gpulake.tasks.advise.sizing.slices import need_of
from gpulake.tasks.models.values import QUARTER

_HELD_OUT_SHARE = 0.25
_LEAST_HELD_OUT = 6 * HOUR  # To hold for less proves nothing.
_CPU_TOLERANCE = 0.1  # A percentile expects to be passed some of the time; this much more often is falling short.


@dataclass(frozen=True)
class HeldOut:
    """With no words, there was too little to try."""

    words: str | None = None
    is_breached: bool | None = None
    is_growing: bool = False


@dataclass(frozen=True)
class _Trial:
    """Of one size, on the rows that were held out."""

    words: str
    fell_short: bool


def try_on_held_out(policy: Policy, question: Question, resource: Resource, rows: Rows, advice: Sizing) -> HeldOut:
    """Only `advice` itself is ever said to have fallen short. It has seen those rows, so it has held only if the advice
    from before them did too."""
    held_out_count = max(round(len(rows) * _HELD_OUT_SHARE), 1)
    is_sliver = not question.workload.subject.benchmark and held_out_count * QUARTER < _LEAST_HELD_OUT
    if len(rows) < 2 or is_sliver or question.is_provisional(resource):
        return HeldOut()
    cut = int(rows["end"][-1 - held_out_count])
    earlier = replace(question, until=cut)
    later = rows.between(cut, question.until)
    if not later.count(PEAK_COLUMNS[resource]) or not earlier.in_term(rows).count(PEAK_COLUMNS[resource]):
        return HeldOut()
    earlier_advice = policy.size(earlier, resource)
    if earlier_advice.status != "ok":
        return HeldOut()

    own = _try(advice, policy, question, resource, later)
    if own.fell_short:
        return HeldOut(own.words, is_breached=True)
    unaided = _try(earlier_advice, policy, question, resource, later)
    if unaided.fell_short:
        return HeldOut(f"Its use is growing. {_earlier_words(question, later)}: {unaided.words}", is_growing=True)
    if resource == "memory" and any(kill.at > cut for kill in question.workload.oom_kills):
        return HeldOut(f"It was OOM-killed in {_describe_span(question, later)}, so its need there is unknown.")
    return HeldOut(unaided.words, is_breached=False)


def _try(size: Sizing, policy: Policy, question: Question, resource: Resource, later: Rows) -> _Trial:
    span = _describe_span(question, later)
    if resource == "cpu":
        share_above = float(np.mean(cpu_need(later) > (size.request_value or 0)))
        words = f"Need was above {quantity(size.request_value, 'cores')} in {share_above:.0%} of {span}."
        return _Trial(words, share_above > 1 - policy.rank / 100 + _CPU_TOLERANCE)
    if resource == "memory":
        peak = float(np.nanmax(later["memory_max"]))
        fell_short = peak > (size.limit_value or 0)
        words = f"A limit of {quantity(size.limit_value, 'bytes')} {'was passed' if fell_short else 'held'} in {span}"
        return _Trial(f"{words}, which peaked at {quantity(peak, 'bytes')}.", fell_short)
    if lack := _lack_of_gpu(question, size, later):
        return _Trial(f"{size.mig_profile} had too little {lack} for {span}.", fell_short=True)
    return _Trial(f"{size.mig_profile} held in {span}.", fell_short=False)


def _lack_of_gpu(question: Question, size: Sizing, later: Rows) -> str | None:
    use = question.workload.gpu
    assert use
    if size.mig_profile == IDLE:
        return None if is_idle(question.in_term(use.rows)) else "compute"
    card, need = use.card, need_of(use, later, 95)
    profile = card.profile(size.mig_profile) if card else None
    if not (card and need and profile) or profile is card.full:
        return None
    return need.unmet_by(profile, card, question.live_sizes)


def _earlier_words(question: Question, later: Rows) -> str:
    return f"Without {_describe_span(question, later)}, the advice would have been smaller"


def _describe_span(question: Question, later: Rows) -> str:
    if question.workload.subject.benchmark:
        return f"the last {counted(len(later), 'run')}"
    return f"the last {len(later) * QUARTER // HOUR}h"
