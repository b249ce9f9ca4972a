"""The slowdown that advice states for a slice, beside what real slices were measured to cost.

It reads MIGProfiler's A100 slices and the H100 with fewer SMs from `shared`, or a file of the first kind that is named.
"""

import csv
import json
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.report import verdict
from gpulake.schemas.gpu.nvidia.mig import Card, MigProfile, card_of
from gpulake.schemas.records.recommendation import SliceOption
from gpulake.tasks.advise.sizing.activity import FULL_BUSY_RATIO, Demand, load_of, sms_needed
from gpulake.tasks.advise.sizing.history import GPU_COLUMNS, Rows
from tests.support.user import SHARED

A100_SLICES = SHARED / "slowdown" / "a100-mig.csv"
H100_FEWER_SMS = SHARED.parent / "measured" / "fewer-sms.jsonl"
KNEES = np.arange(0.2, 1.01, 0.05)
"""The values of FULL_BUSY_RATIO that tuning may choose from."""


@dataclass(frozen=True)
class Case:
    """One workload on one slice, with its activity on the whole card."""

    model: str
    card: Card
    profile: MigProfile
    activity: dict[str, float]
    truth: float

    def stated(self) -> SliceOption:
        load = load_of(Rows.of(GPU_COLUMNS, end=[0], **self.activity), self.card, self.card.full, rank=95)
        assert load
        return load.on(self.profile, self.card)

    def error(self, estimate: float) -> float:
        return abs(estimate / self.truth - 1)

    def error_with(self, knee: float) -> float:
        demand = Demand(sms_needed(self.activity["engine_active"], knee), bandwidth=0)
        return self.error(demand.slowdown_on(self.profile, self.card))


def a100_cases(path: Path) -> Iterator[Case]:
    workloads = defaultdict(dict)
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            workload = row["card"], row["task"], row["model"], row["batch_size"], row["seq_length"]
            workloads[workload][row["mig_profile"]] = row
    for (card_name, _, model, _, _), by_profile in workloads.items():
        card = card_of(card_name)
        whole = by_profile.pop(card.full.name, None)
        if whole is None:
            continue
        activity = {"engine_active": float(whole["engine_active"])}
        for name, row in by_profile.items():
            truth = float(row["latency_ms"]) / float(whole["latency_ms"])
            yield Case(model, card, card.profile(name), activity, truth)


def h100_cases(path: Path) -> Iterator[Case]:
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    card = card_of(rows[0]["card"])
    whole = {row["workload"]: row for row in rows if row["sms"] == card.full.sm_count}
    for row in rows:
        if row["sms"] != card.full.sm_count:
            before = whole[row["workload"]]
            activity = {name: before[name] for name in ("sm_active", "engine_active", "dram_active")}
            profile = next(profile for profile in card.profiles if profile.sm_count == row["sms"])
            yield Case(row["workload"], card, profile, activity, row["step_seconds"] / before["step_seconds"])


def errors_on_unseen_models(cases: Sequence[Case]) -> Iterator[float]:
    """Each family of models is judged by the knee that suits the other families best."""
    for family in sorted({family_of(case) for case in cases}):
        others = [case for case in cases if family_of(case) != family]
        knee = min(KNEES, key=lambda knee: median(case.error_with(knee) for case in others))
        errors = [case.error_with(knee) for case in cases if family_of(case) == family]
        print(f"  {family}: {len(errors)} cases, median error {median(errors):.1%} with a knee of {knee:.2f}")
        yield from errors


def family_of(case: Case) -> str:
    return case.model.replace("_", "-").split("-")[0]


def percent_within_bound(cases: Sequence[Case]) -> float:
    return 100 * float(np.mean([case.truth <= 1.1 * case.stated().slowdown_high for case in cases]))


def main() -> None:
    slices = Path(sys.argv[1]) if len(sys.argv) > 1 else A100_SLICES
    if not slices.exists() or not H100_FEWER_SMS.exists():
        sys.exit(f"It needs {slices} and {H100_FEWER_SMS}. docs/performance.md says where they come from.")
    a100, h100 = list(a100_cases(slices)), list(h100_cases(H100_FEWER_SMS))
    print(f"{len(a100)} cases on A100 slices, and {len(h100)} on an H100 with fewer SMs")
    for case in h100:
        option = case.stated()
        print(f"  {case.model}: measured {case.truth:.2f}, stated {option.slowdown:.2f} to {option.slowdown_high:.2f}")
    unseen = 100 * median(errors_on_unseen_models(a100))
    shipped = 100 * median(case.error(case.stated().slowdown) for case in a100)
    overstated = median(case.stated().slowdown_high / case.truth for case in a100)
    print(f"On the A100, slowdown_high is a median of {overstated:.1f} times the truth.")
    met = [
        verdict("% median error on A100 models that the rule was not tuned on", unseen, at_most=15),
        verdict(f"% median error on all A100 models, with the knee of {FULL_BUSY_RATIO}", shipped, at_most=15),
        verdict("% of A100 cases within slowdown_high + 10%", percent_within_bound(a100), at_least=95),
        verdict("% of H100 cases within slowdown_high + 10%", percent_within_bound(h100), at_least=95),
    ]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
