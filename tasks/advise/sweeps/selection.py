"""The runs that are ranked: each setting's latest, as far as they are comparable with the newest batch."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from gpulake.base.groups import grouped
from gpulake.base.times import DAY
from gpulake.schemas.records.commits import RunDetails, RunRow
from gpulake.schemas.records.purpose import IS_RANKED_SQL, is_merged_or_own_sql
from gpulake.schemas.tables import RESULTS, RUNS
from gpulake.tasks.lake.definitions import DEFINITION, is_same_work, read_definition

if TYPE_CHECKING:  # Every run imports this, and few need DuckDB.
    from gpulake.tasks.lake.query import Snapshot

Difference = Literal["commit", "cluster", "hardware", "tags", "definition", "age", "search"]

OLDEST_WITHOUT_COMMIT = 30 * DAY
"""Nothing else then tells that the code is the same."""

_COUNT_OR_SLICE = re.compile(r"\b\d+x |\s(MIG )?\d+g\.\S+")
_HAS_ONLY_PULL_REQUESTS = "NOT EXISTS (FROM runs WHERE benchmark = $1 AND pull_request IS NULL)"
_FINISHED = f"""
    FROM runs WHERE benchmark = $1 AND {IS_RANKED_SQL} AND status NOT IN ('cancelled', 'crashed')
        AND ({is_merged_or_own_sql("$2")} OR {_HAS_ONLY_PULL_REQUESTS})"""
_LATEST_OF_EACH_SETTING = f"""
    SELECT * {_FINISHED}
    QUALIFY batch_id = arg_max(batch_id, (started_at, run_id)) OVER (PARTITION BY params) ORDER BY started_at, run_id"""
_HARDWARE = f"SELECT DISTINCT batch_id, coalesce(hardware, '') AS hardware {_FINISHED}"
_LATEST_BATCH = f"""
    SELECT * FROM runs WHERE benchmark = $1 AND {IS_RANKED_SQL}
    QUALIFY batch_id = arg_max(batch_id, (started_at, run_id)) OVER () ORDER BY started_at, run_id"""
_RESULTS = "SELECT * FROM results WHERE benchmark = $1 AND dt >= $2::DATE AND list_contains($3, run_id)"


class LeftOut(NamedTuple):
    """A setting whose latest runs are not comparable."""

    run: RunRow
    difference: Difference


@dataclass(frozen=True)
class Selection:
    runs: Sequence[RunDetails]
    """Oldest first."""
    left_out: Sequence[LeftOut] = ()


class _Batch(NamedTuple):
    runs: Sequence[RunRow]
    kinds_of_hardware: Collection[str]
    """Of all its runs. A setting can decide how many GPUs a run has, and which slice."""

    @property
    def is_search(self) -> bool:
        return any(run.purpose == "probe" for run in self.runs)


def read_selection(snapshot: "Snapshot", benchmark: str, pull_request: str | None) -> Selection:
    rows = snapshot.rows(RUNS, _LATEST_OF_EACH_SETTING, [benchmark, pull_request])
    if not rows:
        return Selection([])
    hardware = grouped(snapshot.sql(_HARDWARE, [benchmark, pull_request]).to_pylist(), lambda row: row["batch_id"])
    newest, *earlier = (
        _Batch(runs[::-1], {_COUNT_OR_SLICE.sub("", row["hardware"]) for row in hardware[batch_id]})
        for batch_id, runs in grouped(reversed(rows), lambda row: row.batch_id).items()
    )
    chosen, left_out = [newest], []
    for batch in earlier:
        # A search's limit rests on its own runs, which an earlier one's could contradict.
        difference = "search" if chosen[-1].is_search else _difference(snapshot, batch, newest)
        if difference is None:
            chosen.append(batch)
        else:
            settings = {run.params: run for run in batch.runs if run.purpose == "probe" or not batch.is_search}
            left_out += [LeftOut(run, difference) for run in settings.values()]
    batch_ids = {batch.runs[0].batch_id for batch in chosen}
    return Selection(with_results(snapshot, [row for row in rows if row.batch_id in batch_ids]), left_out)


def _difference(snapshot: "Snapshot", batch: _Batch, newest: _Batch) -> Difference | None:
    own, other = batch.runs[-1], newest.runs[-1]
    differences: dict[Difference, bool] = {
        "commit": own.git_commit != other.git_commit,
        "cluster": own.cluster != other.cluster,
        "hardware": set(batch.kinds_of_hardware).isdisjoint(newest.kinds_of_hardware),
        "tags": any(other.tags.get(name, value) != value for name, value in own.tags.items()),
        "age": own.git_commit is None and own.started_at < other.started_at - OLDEST_WITHOUT_COMMIT,
    }
    difference = next((name for name, differs in differences.items() if differs), None)
    return difference or (None if _have_one_definition(snapshot, batch, newest) else "definition")


def _have_one_definition(snapshot: "Snapshot", first: _Batch, second: _Batch) -> bool:
    """Where one command gave several runs, only the first has it. An imported run has none."""
    keepers = [run for batch in (first, second) for run in [own for own in batch.runs if _checksum_of(own)][-1:]]
    if len(keepers) < 2 or _checksum_of(keepers[0]) == _checksum_of(keepers[1]):
        return True
    return is_same_work(*(read_definition(snapshot.store, run) or {} for run in keepers))


def _checksum_of(run: RunRow) -> str | None:
    stored = run.objects.get(f"logs/{run.unit}/{DEFINITION}")
    return stored.sha256 if stored else None


def read_latest_batch(snapshot: "Snapshot", benchmark: str) -> list[RunDetails]:
    return with_results(snapshot, snapshot.rows(RUNS, _LATEST_BATCH, [benchmark]))


def with_results(snapshot: "Snapshot", rows: Sequence[RunRow]) -> list[RunDetails]:
    """Of one benchmark, oldest first."""
    if not rows:
        return []
    first_day = rows[0].unit.partition("/")[0].removeprefix("dt=")
    results = RESULTS.by_run(snapshot.sql(_RESULTS, [rows[0].benchmark, first_day, [row.run_id for row in rows]]))
    return [RunDetails(row, results[row.run_id], sources=()) for row in rows]
