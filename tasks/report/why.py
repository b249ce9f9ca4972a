"""A run's causes, as people read them."""

from gpulake.base.text import counted, quantity
from gpulake.schemas.records.training import Cause, Explanation
from gpulake.schemas.tables.columns import RecordTable
from gpulake.tasks.report.tables import Column

CAUSES = RecordTable(Cause, "causes", "What `gpulake why` prints.", ())

_EACH = {"run": "", "step": " a step", "request": " a request"}


def cause_columns(explanation: Explanation) -> list[Column[Cause]]:
    def seconds(cause: Cause) -> str:
        return signed(cause.seconds) if explanation.against else quantity(cause.seconds, "seconds")

    return [
        Column("cause", "cause"),
        Column(f"time{_EACH[explanation.per]}", "seconds", words=seconds),
        Column("evidence", "evidence", priority="below"),
    ]


def signed(seconds: float) -> str:
    return f"{'-' if seconds < 0 else '+'}{quantity(abs(seconds), 'seconds')}"


def describe_explanation(explanation: Explanation) -> str:
    runs, against = explanation.run_ids, explanation.against
    total = quantity(sum(now for _, _, now in explanation.parts), "seconds") + _EACH[explanation.per]
    words = f"{f'Run {runs[0]}' if len(runs) == 1 else f'The mean of {len(runs)} runs'} took {total}."
    if not against:
        return f"{words} It has no baseline, so this is where its time went."
    whose = f"Run {against[0]}" if len(against) == 1 else f"Its baseline of {counted(len(against), 'run')}"
    return f"{words} {whose} took {quantity(sum(before or 0 for _, before, _ in explanation.parts), 'seconds')}."
