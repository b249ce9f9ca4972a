"""What `collect` did, a line for each profile and outcome."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gpulake.base.errors import option
from gpulake.base.groups import grouped
from gpulake.base.text import counted
from gpulake.base.times import HOUR, format_minute
from gpulake.schemas.records.harvest import HourOutcome
from gpulake.tasks.report.tables import markdown_text
from gpulake.tasks.report.terminal.progress import say

_WORDS = {
    "ok": "landed",
    "no_data": "landed as no_data: Prometheus has nothing for them",
    "caught_up": "landed again, with samples that had come late",
    "present": "in the lake already",
    "outdated": "in the lake under an older version of the profile; {refresh} fetches them again",
    "incomplete": "in the lake as partial; {refresh} tries them again",
    "unsettled": "not settled yet",
    "partial": "too old to wait for, and landed as partial",
    "kept": "kept as they were",
    "failed": "failed, and will be tried again",
}
_TROUBLE = ("partial", "kept", "failed")
_MOST_SPANS = 5


@dataclass(frozen=True)
class CollectSummary:
    outcomes: Sequence[HourOutcome]
    looks_again_from: int
    """Later collects look for late samples of the hours that end after this."""

    def print(self) -> None:
        for line in self._lines():
            say(line)

    def in_short(self) -> str:
        return " ".join(self._lines())

    def markdown(self) -> str:
        return "".join(f"- {markdown_text(line)}\n" for line in self._lines())

    def trouble(self) -> str | None:
        troubled = [outcome for outcome in self.outcomes if outcome.result in _TROUBLE]
        if not troubled:
            return None
        first = min(troubled, key=lambda outcome: outcome.hour.start)
        return f"{counted(len(troubled), 'hour')} did not land whole. The first is {first.hour} UTC. {first.detail}."

    def _lines(self) -> Iterator[str]:
        in_order = sorted(self.outcomes, key=lambda outcome: (outcome.hour.profile, outcome.hour.start))
        groups = grouped(in_order, lambda outcome: (outcome.hour.profile, list(_WORDS).index(outcome.result)))
        yield from (_describe(groups[key]) for key in sorted(groups))
        for outcome in in_order:
            if outcome.stopped_at and outcome.row_count and outcome.hour.window.end > self.looks_again_from:
                stop = f"{outcome.hour.profile}: its samples stop at {format_minute(outcome.stopped_at)} UTC."
                yield f"{stop} Later collects look for more, until collect.give_up_after."
        remarked = [outcome for outcome in self.outcomes if outcome.remark]
        if remarked:
            last = max(remarked, key=lambda outcome: outcome.hour.start)
            others = f" {counted(len(remarked), 'hour')} have a `remark` in `harvests`." if len(remarked) > 1 else ""
            yield f"{last.hour} UTC: {last.remark}{others}"


def _describe(alike: Sequence[HourOutcome]) -> str:
    """Hours of one profile that had the same outcome."""
    first = alike[0]
    words = _WORDS[first.result].format(refresh=option("refresh"))
    line = f"{first.hour.profile}: {counted(len(alike), 'hour')} {words}"
    row_count = sum(outcome.row_count for outcome in alike)
    flagged = sum(outcome.flagged for outcome in alike)
    if row_count:
        line += f", {counted(row_count, 'sample')}"
    if flagged:
        line += f" ({flagged:,} flagged)"
    if first.result != "present":
        line += f" ({_spans([outcome.hour.start for outcome in alike])} UTC)"
    return f"{line}. {first.detail}." if first.detail else f"{line}."


def _spans(starts: Sequence[int]) -> str:
    spans: list[list[int]] = []
    for start in starts:
        if spans and spans[-1][1] == start:
            spans[-1][1] += HOUR
        else:
            spans.append([start, start + HOUR])
    shown = ", ".join(f"{format_minute(start)} to {format_minute(end)}" for start, end in spans[:_MOST_SPANS])
    return f"{shown} and {len(spans) - _MOST_SPANS} more" if len(spans) > _MOST_SPANS else shown
