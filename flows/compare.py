"""The `compare` flow: verdicts, confirmed by reruns before anyone is told."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Annotated, NamedTuple

from pydantic import Field

from gpulake.base.errors import CancelledError, GpulakeError, RegressionError
from gpulake.base.logging import log
from gpulake.base.times import from_datetime, now
from gpulake.flows.benchmark import benchmark
from gpulake.flows.runtime.configuration import current_config
from gpulake.flows.runtime.decorator import flow
from gpulake.flows.runtime.pools import Dispatcher, runs_elsewhere
from gpulake.schemas.config.settings import Config
from gpulake.schemas.fields import Time
from gpulake.schemas.records.verdict import Verdict
from gpulake.schemas.tables.advice import VERDICTS
from gpulake.schemas.templates import Parameters
from gpulake.tasks.advise.regressions.verdicts import Comparison, judge_benchmarks
from gpulake.tasks.engine.artifacts import attach_markdown, name_flow_run
from gpulake.tasks.lake.advice import AdviceStamp, land_advice
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.notify.alerts import alert
from gpulake.tasks.report.verdicts import describe_regressions, verdicts_markdown


@flow("compare")
def compare(
    benchmarks: Sequence[str] = (), last: Annotated[int, Field(ge=1)] | None = None, since: Time | None = None
) -> Sequence[Verdict]:
    """Judge each configuration against its history, rerun the suspected ones, and land the verdicts.

    Args:
        benchmarks: The benchmarks to judge. By default, all in the lake.
        last: Judge this many of the latest runs together, in place of the latest batch.
        since: Leave out configurations that have not run since then.
    """
    config = current_config()
    name_flow_run(f"compare {', '.join(benchmarks) or 'all benchmarks'}")
    asked = Comparison(now(), benchmarks, last, since=from_datetime(since) if since else 0)
    rows = confirmed_verdicts(config, asked, land=True).rows
    attach_markdown("verdicts", lambda: verdicts_markdown(rows))
    regressions = describe_regressions(rows)
    for regression in regressions:
        alert("gpulake.regression", f"gpulake.benchmark.{regression.benchmark}", regression.text)
    if regressions:
        raise RegressionError("\n".join(regression.text for regression in regressions))
    return rows


class Judged(NamedTuple):
    rows: Sequence[Verdict]
    stamp: AdviceStamp


def verdicts(config: Config, asked: Comparison, land: bool) -> Judged:
    snapshot = Snapshot(config)
    stamp = AdviceStamp.of(asked.as_of, asdict(asked) | config.compare.model_dump(mode="json"))
    rows = judge_benchmarks(snapshot, config.compare, asked)
    if land:
        land_advice(snapshot.store, VERDICTS, rows, stamp)
    return Judged(rows, stamp)


def confirmed_verdicts(config: Config, asked: Comparison, land: bool) -> Judged:
    rows = verdicts(config, asked, land=False).rows
    suspects = {
        (row.benchmark, row.params): row for row in rows if row.verdict == "regression" and not row.confirmation
    }
    for _, suspect in sorted(suspects.items()):
        if config.compare.reruns and _can_rerun(config, suspect):
            _rerun(config, suspect.benchmark, suspect.parameters)
    return verdicts(config, replace(asked, as_of=now()), land)


def _can_rerun(config: Config, suspect: Verdict) -> bool:
    """Whether it is configured, and still has the same parameters."""
    configured = config.benchmarks.get(suspect.benchmark)
    return configured is not None and suspect.parameters.keys() == {*configured.params, *configured.matrix}


def _rerun(config: Config, name: str, parameters: Parameters) -> None:
    """If that fails, the regression stands unconfirmed."""
    log.info(f"{name} looks worse than its history. Running it again to be sure")
    try:
        if not runs_elsewhere(config, name):
            benchmark([name], parameters, repeats=config.compare.reruns, purpose="confirmation")
            return
        with Dispatcher(config) as pools:
            pools.start(name, parameters=parameters, repeats=config.compare.reruns, purpose="confirmation")
            for _, failure in pools.failures():
                raise failure
    except CancelledError:
        raise
    except GpulakeError as error:
        log.warning(f"The confirming runs of {name} did not all succeed. {error}")
