"""gpulake's own policies: a percentile of CPU need, and plain headroom over the memory peak."""

import math
from dataclasses import dataclass, replace

import numpy as np

from gpulake.base.text import MIB, quantity
from gpulake.base.times import DAY, HOUR, format_duration
from gpulake.schemas.records.recommendation import TERMS, Resource
from gpulake.tasks.advise.sizing.history import (
    JOB_KINDS,
    PEAK_COLUMNS,
    Observation,
    Rows,
    cpu_need,
    highest,
    percentile,
)
from gpulake.tasks.advise.sizing.policy import Policy, Question, Sizing, declined
from gpulake.tasks.advise.sizing.slices import size_gpu
from gpulake.tasks.models.values import QUARTER

_NO_MEMORY = "No memory use was measured."
_LEAST_CORES = 0.01
_LEAST_SPARE_BYTES = 32 * MIB  # A probe or a shell is charged to the container, and rarely lives until a scrape.
_LEAST_DATA = {"1d": HOUR, "7d": 2 * DAY, "15d": 8 * DAY}
_LEAST_JOB_INTERVALS = 2
_PROVISIONAL_HEADROOM = 0.2  # Added to each factor.


@dataclass(frozen=True)
class Headroom(Policy):
    rank: int
    """The percentile of CPU need, and of GPU activity."""
    cpu_factor: float
    request_factor: float
    limit_factor: float
    oom_factor: float
    gpu_memory_factor: float
    gpu_compute_factor: float

    columns = ("end", "cpu_busiest", "cpu_max", "throttle_busiest", "memory_max")

    def too_thin(self, question: Question, resource: Resource, history: Rows) -> str | None:
        subject = question.workload.subject
        rows = question.in_term(history)
        least = _LEAST_DATA[question.term]
        count = rows.count(PEAK_COLUMNS[resource])
        if subject.benchmark:
            return None  # A whole run shows what the next will need.
        if resource == "memory" and _is_shortest_term_with_a_kill(question):
            return None  # It may never live long enough to give more data.
        if subject.workload_kind in JOB_KINDS:  # They run now and then, so their data never adds up to days.
            if count < _LEAST_JOB_INTERVALS:
                return "It was seen in only one interval of 15 minutes."
            span = rows["end"][-1] - rows["end"][0]
            if question.term != "1d" and span < least:
                return f"Its runs span less than {format_duration(least)}."
            return None
        if count * QUARTER < least:
            return f"It has {format_duration(count * QUARTER)} of data; {format_duration(least)} are needed."
        return None

    def size(self, question: Question, resource: Resource) -> Sizing:
        if doubt := question.workload.doubt_about(resource):
            return declined(doubt)
        policy = self._with_more_headroom() if question.is_provisional(resource) else self
        return Policy.size(policy, question, resource)

    def _with_more_headroom(self) -> "Headroom":
        return replace(
            self,
            cpu_factor=self.cpu_factor + _PROVISIONAL_HEADROOM,
            request_factor=self.request_factor + _PROVISIONAL_HEADROOM,
            limit_factor=self.limit_factor + _PROVISIONAL_HEADROOM,
        )

    def cpu(self, question: Question) -> Sizing:
        rows = question.in_term(question.workload.compute)
        need = cpu_need(rows)
        seen, most = percentile(rows["end"], need, self.rank), highest(rows["end"], need)
        if not (seen and most):
            return declined("No CPU use was measured.")
        request = max(_rounded_up(seen.value * self.cpu_factor, 0.001), _LEAST_CORES)
        limit = question.workload.limits.get("cpu")
        has_throttling = bool(rows.count("throttle_busiest"))
        rule = f"p{self.rank} of {'use and throttling' if has_throttling else 'use'} × {self.cpu_factor:g}"
        reason = f"{rule}: {quantity(seen.value, 'cores')}, in {question.place(seen)}."
        if _may_be_throttled(question) and not has_throttling:
            reason += " Throttling was not measured, so a CPU limit may hide a higher need."
        # A CPU limit is never added or lowered. One that stands in the way is raised.
        raised_limit = None
        if limit and (limit < request or limit < most.value):
            raised_limit = max(_rounded_up(most.value * self.cpu_factor, 0.001), request)
            reason += f" Its limit of {quantity(limit, 'cores')} is below its need, and goes up."
        return Sizing(reason, request_value=request, limit_value=raised_limit, evidence=question.evidence(rule, seen))

    def memory(self, question: Question) -> Sizing:
        history = question.workload.compute
        seen, ever = question.in_term(history).peak("memory_max"), question.ever(history).peak("memory_max")
        kills = [kill for kill in question.workload.oom_kills if kill.at <= question.until]
        # A killed container wanted more than its limit, though no sample shows that.
        known_kills = (Observation(np.fmax(kill.value, ever.value if ever else np.nan), kill.at) for kill in kills)
        wanted = max((kill for kill in known_kills if not np.isnan(kill.value)), default=None)
        if wanted and not seen:
            seen = ever = Observation(0, wanted.at)
        if not (seen and ever):
            return declined("It was OOM-killed, but neither its limit nor its use is known." if kills else _NO_MEMORY)
        request = max(seen.value * self.request_factor, ever.value)
        limit = max(seen.value * self.limit_factor, ever.value)
        rule = f"peak × {self.request_factor:g}, and × {self.limit_factor:g} as the limit"
        if limit < seen.value + _LEAST_SPARE_BYTES:
            limit = seen.value + _LEAST_SPARE_BYTES
            rule = f"peak × {self.request_factor:g}, and + {quantity(_LEAST_SPARE_BYTES, 'bytes')} as the limit"
        if ever.value > seen.value * self.request_factor:  # such as a start-up before the term began
            rule, seen = f"{rule}, but never below an earlier peak", ever
        if wanted and wanted.value * self.oom_factor > limit:
            request, limit = max(request, wanted.value), wanted.value * self.oom_factor
            rule, seen = f"what it had when OOM-killed, and × {self.oom_factor:g} as the limit", wanted
        return Sizing(
            f"{rule}: {quantity(seen.value, 'bytes')}, in {question.place(seen)}.",
            request_value=_rounded_up(request, MIB),
            limit_value=_rounded_up(limit, MIB),
            evidence=replace(question.evidence(rule, seen), oom_kills=len(kills)),
        )

    def gpu(self, question: Question) -> Sizing:
        extra = _PROVISIONAL_HEADROOM if question.is_provisional("gpu") else 0
        return size_gpu(question, self.rank, self.gpu_memory_factor, self.gpu_compute_factor, extra)


def _is_shortest_term_with_a_kill(question: Question) -> bool:
    with_kills = (term for term in TERMS if replace(question, term=term).oom_kills_in_term())
    return question.term == next(with_kills, None)


def _may_be_throttled(question: Question) -> bool:
    """Only a container with a CPU limit is. Without kube-state-metrics, its limits are not known."""
    workload = question.workload
    are_limits_known = bool(workload.requests or workload.limits)
    return "cpu" in workload.limits or (bool(workload.subject.container) and not are_limits_known)


def _rounded_up(value: float, step: float) -> float:
    return round(math.ceil(round(value / step, 6)) * step, 6)
