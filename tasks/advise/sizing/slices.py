"""The smallest MIG profile that holds a workload's memory, and covers its compute and memory bandwidth."""

import math
from dataclasses import dataclass, replace

from gpulake.base.text import quantity
from gpulake.base.times import DAY
from gpulake.schemas.gpu.nvidia import ACTIVITY_FIELDS
from gpulake.schemas.gpu.nvidia.mig import IDLE, WHOLE, Card, MigProfile
from gpulake.schemas.records.recommendation import Evidence, GpuNeeds
from gpulake.tasks.advise.sizing.activity import (
    BANDWIDTH,
    COMPUTE,
    Activity,
    Load,
    activity_of,
    is_idle,
    is_on_a_plateau,
    load_of,
    video_activity,
)
from gpulake.tasks.advise.sizing.history import GpuUse, Observation, Rows
from gpulake.tasks.advise.sizing.policy import LiveSizes, Question, Sizing, declined
from gpulake.tasks.advise.sizing.vllm import memory_setting, needed_memory, why_not_sizable
from gpulake.tasks.models.values import QUARTER

_WEEK = 7 * DAY


@dataclass(frozen=True)
class Need:
    """Bytes, and shares of the whole card."""

    memory: float
    compute: float
    bandwidth: float

    def unmet_by(self, profile: MigProfile, card: Card, live_sizes: LiveSizes) -> str | None:
        if not holds(profile, card, live_sizes, self.memory):
            return "memory"
        if card.sm_share(profile) < self.compute:
            return "compute"
        return "memory bandwidth" if card.bandwidth_share(profile) < self.bandwidth else None


def size_gpu(question: Question, rank: int, memory_factor: float, compute_factor: float, extra: float) -> Sizing:
    """`extra` is added to the factors, for a thin history."""
    use = question.workload.gpu
    assert use
    rows, card = question.in_term(use.rows), use.card
    if is_idle(rows) and not use.is_shared:
        rule = "no activity in the term, beyond a rare blip"
        return Sizing(f"Idle: {rule}.", request_value=0, mig_profile=IDLE, evidence=Evidence(rule=rule))
    if use.obstacle:
        return declined(use.obstacle)
    if video := video_activity(rows):
        return declined(
            f"It uses the GPU's {video.signal_words}, up to {video.ratio:.0%}. Slices have few of those, or none."
        )
    current = card.profile(use.profile) if card else None
    if not card or not current:
        return declined(f"No MIG profiles are known for {use.model or 'this GPU'}, so it stays as it is.")
    compute, bandwidth = activity_of(rows, COMPUTE, rank), activity_of(rows, BANDWIDTH, rank)
    load = load_of(rows, card, current, rank)
    if not compute or not load:
        return declined(f"Its activity was not measured. Collect {ACTIVITY_FIELDS}.")
    problem = why_not_sizable(use, rows) if use.cache else None
    if problem:
        return declined(problem)

    shares = _share_of_card(card, current, compute, bandwidth)
    # A slice that still has half its headroom is kept. Otherwise noise would move a workload to and fro.
    bearable = Need(
        _memory(question, use, (1 + memory_factor) / 2)[1], *(own * (1 + compute_factor) / 2 for own in shares)
    )
    memory_factor, compute_factor = memory_factor + extra, compute_factor + extra
    seen, memory, memory_words = _memory(question, use, memory_factor)
    need = Need(memory, *(share * compute_factor for share in shares))
    if is_on_a_plateau(card, current, rows):
        need = replace(need, compute=max(need.compute, card.sm_share(current)))

    chosen, why_not_smaller = card.full, ""
    for profile in card.profiles[:-1]:
        objection = _objection(question, profile, card, bearable if profile is current else need, load)
        objection = objection or _objection_from_history(question, use, profile, card)
        if not objection:
            chosen = profile
            break
        why_not_smaller = f" {profile.name} {objection}."
    usable = usable_bytes(chosen, card, question.live_sizes)

    rule = f"memory × {memory_factor:g}, and p{rank} of activity × {compute_factor:g}"
    reason = f"{rule}: {memory_words}, in {question.place(seen)}; {compute}; {bandwidth or 'bandwidth not measured'}."
    needs_setting = use.cache and chosen is not current
    return Sizing(
        reason + why_not_smaller,
        request_value=card.share(chosen),
        limit_value=usable,
        mig_profile=WHOLE if chosen is card.full else chosen.name,
        setting=memory_setting(use, rows, memory, usable) if needs_setting and usable else None,
        evidence=replace(question.evidence(rule, seen), needs=GpuNeeds(memory, need.compute, need.bandwidth)),
    )


def need_of(use: GpuUse, rows: Rows, rank: int) -> Need | None:
    """Without headroom."""
    card, peak, compute = use.card, rows.peak("memory_max"), activity_of(rows, COMPUTE, rank)
    current = card.profile(use.profile) if card else None
    if not (card and peak and compute and current):
        return None
    memory = needed_memory(use, rows).value if use.cache and not why_not_sizable(use, rows) else peak.value
    bandwidth = activity_of(rows, BANDWIDTH, rank)
    return Need(memory, *_share_of_card(card, current, compute, bandwidth))


def usable_bytes(profile: MigProfile, card: Card, live_sizes: LiveSizes) -> float | None:
    return live_sizes.get((card.name, profile.shape), profile.usable_bytes)


def holds(profile: MigProfile, card: Card, live_sizes: LiveSizes, memory: float) -> bool:
    """A profile of unknown size holds nothing."""
    size = usable_bytes(profile, card, live_sizes)
    return size is not None and size >= memory


def _objection(question: Question, profile: MigProfile, card: Card, need: Need, load: Load) -> str | None:
    """The rest of a sentence that begins with the profile's name."""
    slowdown_high = load.on(profile, card).slowdown_high
    if not usable_bytes(profile, card, question.live_sizes):
        return "is of unknown size"
    if lack := need.unmet_by(profile, card, question.live_sizes):
        return f"has too little {lack}"
    if question.max_slowdown and slowdown_high > question.max_slowdown:
        return f"could take {slowdown_high:.3g} times as long, and advise.max_slowdown is {question.max_slowdown:g}"
    return None


def _objection_from_history(question: Question, use: GpuUse, profile: MigProfile, card: Card) -> str | None:
    """For a workload that has changed its device lately."""
    current = card.profile(use.profile)
    assert current
    if card.share(profile) >= card.share(current):
        return None
    for left in filter(None, map(card.profile, use.earlier_profiles)):
        if card.share(profile) <= card.share(left) < card.share(current):
            return f"is no larger than {left.name}, which it has moved up from"
    if use.earlier_peak and use.profile and len(question.ever(use.rows)) * QUARTER < _WEEK:
        return "has to wait for a week of history on its new slice"
    return None


def _memory(question: Question, use: GpuUse, factor: float) -> tuple[Observation, float, str]:
    """What was seen, the need with headroom, and words for it. The need is never below an earlier peak."""
    in_term, ever = question.in_term(use.rows), question.ever(use.rows)
    if use.cache:
        seen, most = needed_memory(use, in_term), needed_memory(use, ever)
        words = f"vLLM needs {{}} of the memory that it reserves (its cache's size is {use.cache.size_from})"
    else:
        nothing = Observation(-math.inf, 0)
        seen, words = in_term.peak("memory_max") or nothing, "peak {}"
        most = max(ever.peak("memory_max") or nothing, use.earlier_peak or nothing)
    need = max(seen.value * factor, most.value)
    seen = most if need == most.value else seen
    return seen, need, words.format(quantity(seen.value, "bytes"))


def _share_of_card(
    card: Card, current: MigProfile, compute: Activity, bandwidth: Activity | None
) -> tuple[float, float]:
    """Of the whole card's compute, and of its memory bandwidth."""
    bandwidth_ratio = min(bandwidth.ratio, 1) if bandwidth else 0
    return min(compute.ratio, 1) * card.sm_share(current), bandwidth_ratio * card.bandwidth_share(current)
