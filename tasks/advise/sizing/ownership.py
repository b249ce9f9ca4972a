"""Whose each workload's advice is, whether they want it, and which part of it is to be rolled out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from gpulake.base.text import GIB
from gpulake.schemas.gpu.nvidia.sharing import RESERVATION_NAMESPACES
from gpulake.schemas.records.recommendation import TERMS, Recommendation
from gpulake.tasks.advise.sizing.fleet import Fleet

OPT_OUT_LABEL = "gpulake/advise"
_FACTS = (
    *("term", "window_end", "is_preferred", "policy", "resource", "evidence", "coverage", "owner_labels", "peak_value"),
    *("current_request", "current_limit", "gpu_model", "current_profile", "mean_replicas", "current_replicas"),
    "pods_per_replica",
)


def with_owners(
    rows: Sequence[Recommendation],
    fleet: Fleet,
    label_names: Sequence[str],
    opt_out: Sequence[str],
) -> list[Recommendation]:
    """A workload has the labels of its newest pod."""
    names = [*label_names, OPT_OUT_LABEL]
    labels = {subject: fleet.pods.owner_labels(keys[-1], names) for subject, keys in fleet.members.items()}
    owned = []
    for row in rows:
        own = labels[row.subject]
        if label_names:
            row = replace(row, owner_labels={name: own[name] for name in label_names if name in own})
        if own.get(OPT_OUT_LABEL) == "false":
            row = _without_advice(row, f"It has opted out of advice, by the label {OPT_OUT_LABEL}.")
        elif any(fnmatchcase(f"{row.namespace}/{row.workload}", pattern) for pattern in opt_out):
            row = _without_advice(row, "It has opted out of advice, by advise.opt_out.")
        elif row.namespace in RESERVATION_NAMESPACES:
            row = _without_advice(row, "It only reserves a GPU for the pods that share it.")
        owned.append(row)
    return owned


def _without_advice(row: Recommendation, reason: str) -> Recommendation:
    """What it has and uses stays, and all that is advice goes."""
    kept = {name: getattr(row, name) for name in _FACTS}
    return Recommendation(
        **vars(row.subject), **kept, status="declined", request_value=None, limit_value=None, reason=reason
    )


@dataclass(frozen=True, kw_only=True)
class AdviceFilter:
    """A part that is empty lets every row through."""

    namespaces: Sequence[str]
    owners: Mapping[str, str]
    resources: Sequence[str]
    least_saving: float | None
    is_saving_in_money: bool
    least_history: int | None

    def admits(self, row: Recommendation) -> bool:
        if self.namespaces and row.namespace not in self.namespaces:
            return False
        if self.resources and row.resource not in self.resources:
            return False
        if not self.owners.items() <= (row.owner_labels or {}).items():
            return False
        if self.least_history and (row.coverage or 0) * TERMS[row.term] < self.least_history:
            return False
        return self.least_saving is None or self._saving_of(row) >= self.least_saving

    def _saving_of(self, row: Recommendation) -> float:
        if self.is_saving_in_money:
            return row.saving_per_month or 0
        return (row.saving or 0) / (GIB if row.resource == "memory" else 1)
