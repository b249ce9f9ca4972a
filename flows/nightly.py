"""The `nightly` flow: every stage in turn, whatever became of the one before."""

from collections.abc import Iterator
from contextlib import contextmanager

from gpulake.base.errors import CancelledError, GpulakeError, UsageError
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
from gpulake.tasks.engine.artifacts import attach_markdown
from gpulake.tasks.report.terminal.nightly_summary import NightlySummary

_CLOCK_SLACK = 5 * MINUTE  # Runs on other pools carry their own machines' times.


@flow("nightly")
def nightly() -> None:
    """Run the benchmarks, each on its pool, and judge them; collect the fleet's missing hours; maintain the lake;
    advise; and report."""
    config, night = current_config(), NightlySummary()
    began = to_datetime(now() - _CLOCK_SLACK)
    names = [name for name, one in config.benchmarks.items() if one.nightly]
    if not names and not config.collect.profiles:
        raise UsageError("There is nothing to do at night. Configure `benchmarks` or collect.profiles.")
    try:
        with Dispatcher(config) as pools:
            for name in sorted(names, key=lambda name: not runs_elsewhere(config, name)):
                with _stage(night, f"benchmark {name}"):
                    pools.start(name) if runs_elsewhere(config, name) else benchmark([name])
            with _stage(night, "other pools", shown=False):
                for name, error in pools.failures():
                    night.note(f"benchmark {name}", error)
        if names:
            with _stage(night, "compare"):
                compare(since=began)
        if config.collect.profiles:
            with _stage(night, "collect"):
                collect()
        with _stage(night, "maintain"):
            maintain()
        with _stage(night, "advise"):
            advise()
        with _stage(night, "report"):
            report()
    finally:
        night.print()
        attach_markdown("nightly", night.markdown)
    if trouble := night.error():
        raise trouble


@contextmanager
def _stage(night: NightlySummary, name: str, shown: bool = True) -> Iterator[None]:
    try:
        yield
    except CancelledError as error:
        night.note(name, error)
        raise
    except GpulakeError as error:
        night.note(name, error)
    except Exception as error:
        log.warning(f"The stage {name} broke down. This is a fault in gpulake; please report it.", exc_info=True)
        night.note(name, GpulakeError(f"The stage {name} broke down: {error!r}"))
    else:
        if shown:
            night.note(name, None)
