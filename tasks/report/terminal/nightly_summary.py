"""How each stage of the nightly flow went."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpulake.base.errors import CancelledError, GpulakeError, RegressionError
from gpulake.base.text import printable
from gpulake.tasks.report.markdown import markdown_table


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
    for stage in stages:
        print(printable(f"{stage.name}: {stage.outcome}"), flush=True)


def stages_markdown(stages: Sequence[Stage]) -> str:
    return markdown_table(
        [{"Stage": stage.name, "Outcome": stage.outcome, "Why": str(stage.error or "")} for stage in stages]
    )
