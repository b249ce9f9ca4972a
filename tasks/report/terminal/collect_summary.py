"""What `collect` did, a line for each profile and outcome."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gpulake.base.quantities import counted
from gpulake.base.text import printable
from gpulake.base.times import HOUR, format_time
from gpulake.schemas.records.harvest import HourOutcome
from gpulake.tasks.report.markdown import markdown_text

_WORDS = {
    "ok": "landed",
    "no_data": "landed as no_data: Prometheus has nothing for them",
    "present": "in the lake already",
    "outdated": "in the lake under an older version of the profile; --refresh fetches them again",
    "incomplete": "in the lake as partial; --refresh tries them again",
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

    def print(self) -> None:
        for line in self._lines():
            print(printable(line), flush=True)

    def markdown(self) -> str:
        return "".join(f"- {markdown_text(line)}\n" for line in self._lines())

    def trouble(self) -> str | None:
        troubled = [one for one in self.outcomes if one.result in _TROUBLE]
        if not troubled:
            return None
        first = min(troubled, key=lambda one: one.hour.start)
        return f"{counted(len(troubled), 'hour')} did not land whole. The first is {first.hour} UTC. {first.detail}."

    def _lines(self) -> Iterator[str]:
        groups: dict[tuple[str, str], list[HourOutcome]] = defaultdict(list)
        for one in sorted(
            self.outcomes, key=lambda one: (one.hour.profile, list(_WORDS).index(one.result), one.hour.start)
        ):
            groups[one.hour.profile, one.result].append(one)
        for (profile, result), same in groups.items():
            line = f"{profile}: {counted(len(same), 'hour')} {_WORDS[result]}"
            if rows := sum(one.row_count for one in same):
                flagged = sum(one.flagged for one in same)
                line += f", {counted(rows, 'sample')}" + (f" ({flagged:,} flagged)" if flagged else "")
            line += "" if result == "present" else f" ({_spans([one.hour.start for one in same])} UTC)"
            yield f"{line}. {same[0].detail}." if same[0].detail else f"{line}."


def _spans(starts: Sequence[int]) -> str:
    spans: list[list[int]] = []
    for start in starts:
        if spans and spans[-1][1] == start:
            spans[-1][1] += HOUR
        else:
            spans.append([start, start + HOUR])
    texts = [f"{format_time(start)[:-3]} to {format_time(end)[:-3]}" for start, end in spans]
    return ", ".join(texts[:_MOST_SPANS]) + (
        f" and {len(texts) - _MOST_SPANS} more" if len(texts) > _MOST_SPANS else ""
    )
