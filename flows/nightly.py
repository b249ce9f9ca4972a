"""The `nightly` flow: every stage in turn, whatever became of the one before."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from gpulake.base.errors import CancelledError, GpulakeError, RegressionError, SpooledError, UsageError
from gpulake.base.logging import log
from gpulake.base.times import MINUTE, now, to_datetime
from gpulake.flows.advise import advise
from gpulake.flows.benchmark import benchmark
from gpulake.flows.collect import collect
from gpulake.flows.compare import compare
from gpulake.flows.maintain import maintain
from gpulake.flows.report import report
from gpulake.flows.runtime.configuration import current_config
from gpulake.flows.runtime.decorator import flow
from gpulake.flows.runtime.pools import Dispatcher, runs_elsewhere
from gpulake.schemas.config.settings import Config
from gpulake.tasks.engine.artifacts import Answer, attach_markdown, keeping_answers, name_flow_run, set_final_message
from gpulake.tasks.engine.flow import Outcome
from gpulake.tasks.report.tables import Column, narrow_markdown, tabulate
from gpulake.tasks.report.terminal.progress import say

_CLOCK_SLACK = 5 * MINUTE  # Runs on other pools carry their own machines' times.


_EXIT_CODE_ORDER = (UsageError.exit_code, SpooledError.exit_code, GpulakeError.exit_code, RegressionError.exit_code)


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


def night_markdown(stages: Sequence[Stage], report: Answer | None) -> str:
    """`report` is the report's own summary, with the link to it."""
    columns: list[Column[Stage]] = [
        Column("Stage", "name"),
        Column("Outcome", "outcome"),
        Column("Why", lambda stage: str(stage.error or ""), priority="below"),
    ]
    findings = report.markdown if report else "No report was made."
    return f"{findings}\n\n## Stages\n\n{narrow_markdown(tabulate(columns, stages))}"


@flow("nightly")
def nightly() -> Outcome[list[Stage]]:
    """Run the benchmarks, each on its pool, and judge them; collect the fleet's missing hours; maintain the lake;
    advise; and report."""
    config = current_config()
    name_flow_run(f"nightly {config.cluster} {to_datetime(now()):%Y-%m-%d}")
    began = to_datetime(now() - _CLOCK_SLACK)
    names = [name for name, configured in config.benchmarks.items() if configured.nightly]
    if not names and not config.collect.profiles:
        raise UsageError("There is nothing to do at night. Configure `benchmarks` or collect.profiles.")

    stages = _Stages()
    with keeping_answers() as attached:
        try:
            _run_stages(config, names, began, stages)
        finally:
            print_stages(stages.done)
            attach_markdown(lambda: night_markdown(stages.done, attached.get("report")))
    set_final_message(f"Every stage went well. {attached['report'].message}" if "report" in attached else "")
    return Outcome(stages.done, _trouble_in(stages.done))


def _run_stages(config: Config, names: Sequence[str], began: datetime, stages: "_Stages") -> None:
    _run_benchmarks(config, names, stages)
    if names:
        stages.run("compare", lambda: compare(since=began))
    if config.collect.profiles:
        stages.run("collect", collect)
    stages.run("maintain", maintain)
    stages.run("advise", advise)
    stages.run("report", report)


class _Stages:
    def __init__(self) -> None:
        self._by_name: dict[str, Stage] = {}

    @property
    def done(self) -> list[Stage]:
        return list(self._by_name.values())

    def run(self, name: str, work: Callable[[], object], shows_success: bool = True) -> None:
        """Only being cancelled ends the night."""
        began = time.monotonic()
        error = _error_of(name, work)
        if error or shows_success:
            self._by_name[name] = Stage(name, time.monotonic() - began, error)
            log.info(f"The stage {name} took {self._by_name[name].seconds:.1f} s")
        if isinstance(error, CancelledError):
            raise error

    def fail(self, name: str, error: GpulakeError) -> None:
        self._by_name[name] = replace(self._by_name[name], error=error)


def _run_benchmarks(config: Config, names: Sequence[str], stages: _Stages) -> None:
    """Those of other pools are sent off first, and run meanwhile."""
    elsewhere = [name for name in names if runs_elsewhere(config, name)]
    with Dispatcher(config) as pools:

        def await_pools() -> None:
            for name, error in pools.failures():
                stages.fail(f"benchmark {name}", error)

        for name in elsewhere:
            stages.run(f"benchmark {name}", partial(pools.start, name))
        for name in names:
            if name not in elsewhere:
                stages.run(f"benchmark {name}", partial(benchmark, [name]))
        stages.run("other pools", await_pools, shows_success=False)


def _error_of(name: str, work: Callable[[], object]) -> GpulakeError | None:
    try:
        made = work()
    except GpulakeError as error:
        return error
    except Exception as error:
        log.warning(f"The stage {name} broke down. This is a fault in gpulake; please report it.", exc_info=True)
        return GpulakeError(f"The stage {name} broke down: {error!r}")
    return made.error if isinstance(made, Outcome) else None


def _trouble_in(stages: Sequence[Stage]) -> GpulakeError | None:
    """One error that says all that went wrong, with the exit code that comes first."""
    failed = {stage.name: stage.error for stage in stages if stage.error}
    if not failed:
        return None
    code = min((error.exit_code for error in failed.values()), key=_EXIT_CODE_ORDER.index)
    message = "\n".join([f"Not every stage went well: {', '.join(failed)}.", *map(str, failed.values())])
    whole = RegressionError(message) if code == RegressionError.exit_code else GpulakeError(message)
    whole.exit_code = code
    for error in failed.values():
        for note in getattr(error, "__notes__", ()):
            whole.add_note(note)
    return whole
