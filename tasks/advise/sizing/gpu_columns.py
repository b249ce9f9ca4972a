"""The columns that only a GPU's row has: its device, whether it is idle, and what each slice would cost in speed."""

from dataclasses import replace

from gpulake.schemas.gpu.nvidia.mig import IDLE, WHOLE, card_of
from gpulake.schemas.records.recommendation import Recommendation
from gpulake.tasks.advise.sizing.activity import is_idle
from gpulake.tasks.advise.sizing.history import GpuUse
from gpulake.tasks.advise.sizing.policy import Question
from gpulake.tasks.advise.sizing.slices import holds
from gpulake.tasks.advise.sizing.slowdown import load_of


def with_gpu_columns(row: Recommendation, question: Question, rank: int) -> Recommendation:
    use = question.workload.gpu
    assert use
    is_doubted = bool(question.workload.doubt_about("gpu"))
    row = replace(
        row,
        gpu_model=use.model,
        current_profile=use.profile or WHOLE,
        current_request=_gpus_held(use),
        current_limit=use.memory_bytes,
        is_idle=None if is_doubted else is_idle(question.in_term(use.rows)),
        evidence=replace(row.evidence, gpus_per_node=use.per_node),
        options=[],
    )
    if row.status != "ok" or row.mig_profile == IDLE:
        return row
    if use.caveat:
        row = replace(row, reason=f"{row.reason} {use.caveat}")
    return _with_slowdowns(row, question, use, rank)


def _with_slowdowns(row: Recommendation, question: Question, use: GpuUse, rank: int) -> Recommendation:
    card = card_of(use.model)
    current = card.profile(use.profile) if card else None
    load = load_of(question.in_term(use.rows), card, current, rank) if card and current else None
    if not (card and load) or use.count > 1:
        return row
    memory = row.evidence.needs.memory_bytes if row.evidence.needs else row.peak_value or 0
    large_enough = [profile for profile in card.profiles[:-1] if holds(profile, card, question.live_sizes, memory)]
    row = replace(row, options=[load.on(profile, card) for profile in (*large_enough, card.full)])
    advised = card.profile(row.mig_profile)
    if advised is None:
        return row
    option = load.on(advised, card)
    return replace(row, slowdown=option.slowdown, slowdown_high=option.slowdown_high)


def _gpus_held(use: GpuUse) -> float | None:
    """By one replica. None where its share cannot be told."""
    if use.is_shared:
        return None
    if use.profile is None:
        return use.count
    card = card_of(use.model)
    profile = card.profile(use.profile) if card else None
    return card.share(profile) * use.count if card and profile else None
