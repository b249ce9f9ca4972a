"""From what is known of a workload to its rows of `recommendations`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from gpulake.base.times import DAY
from gpulake.schemas.choices import PolicyName, Term
from gpulake.schemas.config.prices import Prices
from gpulake.schemas.config.settings import Advise
from gpulake.schemas.gpu.nvidia.mig import IDLE, WHOLE
from gpulake.schemas.records.recommendation import TERMS, Recommendation, Resource
from gpulake.tasks.advise.freeing import with_saving, with_savings_of_options
from gpulake.tasks.advise.sizing.activity import is_idle, load_of
from gpulake.tasks.advise.sizing.held_out import HeldOut, try_on_held_out
from gpulake.tasks.advise.sizing.history import PEAK_COLUMNS, GpuUse, Rows, Workload, peaks_over_time
from gpulake.tasks.advise.sizing.policies import POLICIES
from gpulake.tasks.advise.sizing.policy import LiveSizes, Question, Sizing, declined
from gpulake.tasks.advise.sizing.slices import holds
from gpulake.tasks.models.values import QUARTER

_NEAR = 0.1


def recommend(
    workload: Workload, name: PolicyName, live_sizes: LiveSizes, settings: Advise
) -> Iterator[Recommendation]:
    """A row for each resource and term of which anything was seen."""
    policy = POLICIES[name]
    questions = [Question(workload, term, live_sizes, workload.end, settings.max_slowdown) for term in TERMS]
    is_gone = _is_gone(workload)
    prices = settings.prices.at(workload.subject.cluster, workload.end)
    for resource in PEAK_COLUMNS:
        history = workload.history_of(resource)
        if history is None:
            continue
        doubt = workload.doubt_about(resource)
        asked = [question for question in questions if doubt or _has_evidence(question, resource, history)]
        why_thin = {question.term: policy.too_thin(question, resource, history) for question in asked}
        preferred = _preferred_term(why_thin)
        for question in asked:
            rows, thin = question.in_term(history), why_thin[question.term]
            if thin or not _has_evidence(question, resource, history):
                sizing = declined(doubt or thin or "")
            else:
                sizing = policy.size(question, resource)
            if workload.gpu and workload.gpu.obstacle and sizing.mig_profile not in (None, IDLE):
                sizing = declined(workload.gpu.obstacle)  # Kruize's rules know of none.
            if is_gone and sizing.mig_profile == IDLE:
                sizing = declined("It showed no activity while it ran.")
            row = _row(question, name, resource, rows, sizing, question.term == preferred)
            if is_gone:
                reason = f"{row.reason} It has stopped running, so it saves nothing."
                yield replace(row, is_idle=None, reason=reason, evidence=replace(row.evidence, has_stopped=True))
            elif doubt and row.status == "ok":  # Kruize's rules answer all the same.
                yield replace(row, reason=f"{row.reason} {doubt}")
            else:
                yield _priced(row, workload, prices)


def _priced(row: Recommendation, workload: Workload, prices: Prices) -> Recommendation:
    if _is_near_current(row):
        reason = f"{row.reason} What it has is within {_NEAR:.0%} of that, and can stay."
        return with_saving(replace(row, reason=reason, evidence=replace(row.evidence, is_near_current=True)), 0, prices)
    if row.mean_replicas is None and row.current_replicas is not None:
        why = "Its saving is not known, since its samples are further apart than prometheus.margin."
        return replace(row, reason=f"{row.reason} {why} Raise that, and collect its hours again.")
    replicas = workload.replicas_to_price(row.term)
    if row.request_value is None or row.current_request is None or replicas is None:
        return row
    pods = replicas * workload.pods_per_replica
    saving = (row.current_request - row.request_value) * pods
    row = with_savings_of_options(row, pods, prices)
    if row.held_out_breached and saving > 0:
        return replace(row, reason=f"{row.reason} It fell short when tried, so it is no saving.")
    return with_saving(row, saving, prices)


def _is_near_current(row: Recommendation) -> bool:
    """A request that is below what was seen to be needed never is."""
    if row.resource == "gpu" or row.benchmark or not (row.request_value and row.current_request):
        return False
    if row.current_request < min(row.evidence.observed or 0, row.request_value):
        return False
    sides = ((row.request_value, row.current_request), (row.limit_value, row.current_limit))
    return all(advised is None or abs(advised - (now or 0)) <= _NEAR * (now or 0) for advised, now in sides)


def _has_evidence(question: Question, resource: Resource, history: Rows) -> bool:
    was_killed = resource == "memory" and bool(question.oom_kills_in_term())
    return was_killed or bool(question.in_term(history).count(PEAK_COLUMNS[resource]))


def _preferred_term(why_thin: Mapping[Term, str | None]) -> Term | None:
    """The longest with enough data, or else the shortest."""
    sound = [term for term, reason in why_thin.items() if not reason]
    return sound[-1] if sound else next(iter(why_thin), None)


def _is_gone(workload: Workload) -> bool:
    """A CronJob is gone once it has stayed away for a day, and for twice as long as it ever did."""
    if workload.subject.benchmark or workload.replicas.get("now"):
        return False
    if workload.subject.workload_kind != "CronJob":
        return "now" in workload.replicas
    ends = np.union1d(workload.compute["end"], workload.gpu.rows["end"] if workload.gpu else [])
    if not len(ends):
        return True
    longest_pause = np.diff(ends).max(initial=0)
    return bool(workload.end - ends[-1] > max(2 * longest_pause, DAY))


def _row(
    question: Question, name: PolicyName, resource: Resource, rows: Rows, sizing: Sizing, is_preferred: bool
) -> Recommendation:
    workload, policy = question.workload, POLICIES[name]
    is_benchmark = bool(workload.subject.benchmark)
    is_drawn = is_preferred and not is_benchmark
    count, peak = rows.count(PEAK_COLUMNS[resource]), rows.peak(PEAK_COLUMNS[resource])
    trial = try_on_held_out(policy, question, resource, rows, sizing) if sizing.status == "ok" else HeldOut()
    row = Recommendation(
        **vars(workload.subject),
        term=question.term,
        window_end=workload.end,
        is_preferred=is_preferred,
        policy=name,
        resource=resource,
        status=sizing.status,
        current_request=workload.requests.get(resource),
        current_limit=workload.limits.get(resource),
        request_value=sizing.request_value,
        limit_value=sizing.limit_value,
        peak_value=peak.value if peak else None,
        mig_profile=sizing.mig_profile,
        setting=sizing.setting,
        reason=sizing.reason,
        evidence=replace(
            sizing.evidence,
            runs=count if is_benchmark else None,
            intervals=None if is_benchmark else count,
            role=workload.role,
            is_growing=trial.is_growing,
            managed_by=workload.managed_by,
            over_time=peaks_over_time(rows, PEAK_COLUMNS[resource], workload.end) if is_drawn else None,
        ),
        coverage=None if is_benchmark else count * QUARTER / TERMS[question.term],
        held_out=trial.words,
        held_out_breached=trial.is_breached,
        mean_replicas=workload.replicas.get(question.term),
        current_replicas=workload.replicas.get("now"),
        pods_per_replica=workload.pods_per_replica if workload.pods_per_replica > 1 else None,
        is_provisional=sizing.status == "ok" and question.is_provisional(resource),
    )
    return with_gpu_columns(row, question, policy.rank) if resource == "gpu" else row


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
        evidence=replace(row.evidence, gpus_per_node=use.per_node, claim=use.claim),
        options=[],
    )
    if row.status != "ok" or row.mig_profile == IDLE:
        return row
    if use.caveat:
        row = replace(row, reason=f"{row.reason} {use.caveat}")
    return _with_slowdowns(row, question, use, rank)


def _with_slowdowns(row: Recommendation, question: Question, use: GpuUse, rank: int) -> Recommendation:
    card = use.card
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
    card = use.card
    profile = card.profile(use.profile) if card else None
    return card.share(profile) * use.count if card and profile else None
