"""The smallest MIG profile that holds a workload's memory, and covers its compute and memory bandwidth."""

import math
from dataclasses import dataclass

from gpulake.base.quantities import quantity
from gpulake.schemas.records.recommendation import Sizing, declined
from gpulake.schemas.telemetry.mig import IDLE, WHOLE, Card, MigProfile, card_of
from gpulake.tasks.advise.sizing.history import GpuUse, Observation, Rows, percentile
from gpulake.tasks.advise.sizing.policy import LiveSizes, Question
from gpulake.tasks.advise.sizing.vllm import memory_setting, needed_memory, why_not_sizable

# The best first. Time busy is only an upper bound on the share of SMs, or of bandwidth, that is needed.
_COMPUTE = {"sm_active": "SM activity", "engine_active": "time active", "busy": "time busy"}
_BANDWIDTH = {"dram_active": "DRAM activity", "memory_busy": "time that memory was busy"}
_IDLE_BELOW = 0.005
_LEAST_SHARE_OF_ROWS = 0.8


@dataclass(frozen=True)
class Need:
    """Bytes, and shares of the whole card."""

    memory: float
    compute: float
    bandwidth: float

    def unmet_by(self, profile: MigProfile, card: Card, live_sizes: LiveSizes) -> str | None:
        size = usable_bytes(profile, card, live_sizes)
        if size is None or size < self.memory:
            return "memory"
        if card.sm_share(profile) < self.compute:
            return "compute"
        return "memory bandwidth" if profile.memory_slices / card.full.memory_slices < self.bandwidth else None


def size_gpu(question: Question, rank: int, memory_factor: float, compute_factor: float) -> Sizing:
    use = question.workload.gpu
    assert use
    rows, card = question.in_term(use.rows), card_of(use.model)
    if is_idle(rows) and not use.is_shared:
        rule = "no activity in any sample of the term"
        return Sizing(f"Idle: {rule}.", request_value=0, mig_profile=IDLE, evidence={"rule": rule})
    if use.obstacle:
        return declined(use.obstacle)
    if not card or not (current := card.profile(use.profile)):
        return declined(f"No MIG profiles are known for {use.model or 'this GPU'}, so it stays as it is.")
    compute, bandwidth = _activity(rows, _COMPUTE, rank), _activity(rows, _BANDWIDTH, rank)
    if not compute:
        return declined("Its activity was not measured. Collect DCGM_FI_PROF_SM_ACTIVE or GR_ENGINE_ACTIVE.")
    if use.cache and (problem := why_not_sizable(use, rows)):
        return declined(problem)

    seen, memory, memory_words = _memory(question, use, memory_factor)
    here = _share_of_card(card, current, compute[1].value, bandwidth[1].value if bandwidth else 0)
    need = Need(memory, here[0] * compute_factor, here[1] * compute_factor)
    if _is_on_a_plateau(card, current, rows):
        need = Need(memory, max(need.compute, card.sm_share(current)), need.bandwidth)
    chosen = next((one for one in card.profiles[:-1] if not need.unmet_by(one, card, question.live_sizes)), card.full)

    rule = f"memory × {memory_factor:g}, and p{rank} of activity × {compute_factor:g}"
    words = [f"{memory_words}, {question.place(seen)}", f"{compute[0]} {compute[1].value:.0%}"]
    words.append(f"{bandwidth[0]} {bandwidth[1].value:.0%}" if bandwidth else "bandwidth not measured")
    sizing = Sizing(f"{rule}: {'; '.join(words)}.", request_value=card.share(chosen))
    sizing.mig_profile = WHOLE if chosen is card.full else chosen.name
    sizing.limit_value = usable_bytes(chosen, card, question.live_sizes)
    if place := card.profiles.index(chosen):
        smaller = card.profiles[place - 1]
        is_known = usable_bytes(smaller, card, question.live_sizes)
        lack = (
            f"has too little {need.unmet_by(smaller, card, question.live_sizes)}" if is_known else "is of unknown size"
        )
        sizing.reason += f" {smaller.name} {lack}."
    if use.cache and sizing.limit_value and chosen is not current:
        sizing.setting = memory_setting(use, rows, memory, sizing.limit_value)
    needs = {"memory_bytes": memory, "compute_share": need.compute, "bandwidth_share": need.bandwidth}
    sizing.evidence = question.evidence(rule, seen) | {"needs": needs}
    return sizing


def is_idle(rows: Rows) -> bool | None:
    """None where activity was not measured."""
    if max(rows.count(name) for name in _COMPUTE) < max(_LEAST_SHARE_OF_ROWS * len(rows), 1):
        return None
    return (
        all(peak.value < _IDLE_BELOW for name in _COMPUTE if (peak := rows.peak(name)))
        and not (rows["cache_used"] > 0).any()
    )


def need_of(use: GpuUse, rows: Rows, rank: int) -> Need | None:
    """Without headroom."""
    card, peak, compute = card_of(use.model), rows.peak("memory_max"), _activity(rows, _COMPUTE, rank)
    if not (card and peak and compute and (current := card.profile(use.profile))):
        return None
    memory = needed_memory(use, rows).value if use.cache and not why_not_sizable(use, rows) else peak.value
    bandwidth = _activity(rows, _BANDWIDTH, rank)
    return Need(memory, *_share_of_card(card, current, compute[1].value, bandwidth[1].value if bandwidth else 0))


def usable_bytes(profile: MigProfile, card: Card, live_sizes: LiveSizes) -> float | None:
    return live_sizes.get((card.name, profile.name), profile.usable_bytes)


def _memory(question: Question, use: GpuUse, factor: float) -> tuple[Observation, float, str]:
    """What was seen, the need with headroom, and words for it. No peak that is known may go without room."""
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


def _activity(rows: Rows, signals: dict[str, str], rank: int) -> tuple[str, Observation] | None:
    for name, words in signals.items():
        if rows.count(name) >= _LEAST_SHARE_OF_ROWS * len(rows) and (seen := percentile(rows["end"], rows[name], rank)):
            return words, seen
    return None


def _share_of_card(card: Card, current: MigProfile, compute: float, bandwidth: float) -> tuple[float, float]:
    return min(compute, 1) * card.sm_share(current), min(bandwidth, 1) * current.memory_slices / card.full.memory_slices


def _is_on_a_plateau(card: Card, current: MigProfile, rows: Rows) -> bool:
    """DCGM can report a saturated 2g slice of an A100 as half active, and a 3g one as a third."""
    if not card.name.startswith("A100") or current.compute_slices in (1, card.full.compute_slices):
        return False
    peaks = [peak.value for name in _COMPUTE if (peak := rows.peak(name))]
    return abs(max(peaks) * current.compute_slices - 1) < 0.15
