"""The `compare` flow: verdicts, confirmed by reruns before anyone is told."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Annotated, Any

import pyarrow as pa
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
from gpulake.schemas.tables.advice import VERDICTS
from gpulake.tasks.advise.regressions.verdicts import Asked, judge_benchmarks
from gpulake.tasks.engine.artifacts import attach_markdown
from gpulake.tasks.lake.advice import advice_id, as_advice, land_advice
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.notify.alerts import alert
from gpulake.tasks.report.verdicts import describe_regressions, verdicts_markdown


@flow("compare")
def compare(
    benchmarks: Sequence[str] = (), last: Annotated[int, Field(ge=1)] | None = None, since: Time | None = None
) -> None:
    """Judge each configuration against its history, rerun the suspected ones, and land the verdicts.

    Args:
        benchmarks: The benchmarks to judge. By default, all in the lake.
        last: Judge this many of the latest runs together, in place of the latest batch.
        since: Leave out configurations that have not run since then.
    """
    config = current_config()
    asked = Asked(now(), benchmarks, last, since=from_datetime(since) if since else 0)
    rows = confirmed_verdicts(config, asked, land=True).to_pylist()
    attach_markdown("verdicts", lambda: verdicts_markdown(rows))
    for name, text in (regressions := describe_regressions(rows)):
        alert("gpulake.regression", f"gpulake.benchmark.{name}", text)
    if regressions:
        raise RegressionError("\n".join(text for _, text in regressions))


def verdicts(config: Config, asked: Asked, land: bool) -> pa.Table:
    snapshot = Snapshot(config)
    identity = advice_id(asked.as_of, asdict(asked) | config.compare.model_dump(mode="json"))
    data = as_advice(VERDICTS, judge_benchmarks(snapshot, config.compare, asked), identity, asked.as_of)
    if land:
        land_advice(snapshot.store, VERDICTS, data, identity, asked.as_of)
    return data


def confirmed_verdicts(config: Config, asked: Asked, land: bool) -> pa.Table:
    rows = verdicts(config, asked, land=False).to_pylist()
    suspects = {
        (row["benchmark"], row["params"]) for row in rows if row["verdict"] == "regression" and not row["confirmation"]
    }
    for name, params in sorted(suspects) if config.compare.reruns else ():
        if (one := config.benchmarks.get(name)) and json.loads(params).keys() == {*one.params, *one.matrix}:
            _rerun(config, name, {"parameters": json.loads(params), "repeats": config.compare.reruns})
    return verdicts(config, replace(asked, as_of=now()), land)


def _rerun(config: Config, name: str, parameters: dict[str, Any]) -> None:
    """If that fails, the regression stands unconfirmed."""
    log.info(f"{name} looks worse than its history. Running it again to be sure")
    try:
        if not runs_elsewhere(config, name):
            return benchmark([name], purpose="confirmation", **parameters)
        with Dispatcher(config) as pools:
            pools.start(name, purpose="confirmation", **parameters)
            for _, failure in pools.failures():
                raise failure
    except CancelledError:
        raise
    except GpulakeError as error:
        log.warning(f"The confirming runs of {name} did not all succeed. {error}")
