"""Every row of `recommendations`, from the lake."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from gpulake.schemas.config.settings import Advise
from gpulake.schemas.records.recommendation import TERMS, PolicyName
from gpulake.tasks.advise.lookback import lookbacks
from gpulake.tasks.advise.sizing.benchmarks import benchmark_workloads, read_configurations
from gpulake.tasks.advise.sizing.fleet import Fleet
from gpulake.tasks.advise.sizing.policies import POLICIES
from gpulake.tasks.advise.sizing.policy import LiveSizes
from gpulake.tasks.advise.sizing.proof import proof_of
from gpulake.tasks.advise.sizing.recommend import recommend
from gpulake.tasks.engine import task
from gpulake.tasks.lake.query import Snapshot

Row = dict[str, Any]


@task
def size_workloads(snapshot: Snapshot, settings: Advise, policy: PolicyName, as_of: int) -> list[Row]:
    rows: list[Row] = []
    live_sizes: dict[tuple[str, str], float] = {}
    for lookback in lookbacks(snapshot, as_of):
        fleet = Fleet(lookback, POLICIES[policy].columns, settings.kv_bytes_per_token)
        live_sizes |= fleet.gpus.live_sizes
        for workload in fleet.workloads():
            rows += _with_preference(recommend(workload, policy, fleet.gpus.live_sizes, settings.prices))
    return rows + list(size_benchmarks(snapshot, settings, policy, as_of, live_sizes))


def size_benchmarks(
    snapshot: Snapshot, settings: Advise, policy: PolicyName, as_of: int, live_sizes: LiveSizes
) -> Iterator[Row]:
    for runs in read_configurations(snapshot, as_of).values():
        for workload in benchmark_workloads(runs, as_of, settings.kv_bytes_per_token):
            rows = _with_preference(recommend(workload, policy, live_sizes, settings.prices))
            for term in TERMS:
                proofs = proof_of(same := [row for row in rows if row["term"] == term], runs, settings.proof_tolerance)
                for row in same:
                    row["proof"], row["proof_detail"] = proofs.get(row["resource"], (None, None))
            yield from rows


def _with_preference(rows: Iterable[Row]) -> list[Row]:
    """Marks one row for each resource: that of the longest term with enough data, or else of the shortest."""
    by_resource: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        by_resource[row["resource"]].append(row)
    for same in by_resource.values():
        best = max(same, key=lambda row: (not row["is_thin"], TERMS[row["term"]] * (-1 if row["is_thin"] else 1)))
        for row in same:
            row["is_preferred"] = row is best
    return [
        {key: value for key, value in row.items() if key != "is_thin"} for same in by_resource.values() for row in same
    ]
