"""Verdicts as people and pull requests read them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from gpulake.base.quantities import counted, quantity
from gpulake.base.times import HOUR, to_datetime
from gpulake.schemas.records.verdict import Verdict
from gpulake.tasks.report.markdown import markdown_table, markdown_text

_MOST_QUIET_ROWS = 20
_MOST_MARKDOWN_ROWS = 150  # A comment on a pull request holds 65,536 characters.
_MOST_NAMED = 3


class Regression(NamedTuple):
    """A configuration that got worse, in a few sentences."""

    benchmark: str
    text: str


def tally(rows: Sequence[Verdict]) -> str:
    counts = Counter(row.verdict for row in rows)
    moved = f"{counted(counts['regression'], 'regression')}, {counted(counts['improvement'], 'improvement')}"
    return f"{moved}, {counts['no_change']:,} unchanged, {counts['inconclusive']:,} inconclusive."


def notable(rows: Sequence[Verdict]) -> list[Verdict]:
    """All of a few. Of many, those that moved, and one for each cause of being inconclusive."""
    if len(rows) <= _MOST_QUIET_ROWS:
        return list(rows)
    unsure: dict[tuple[str, str], Verdict] = {}
    for row in rows:
        if row.verdict == "inconclusive":
            unsure.setdefault((row.configuration, row.reason), row)
    return [*(row for row in rows if row.has_moved), *unsure.values()]


def verdict_cells(rows: Sequence[Verdict]) -> list[dict[str, str]]:
    return [
        {
            "benchmark": row.configuration,
            "figure": str(row.figure),
            "verdict": row.verdict.replace("_", " ") + (", confirmed" if row.confirmation == "confirmed" else ""),
            "before": "" if row.baseline_value is None else quantity(row.baseline_value, row.unit),
            "now": "" if row.candidate_value is None else quantity(row.candidate_value, row.unit),
            "change": describe_change(row),
            "why": row.reason,
        }
        for row in rows
    ]


def describe_change(row: Verdict) -> str:
    if row.change_ratio is None:
        return ""
    return f"{row.change_ratio:+.1%} ({row.change_low:+.1%} to {row.change_high:+.1%})"


def other_changes(rows: Sequence[Verdict]) -> list[str]:
    found = {row.configuration: row.changes for row in rows if row.verdict != "no_change"}
    return [f"Also changed for {name}: {'; '.join(changes)}." for name, changes in found.items() if changes]


def describe_regressions(rows: Sequence[Verdict]) -> list[Regression]:
    """The worst first."""
    regressions = [row for row in rows if row.verdict == "regression"]
    by_configuration = defaultdict(list)
    for row in sorted(regressions, key=lambda row: -abs(row.change_ratio or 0)):
        by_configuration[row.configuration, row.hardware].append(row)
    return [Regression(own[0].benchmark, _describe_regression(own, rows)) for own in by_configuration.values()]


def verdicts_markdown(rows: Sequence[Verdict]) -> str:
    heading = f"### gpulake: {tally(rows)}\n\n"
    shown = notable(rows)[:_MOST_MARKDOWN_ROWS]
    if not shown:
        return heading
    notes = "".join(f"\n- {markdown_text(line)}" for line in other_changes(shown))
    return f"{heading}{markdown_table(verdict_cells(shown))}{notes}\n"


def _describe_regression(worse: Sequence[Verdict], every_row: Sequence[Verdict]) -> str:
    worst = worse[0]
    figures = [f"{row.figure} {describe_change(row)}" for row in worse[:_MOST_NAMED]]
    if len(worse) > _MOST_NAMED:
        figures.append(f"and {len(worse) - _MOST_NAMED} more")
    sure = ", confirmed by reruns" if any(row.confirmation for row in worse) else ""
    text = f"{worst.configuration} got worse{sure}: {', '.join(figures)}."
    if worst.changes:
        text += f" Also changed: {'; '.join(worst.changes)}."
    if not worst.against:
        at = to_datetime(_batch_start(worst, every_row))
        text += f" To accept that, set compare.accept to {{{worst.benchmark}: {at:%Y-%m-%dT%H:%M:%SZ}}}."
    return text


def _batch_start(verdict: Verdict, rows: Sequence[Verdict]) -> int:
    """Accepting from here lets the benchmark's other configurations keep their runs of the same batch."""
    starts = [row.candidate_at for row in rows if row.benchmark == verdict.benchmark]
    return min(start for start in starts if start > verdict.candidate_at - 12 * HOUR)
