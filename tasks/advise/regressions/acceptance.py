"""Intended slowdowns. An entry of `compare.accept` lets a figure get worse once, and moves its baseline along."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from gpulake.base.times import from_datetime
from gpulake.schemas.config.compare import Acceptance
from gpulake.schemas.records.commits import RunRow
from gpulake.schemas.records.verdict import FAILED_RUNS, Figure
from gpulake.tasks.advise.regressions.judge import Batch, Judgement, Rules, baseline_of, typical, worsening
from gpulake.tasks.advise.regressions.pairings import Pairing


@dataclass(frozen=True)
class Accepted:
    """An entry that is in force for the candidate."""

    entry: Acceptance
    at: int | None
    """The start of the first run in the baseline for which it was in force too."""


def in_force(
    entries: Sequence[Acceptance], pairing: Pairing, commits_with: Mapping[str, Sequence[str]]
) -> list[Accepted]:
    """Oldest first. `commits_with` has, for an entry's commit, those that git knows to contain it."""
    accepted = []
    for entry in entries:
        commits = {*commits_with.get(entry.commit or "", ())}
        at = next((run.started_at for run in pairing.earlier if _covers(entry, run, commits)), None)
        is_anchored = entry.commit or entry.since
        if pairing.against and (entry.since or at is not None):
            continue  # A chosen baseline has no levels, so only a slowdown that it lacks can be accepted.
        if at is not None or not is_anchored or _covers(entry, pairing.candidate[-1], commits):
            accepted.append(Accepted(entry, at))
    return sorted(accepted, key=lambda own: (own.at is None, own.at))


def history_start(
    accepted: Sequence[Accepted], figure: Figure, history: Sequence[Batch], rules: Rules
) -> tuple[int, list[Acceptance]]:
    """The index of the batch from which the figure's baseline is sought, and the entries that are not yet used up.

    An entry moves the baseline only as far as it allows. Beyond that, the old baseline stands.
    """
    start = 0
    unused: list[Acceptance] = []
    for own in accepted:
        if figure == FAILED_RUNS or not figure.matches(own.entry.figure):
            continue
        index = sum(own.at is None or batch.at < own.at for batch in history)
        before, after = history[start:index], history[index:]
        if after and (not before or _allows(own.entry, _rise(before, after, rules))):
            start, unused = max(start, index), []
        else:
            unused.append(own.entry)
    return start, unused


def with_allowance(judgement: Judgement, unused: Sequence[Acceptance], worse: int) -> Judgement:
    if judgement.verdict != "regression" and not judgement.is_blocking:
        return judgement
    for entry in unused:
        if _allows(entry, worsening(judgement.baseline_value, judgement.candidate_value, worse)):
            amount = f"up to {entry.up_to:.0%}" if entry.up_to else "it"
            reason = f"compare.accept allows {amount}. {entry.reason or ''}".strip()
            return replace(judgement, verdict="accepted", reason=reason, is_blocking=False)
    if unused:
        most = max(entry.up_to or 0 for entry in unused)
        return replace(judgement, reason=f"{judgement.reason} compare.accept allows only {most:.0%}.")
    return judgement


def _covers(entry: Acceptance, run: RunRow, commits: set[str]) -> bool:
    if entry.since:
        return run.started_at >= from_datetime(entry.since)
    is_at_commit = bool(entry.commit and (run.git_commit or "").startswith(entry.commit))
    return is_at_commit or run.git_commit in commits or entry.digest in (run.accepted or ())


def _rise(before: Sequence[Batch], after: Sequence[Batch], rules: Rules) -> float | None:
    return worsening(typical(baseline_of(before, rules)), typical(baseline_of(after, rules, before)), rules.worse)


def _allows(entry: Acceptance, worse_by: float | None) -> bool:
    return entry.up_to is None or (worse_by is not None and worse_by <= entry.up_to)
