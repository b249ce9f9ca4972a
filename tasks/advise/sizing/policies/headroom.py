"""gpulake's own policies: a percentile of CPU need, and plain headroom over the memory peak."""

import math
from dataclasses import dataclass, replace

import numpy as np

from gpulake.base.quantities import MIB, quantity
from gpulake.base.times import DAY, HOUR, format_duration
from gpulake.tasks.advise.lookback import INTERVAL
from gpulake.tasks.advise.sizing.history import Observation, Rows, cpu_need, highest, percentile
from gpulake.tasks.advise.sizing.policy import Policy, Question, Sizing, declined
from gpulake.tasks.advise.sizing.slices import size_gpu

_LEAST_CORES = 0.01
_LEAST_SPARE_BYTES = 32 * MIB  # A probe or a shell is charged to the container, and rarely lives until a scrape.
_LEAST_DATA = {"1d": HOUR, "7d": 2 * DAY, "15d": 8 * DAY}
_LEAST_JOB_INTERVALS = 2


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

    def too_thin(self, question: Question, rows: Rows, column: str) -> str | None:
        subject = question.workload.subject
        rows = question.in_term(rows)
        least = _LEAST_DATA[question.term]
        count = rows.count(column)
        if subject.benchmark:
            return None  # A whole run shows what the next will need.
        if subject.workload_kind in ("Job", "CronJob"):  # They run now and then, so their data never adds up to days.
            if count < _LEAST_JOB_INTERVALS:
                return "It was seen in only one interval of 15 minutes."
            span = rows["end"][-1] - rows["end"][0]
            if question.term != "1d" and span < least:
                return f"Its runs span less than {format_duration(least)}."
            return None
        if count * INTERVAL < least:
            return f"It has {format_duration(count * INTERVAL)} of data; {format_duration(least)} are needed."
        return None

    def cpu(self, question: Question) -> Sizing:
        rows = question.in_term(question.workload.compute)
        need = cpu_need(rows)
        seen, most = percentile(rows["end"], need, self.rank), highest(rows["end"], need)
        if not (seen and most):
            return declined("No CPU use was measured.")
        request = max(_rounded_up(seen.value * self.cpu_factor, 0.001), _LEAST_CORES)
        rule = f"p{self.rank} of use and throttling × {self.cpu_factor:g}"
        reason = f"{rule}: {quantity(seen.value, 'cores')}, in {question.place(seen)}."
        # A CPU limit is never added or lowered. One that stands in the way is raised.
        limit = question.workload.limits.get("cpu")
        raised_limit = None
        if limit and (limit < request or limit < most.value):
            raised_limit = max(_rounded_up(most.value * self.cpu_factor, 0.001), request)
            reason += f" Its limit of {quantity(limit, 'cores')} is below its need, and goes up."
        return Sizing(reason, request_value=request, limit_value=raised_limit, evidence=question.evidence(rule, seen))

    def memory(self, question: Question) -> Sizing:
        history = question.workload.compute
        seen, ever = question.in_term(history).peak("memory_max"), question.ever(history).peak("memory_max")
        if not (seen and ever):
            return declined("No memory use was measured.")
        request = max(seen.value * self.request_factor, ever.value)
        limit = max(seen.value * self.limit_factor, ever.value)
        rule = f"peak × {self.request_factor:g}, and × {self.limit_factor:g} as the limit"
        if limit < seen.value + _LEAST_SPARE_BYTES:
            limit = seen.value + _LEAST_SPARE_BYTES
            rule = f"peak × {self.request_factor:g}, and + {quantity(_LEAST_SPARE_BYTES, 'bytes')} as the limit"
        if ever.value > seen.value * self.request_factor:  # such as a start-up before the term began
            rule, seen = f"{rule}, but never below an earlier peak", ever
        # A killed container wanted more than its limit, though no sample shows that.
        kills = [kill for kill in question.workload.oom_kills if kill.at <= question.until]
        wanted = max((Observation(np.fmax(kill.value, ever.value), kill.at) for kill in kills), default=None)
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
        return size_gpu(question, self.rank, self.gpu_memory_factor, self.gpu_compute_factor)


def _rounded_up(value: float, step: float) -> float:
    return round(math.ceil(round(value / step, 6)) * step, 6)
