"""A benchmark's history, under its own name and those that it had before."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.commits import RunRow
from gpulake.schemas.records.purpose import IS_ORDINARY_SQL
from gpulake.schemas.tables import RUNS
from gpulake.tasks.advise.regressions.configurations import Configuration, read_benchmark
from gpulake.tasks.advise.regressions.pairings import regular_runs
from gpulake.tasks.advise.regressions.statistics import LEAST_BATCHES
from gpulake.tasks.lake.definitions import is_same_work, read_definition
from gpulake.tasks.lake.query import Snapshot

_ALIKE = 0.6  # difflib's own limit for a close match

_LAST_RUNS = f"""
    SELECT * EXCLUDE (objects) FROM runs WHERE {IS_ORDINARY_SQL} AND pull_request IS NULL AND epoch_ms(ended_at) <= $1
    QUALIFY row_number() OVER (PARTITION BY benchmark, params ORDER BY started_at DESC) = 1
    ORDER BY started_at DESC"""


@dataclass(frozen=True)
class History:
    benchmark: str
    configurations: Sequence[Configuration]
    look_alike: str | None = None
    """A benchmark that vanished when this one appeared, and whose runs are taken for this one's."""


def read_history(snapshot: Snapshot, config: Config, name: str, as_of: int) -> History:
    own = read_benchmark(snapshot, [name, *config.former_names(name)], as_of, config.compare.ignore)
    says_its_names = name in config.benchmarks and config.benchmarks[name].former_names is not None
    former = None if says_its_names else _vanished_look_alike(snapshot, config, regular_runs(own), as_of)
    if former is None:
        return History(name, own)
    return History(name, read_benchmark(snapshot, [name, former], as_of, config.compare.ignore), former)


def names_are_alike(name: str, other: str) -> bool:
    return name in other or other in name or SequenceMatcher(None, name, other).ratio() >= _ALIKE


def _vanished_look_alike(snapshot: Snapshot, config: Config, runs: Sequence[RunRow], as_of: int) -> str | None:
    """Only while the benchmark has too little history of its own. A name alone is evidence where it is configured."""
    batches = {run.batch_id for run in runs if not run.pull_request}
    if not runs or len(batches) > LEAST_BATCHES or len(snapshot.benchmarks) < 2:
        return None
    name, first = runs[0].benchmark, next((run for run in runs if not run.pull_request), runs[-1])
    last_runs = snapshot.rows(RUNS, _LAST_RUNS, [as_of])
    present = {name, *config.benchmarks, *(former for own in config.benchmarks for former in config.former_names(own))}
    present |= {last.benchmark for last in last_runs if last.started_at > first.started_at}
    settings = {(run.params, run.hardware) for run in runs}
    vanished = [run for run in last_runs if run.benchmark not in present and (run.params, run.hardware) in settings]
    definition = read_definition(snapshot.store, first) if vanished else None
    for last in vanished:
        if definition and is_same_work(definition, read_definition(snapshot.store, last) or {}):
            return last.benchmark
    alike = (last.benchmark for last in vanished if names_are_alike(name, last.benchmark))
    return next(alike, None) if name in config.benchmarks else None
