"""Kruize's rules, for people who are moving over. They are reproduced as they are, faults included."""

import math
from dataclasses import dataclass

import numpy as np

from gpulake.base.text import GIB, MIB, quantity
from gpulake.base.times import DAY, MINUTE, format_duration
from gpulake.schemas.records.recommendation import Evidence, Resource
from gpulake.schemas.telemetry.series import Floats
from gpulake.tasks.advise.sizing.history import PEAK_COLUMNS, Rows, highest, percentile
from gpulake.tasks.advise.sizing.policy import Policy, Question, Sizing, declined
from gpulake.tasks.models.values import QUARTER

_LEAST_DATA = {"1d": 30 * MINUTE, "7d": 2 * DAY, "15d": 8 * DAY}


@dataclass(frozen=True)
class Kruize(Policy):
    rank: int
    """60 in its cost model, and 98 in its performance model."""

    def too_thin(self, question: Question, resource: Resource, history: Rows) -> str | None:
        length = _window(question, history).count(PEAK_COLUMNS[resource]) * QUARTER
        least = _LEAST_DATA[question.term]
        if question.workload.subject.benchmark or length >= least:
            return None
        return f"It has {format_duration(length)} of data; {format_duration(least)} are needed."

    def cpu(self, question: Question) -> Sizing:
        rows = _window(question, question.workload.compute)
        throttled = np.nan_to_num(_or_mean(rows["throttle_max"], rows["throttle_mean"]))
        need = _or_mean(rows["cpu_max"], rows["cpu_mean"]) + throttled
        need = np.where(need < 1, need, np.fmax(need, rows["cpu_mean"] + np.nan_to_num(rows["throttle_mean"])))
        seen, rule = highest(rows["end"], need), "Kruize: the highest use and throttling, as all are under a core"
        if seen and seen.value >= 1:
            seen, rule = percentile(rows["end"], need, self.rank), f"Kruize: p{self.rank} of highest use and throttling"
        if not seen or seen.value <= 0.001:
            return declined("Kruize gives no advice at or under a millicore.")
        reason = f"{rule}: {quantity(seen.value, 'cores')}, in {question.place(seen)}."
        return Sizing(reason, request_value=seen.value, limit_value=seen.value, evidence=question.evidence(rule, seen))

    def memory(self, question: Question) -> Sizing:
        rows = _window(question, question.workload.compute)
        seen = highest(rows["end"], np.fmax(rows["memory_max"], rows["memory_mean"]))
        if not seen:
            return declined("No memory use was measured.")
        spike = math.ceil(np.nan_to_num(rows["memory_spread"]).max() / MIB) * MIB
        size, rule = min(1.2 * seen.value, seen.value + 1.05 * spike), "Kruize: peak × 1.2, or plus 1.05 spikes if less"
        reason = f"{rule}: {quantity(seen.value, 'bytes')}, in {question.place(seen)}."
        return Sizing(reason, request_value=size, limit_value=size, evidence=question.evidence(rule, seen))

    def gpu(self, question: Question) -> Sizing:
        use = question.workload.gpu
        assert use
        card, rows = use.card, _window(question, use.rows)
        if not card or card.full.compute_slices != 7 or use.profile:
            return declined("Kruize's rule is for whole cards of seven slices.")

        def level(values: Floats) -> float:
            seen = percentile(rows["end"], np.where(values > 0, values, np.nan), self.rank)
            return seen.value if seen else 0

        # It takes activity on the memory bus for the share of memory in use, where it has that.
        nominal_bytes = card.full.nominal_gigabytes * GIB
        compute = level(rows["busy"])
        memory = level(rows["memory_busy"]) or level(rows["memory_max"] / nominal_bytes)
        fitting = (
            profile
            for profile in card.profiles
            if profile.compute_slices / 7 >= compute and profile.memory_slices / 8 >= memory
        )
        chosen = next(fitting, card.full)
        rule = f"Kruize: p{self.rank} of time busy and of memory, in nominal slices"
        reason = f"{rule}: {compute:.0%} and {memory:.0%}."
        peak = rows.peak("memory_max")
        if peak and peak.value > (chosen.usable_bytes or math.inf):
            reason += f" It does not hold the peak of {quantity(peak.value, 'bytes')}."
        return Sizing(reason, request_value=card.share(chosen), mig_profile=chosen.name, evidence=Evidence(rule=rule))


def _window(question: Question, rows: Rows) -> Rows:
    """It includes both ends."""
    return rows.between(question.start - 1, question.until)


def _or_mean(most: Floats, mean: Floats) -> Floats:
    return np.where(most > 0, most, mean)
