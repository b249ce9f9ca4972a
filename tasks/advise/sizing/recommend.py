"""From what is known of a workload to its rows of `recommendations`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from gpulake.base.quantities import GIB
from gpulake.base.times import DAY
from gpulake.schemas.choices import PolicyName, Term
from gpulake.schemas.config.settings import Prices
from gpulake.schemas.records.recommendation import TERMS, Recommendation, Resource
from gpulake.schemas.telemetry.mig import WHOLE, card_of
from gpulake.tasks.advise.lookback import INTERVAL
from gpulake.tasks.advise.sizing.held_out import HeldOut, try_on_held_out
from gpulake.tasks.advise.sizing.history import PEAK_COLUMNS, GpuUse, Rows, Workload
from gpulake.tasks.advise.sizing.policies import POLICIES
from gpulake.tasks.advise.sizing.policy import LiveSizes, Question, Sizing, declined
from gpulake.tasks.advise.sizing.slices import is_idle

HOURS_A_MONTH = 730


def recommend(workload: Workload, name: PolicyName, live_sizes: LiveSizes, prices: Prices) -> Iterator[Recommendation]:
    """A row for each resource and term of which anything was seen."""
    policy = POLICIES[name]
    questions = [Question(workload, term, live_sizes, workload.end) for term in TERMS]
    is_gone = _is_gone(workload)
    for resource, column in PEAK_COLUMNS.items():
        history = workload.history_of(resource)
        if history is None:
            continue
        asked = [question for question in questions if question.in_term(history).count(column)]
        why_thin = {question.term: policy.too_thin(question, history, column) for question in asked}
        preferred = _preferred_term(why_thin)
        for question in asked:
            thin = why_thin[question.term]
            sizing = declined(thin) if thin else policy.size(question, resource)
            row = _row(question, name, resource, question.in_term(history), sizing, question.term == preferred)
            if is_gone:
                yield replace(row, reason=f"{row.reason} It has not run in the last day, so no saving is counted.")
            else:
                yield _with_saving(row, prices)


def _preferred_term(why_thin: Mapping[Term, str | None]) -> Term | None:
    """The longest with enough data, or else the shortest."""
    sound = [term for term, reason in why_thin.items() if not reason]
    return sound[-1] if sound else next(iter(why_thin), None)


def _is_gone(workload: Workload) -> bool:
    if workload.subject.benchmark or workload.subject.workload_kind == "CronJob":
        return False
    histories = [workload.compute, workload.gpu.rows] if workload.gpu else [workload.compute]
    return not any(rows.between(workload.end - DAY, workload.end) for rows in histories)


def _row(
    question: Question, policy: PolicyName, resource: Resource, rows: Rows, sizing: Sizing, is_preferred: bool
) -> Recommendation:
    workload = question.workload
    is_benchmark = bool(workload.subject.benchmark)
    count, peak = rows.count(PEAK_COLUMNS[resource]), rows.peak(PEAK_COLUMNS[resource])
    trial = try_on_held_out(POLICIES[policy], question, resource, rows) if sizing.status == "ok" else HeldOut()
    row = Recommendation(
        **vars(workload.subject),
        term=question.term,
        window_end=workload.end,
        is_preferred=is_preferred,
        policy=policy,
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
        ),
        coverage=None if is_benchmark else count * INTERVAL / TERMS[question.term],
        held_out=trial.words,
        held_out_breached=trial.is_breached,
        mean_replicas=workload.replicas.get(question.term),
        current_replicas=workload.replicas.get("now"),
    )
    return _with_gpu(row, workload.gpu, rows) if resource == "gpu" and workload.gpu else row


def _with_gpu(row: Recommendation, use: GpuUse, rows: Rows) -> Recommendation:
    return replace(
        row,
        gpu_model=use.model,
        current_profile=use.profile or WHOLE,
        current_request=_gpus_held(use),
        current_limit=use.memory_bytes,
        is_idle=is_idle(rows),
        evidence=replace(row.evidence, gpus_per_node=use.per_node),
    )


def _gpus_held(use: GpuUse) -> float | None:
    """By one replica. None where its share cannot be told."""
    if use.is_shared:
        return None
    if use.profile is None:
        return use.count
    card = card_of(use.model)
    profile = card.profile(use.profile) if card else None
    return card.share(profile) * use.count if card and profile else None


def _with_saving(row: Recommendation, prices: Prices) -> Recommendation:
    """Over the replicas that ran on average, so a nightly Job saves only for its hours."""
    if row.current_request is None or row.request_value is None or row.mean_replicas is None:
        return row
    saving = (row.current_request - row.request_value) * row.mean_replicas
    price = _hourly_price(row, prices)
    return replace(row, saving=saving, saving_per_month=None if price is None else saving * price * HOURS_A_MONTH)


def _hourly_price(row: Recommendation, prices: Prices) -> float | None:
    """Of a GPU, a core or a byte."""
    if row.resource == "gpu":
        return prices.of_gpu(row.gpu_model)
    if row.resource == "cpu":
        return prices.cpu
    return None if prices.memory is None else prices.memory / GIB
