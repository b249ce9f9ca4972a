"""How each stage of the nightly flow went."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpulake.base.errors import CancelledError, GpulakeError, RegressionError
from gpulake.tasks.report.markdown import markdown_table
from gpulake.tasks.report.tables import Column, tabulate
from gpulake.tasks.report.terminal.output import say


@dataclass(frozen=True)
class Stage:
    name: str
    seconds: float
    error: GpulakeError | None = None

    @property
    def outcome(self) -> str:
        if self.error is None:
            return "done"
        if isinstance(self.error, CancelledError):
            return "cancelled"
        return "regression" if isinstance(self.error, RegressionError) else "failed"


def print_stages(stages: Sequence[Stage]) -> None:
    say("\n".join(f"{stage.name}: {stage.outcome}" for stage in stages))


def night_markdown(stages: Sequence[Stage], report: str | None) -> str:
    """`report` is the report's own summary, with the link to it."""
    columns: list[Column[Stage]] = [
        Column("Stage", "name"),
        Column("Outcome", "outcome"),
        Column("Why", lambda stage: str(stage.error or "")),
    ]
    return f"{report or 'No report was made.'}\n\n## Stages\n\n{markdown_table(tabulate(columns, stages))}"
