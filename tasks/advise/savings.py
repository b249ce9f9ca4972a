"""What following the advice would free, for the replicas that run now."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from gpulake.schemas.telemetry.mig import IDLE, WHOLE, Card, card_of
from gpulake.tasks.advise.packing import pack

Row = Mapping[str, Any]


def slices_wanted(rows: Iterable[Row], column: str = "mig_profile") -> dict[Card, Counter[str]]:
    """By card. A workload that gets no advice keeps the slice that it has."""
    wanted: dict[Card, Counter[str]] = defaultdict(Counter)
    for row in rows:
        name = row[column] or row["current_profile"]
        if name not in (None, WHOLE, IDLE) and (card := card_of(row["gpu_model"])) and (profile := card.profile(name)):
            is_kept = column == "current_profile" or not row[column]
            devices = round((row["current_request"] or 0) / card.share(profile)) if is_kept else 1
            wanted[card][profile.name] += devices * round(row["current_replicas"] or 0)
    return wanted


def freed(rows: Iterable[Row]) -> dict[str, float]:
    """Cores, bytes and GPUs, from one cluster's rows for one term each. It is negative where more is needed."""
    running = [row for row in rows if row["current_replicas"] and row["current_request"] is not None]
    found: dict[str, float] = defaultdict(float)
    for row in (row for row in running if row["status"] == "ok" and row["resource"] != "gpu"):
        found[row["resource"]] += (row["current_request"] - row["request_value"]) * row["current_replicas"]
    if gpus := [row for row in running if row["resource"] == "gpu"]:
        found["gpu"] = _gpus_needed(gpus, "current_profile") - _gpus_needed(gpus, "mig_profile")
    return found


def _gpus_needed(rows: list[Row], column: str) -> float:
    whole = sum(
        (row["current_request"] if row["current_profile"] == WHOLE else 1) * row["current_replicas"]
        for row in rows
        if (row[column] or row["current_profile"]) == WHOLE
    )
    return float(whole + sum(len(pack(card, wanted)) for card, wanted in slices_wanted(rows, column).items()))
