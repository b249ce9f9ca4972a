"""The commands, for Python users. Inside a Prefect flow each is a subflow, and outside one a plain call."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from gpulake.flows.advise import advise
from gpulake.flows.benchmark import benchmark
from gpulake.flows.compare import compare as compare_flow
from gpulake.flows.runtime.configuration import current_config, load_with_secrets, using
from gpulake.flows.steps.explaining import explain_run
from gpulake.schemas.choices import PolicyName
from gpulake.schemas.config.file import ConfigSource
from gpulake.schemas.records.commits import RunDetails
from gpulake.schemas.records.recommendation import Recommendation
from gpulake.schemas.records.training import Cause
from gpulake.schemas.records.verdict import Verdict

Location = str | os.PathLike[str] | None


def run(
    benchmarks: str | Sequence[str] = (),
    *,
    parameters: Mapping[str, bool | int | float | str] | None = None,
    tags: Mapping[str, str] | None = None,
    repeats: int | None = None,
    config: Location = None,
    lake: Location = None,
) -> list[RunDetails]:
    """Run configured benchmarks, by default all, and return the runs that landed.

    Each has its `row` of `runs`, its `results` and its `sources`. A run that failed is returned like any other, so
    look at `row.status`. `config` and `lake` are as `--config` and `--lake`.
    """
    with _configured(config, lake):
        return benchmark(_names(benchmarks), parameters or {}, tags or {}, repeats).result


def compare(
    benchmarks: str | Sequence[str] = (),
    *,
    baseline: str | None = None,
    candidate: str | None = None,
    last: int | None = None,
    confirm: bool = False,
    config: Location = None,
    lake: Location = None,
) -> list[Verdict]:
    """Judge benchmarks as `gpulake compare --land` does, and return the verdicts, regressions first.

    A regression raises nothing, so look at each one's `verdict`, `candidate_failed` and `is_blocking`.
    """
    with _configured(config, lake):
        return list(compare_flow(_names(benchmarks), last, None, baseline, candidate, confirm).result)


def why(run: str, *, against: str | None = None, config: Location = None, lake: Location = None) -> list[Cause]:
    """Return the rows of `gpulake why`, the largest cause first. Each has its `cause`, `seconds` and `evidence`."""
    with _configured(config, lake):
        return list(explain_run(current_config(), run, against).causes)


def recommend(
    *, as_of: datetime | None = None, policy: PolicyName | None = None, config: Location = None, lake: Location = None
) -> list[Recommendation]:
    """Land advice as `gpulake recommend --land` does, and return a row for each subject and resource, the largest
    saving first."""
    with _configured(config, lake):
        return list(advise(as_of, policy).result.preferred)


@contextmanager
def _configured(config: Location, lake: Location) -> Iterator[None]:
    file = None if config is None else Path(config)
    url = None if lake is None else os.fspath(lake)
    source = ConfigSource.read(file, url)
    with using(load_with_secrets(source)):
        yield


def _names(benchmarks: str | Sequence[str]) -> list[str]:
    return [benchmarks] if isinstance(benchmarks, str) else list(benchmarks)
