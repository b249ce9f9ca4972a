"""How each stage of a night went."""

from gpulake.base.errors import CancelledError, GpulakeError, RegressionError
from gpulake.base.text import printable
from gpulake.tasks.report.markdown import markdown_table

_PRECEDENCE = (2, 4, 1, 3)  # of exit codes


class NightlySummary:
    def __init__(self) -> None:
        self._stages: dict[str, GpulakeError | None] = {}

    def note(self, stage: str, error: GpulakeError | None) -> None:
        self._stages[stage] = error

    def error(self) -> GpulakeError | None:
        """One that says all that went wrong, with the exit code that comes first."""
        failed = {stage: error for stage, error in self._stages.items() if error}
        if not failed:
            return None
        code = min((error.exit_code for error in failed.values()), key=_PRECEDENCE.index)
        whole = (RegressionError if code == RegressionError.exit_code else GpulakeError)(
            "\n".join([f"Not every stage went well: {', '.join(failed)}.", *map(str, failed.values())])
        )
        whole.exit_code = code
        return whole

    def print(self) -> None:
        for stage, error in self._stages.items():
            print(printable(f"{stage}: {_outcome(error)}"), flush=True)

    def markdown(self) -> str:
        stages = self._stages.items()
        return markdown_table(
            [{"Stage": name, "Outcome": _outcome(error), "Why": str(error or "")} for name, error in stages]
        )


def _outcome(error: GpulakeError | None) -> str:
    return {type(None): "done", CancelledError: "cancelled", RegressionError: "regression"}.get(type(error), "failed")
