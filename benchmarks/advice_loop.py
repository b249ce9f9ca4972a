"""Four weeks of 200 synthetic workloads, whose owners apply each night's advice, against what really came of it.

Each day's `usage` is made from the sizes that the workloads then have, and goes straight into DuckDB.
"""

import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import duckdb
import numpy as np
import pyarrow as pa
import yaml
from kubernetes.utils import parse_quantity

from benchmarks.advice_world import DAYS, PRICES, SLOTS, START, Workload, World, seeded_workloads
from benchmarks.report import verdict
from gpulake.base.times import DAY, Window
from gpulake.schemas.config.settings import Advise
from gpulake.schemas.records.change import Change
from gpulake.schemas.records.recommendation import Recommendation
from gpulake.schemas.tables import RECOMMENDATIONS, USAGE
from gpulake.tasks.advise.savings import follow_up_cluster
from gpulake.tasks.advise.sizing import size_fleet
from gpulake.tasks.lake.advice import AdviceStamp
from gpulake.tasks.models import LONGEST, Models
from gpulake.tasks.report.patches import plan_patches

SETTINGS = Advise(prices=PRICES)
TOLERANCE = 1.02
"""A stated slowdown has two decimals."""


class Database:
    def __init__(self, folder: str) -> None:
        self._connection = duckdb.connect(f"{folder}/fleet.duckdb")
        self._connection.execute("SET TimeZone = 'UTC'")
        self._made: set[str] = set()

    def sql(self, query: str, *, tables: Mapping[str, pa.Table]) -> pa.Table:
        for name, table in tables.items():
            self._connection.register(name, table)
        return self._connection.sql(query).to_arrow_table()

    def add(self, name: str, rows: pa.Table, day: int) -> None:
        self._connection.register("arriving", rows)
        start = f"INSERT INTO {name}" if name in self._made else f"CREATE TABLE {name} AS"
        self._connection.execute(f"{start} SELECT *, 'synthetic' AS cluster, epoch_ms({day})::DATE AS dt FROM arriving")
        self._made.add(name)

    def models(self, start: int, end: int) -> Models:
        return Models(self, "synthetic", Window(start, end), Window(start, end))


class Promise(NamedTuple):
    """A slowdown that was stated for a change, which is judged by the week that follows."""

    workload: str
    day: int
    stated: float
    of_kernels: float
    replicas_before: int
    replicas: int

    def is_kept(self, world: World, until: int) -> bool:
        """On a slice, work takes longer, and longer still once it is more than fits. With fewer replicas, it waits."""
        peak = max(world.work[self.workload][day].max() for day in range(self.day + 1, min(until, self.day + 7) + 1))
        before, after = self.replicas_before, self.replicas
        if before == after:
            return self.of_kernels * max(peak / after, 1) <= TOLERANCE * self.stated
        return peak < after and (1 - peak / before) / (1 - peak / after) <= TOLERANCE * self.stated


@dataclass
class Tally:
    lost_shards: int = 0
    moves: dict[tuple[str, ...], list[tuple[int, float, float]]] = field(default_factory=lambda: defaultdict(list))
    promises: list[Promise] = field(default_factory=list)

    def note(self, day: int, *key: str, was: float, now: float) -> None:
        if now != was:
            self.moves[key].append((day, was, now))

    def last_day_of(self, promise: Promise, world: World) -> int:
        """Before its workload's GPUs changed again."""
        later = [own.day for own in self.promises if own.workload == promise.workload and own.day > promise.day]
        mistakes = [own.mistake[0] for own in world.workloads if own.name == promise.workload and own.mistake]
        return min([*later, *mistakes, DAYS - 1])

    def turns(self) -> dict[tuple[str, ...], int]:
        """How often each size turned round."""
        return {key: np.count_nonzero(np.diff([now > was for _, was, now in own])) for key, own in self.moves.items()}


def sizes_to_set(
    rows: list[Recommendation], is_patchable: bool
) -> Iterator[tuple[str | None, str, float, float | None]]:
    """Group, resource, request and limit. An owner with no patch copies from the rows."""
    if not is_patchable:
        for row in rows:
            if row.is_to_apply and row.resource != "gpu":
                yield row.pod_group, row.resource, row.request_value, row.limit_value
        return
    for patch in plan_patches([row for row in rows if row.resource != "gpu"], {})[0]:
        spec = yaml.safe_load(patch.text)["spec"]
        (container,) = spec.get("jobTemplate", {"spec": spec})["spec"]["template"]["spec"]["containers"]
        requests, limits = container["resources"]["requests"], container["resources"].get("limits", {})
        for name, text in requests.items():
            yield (
                None,
                name,
                float(parse_quantity(text)),
                float(parse_quantity(limits[name])) if name in limits else None,
            )


def apply(workload: Workload, rows: list[Recommendation], tally: Tally, day: int) -> None:
    """Fewer replicas come first, and alone."""
    of_gpus = [row for row in rows if row.resource == "gpu"]
    if fewer := next((row for row in of_gpus if row.replicas_needed), None):
        tally.lost_shards += workload.kind == "shards"
        tally.note(day, workload.name, "replicas", was=workload.replicas, now=fewer.replicas_needed)
        tally.promises.append(
            Promise(workload.name, day, fewer.slowdown_high, 1, workload.replicas, fewer.replicas_needed)
        )
        workload.replicas = fewer.replicas_needed
        return
    if of_gpus and all(row.mig_profile == "idle" for row in of_gpus) and workload.kind == "idle":
        workload.replicas = 0
        return
    for row in of_gpus:
        group = workload.groups[row.pod_group]
        if row.is_to_apply and row.mig_profile not in (None, "idle", group.profile):
            tally.lost_shards += workload.is_sharded
            changed = replace(group, profile=row.mig_profile)
            tally.note(day, workload.name, "gpu", was=group.gpus, now=changed.gpus)
            slower = workload.slowdown_on(changed) / workload.slowdown_on(group)
            tally.promises.append(Promise(workload.name, day, row.slowdown_high, slower, *[workload.replicas] * 2))
            workload.groups[row.pod_group] = changed
    for name, resource, request, limit in sizes_to_set(rows, workload.is_patchable):
        group = workload.groups[name]
        tally.note(day, workload.name, name or "", resource, was=getattr(group, resource), now=request)
        workload.groups[name] = replace(group, **{resource: request}, **({"memory_limit": limit} if limit else {}))


def play(count: int, seed: int, folder: str) -> tuple[World, Tally, list[Change]]:
    world, database, tally = World(seeded_workloads(count, seed), seed), Database(folder), Tally()
    for day in range(DAYS):
        end = START + (day + 1) * DAY
        database.add(USAGE.name, world.live(day), end - DAY)
        if day == DAYS - 1:
            break
        rows, _ = size_fleet(database.models(max(end - LONGEST, START), end), SETTINGS, SETTINGS.policy)
        rows = [row for row in rows if row.is_preferred]
        database.add(RECOMMENDATIONS.name, AdviceStamp.of(end, None).table(RECOMMENDATIONS, rows), end)
        for workload in world.workloads:
            own = [row for row in rows if row.workload == workload.name and not row.is_provisional]
            if not workload.meddle(day) and workload.replicas:
                apply(workload, own, tally, day)
    changes = follow_up_cluster(database.models(START, START + DAYS * DAY), SETTINGS, START)
    return world, tally, [row.change for row in changes]


def main() -> None:
    count, seed = map(int, sys.argv[1:] or [200, 1])
    with tempfile.TemporaryDirectory() as folder:
        world, tally, changes = play(count, seed, folder)
    within = [promise.is_kept(world, tally.last_day_of(promise, world)) for promise in tally.promises]
    truth = sum(world.saved.values())
    saved, named = sum(change.saved_cost or 0 for change in changes), {own.workload for own in changes if own.harm}
    turns = Counter(tally.turns().values())
    for key in (key for key, times in tally.turns().items() if times > 1):
        print(f"{' '.join(key)} went back and forth: {tally.moves[key]}")
    print(f"Synthetic: {count} workloads, {DAYS} days of {SLOTS} intervals, seed {seed}.")
    print(f"{len(changes)} changes, {sum(own.followed_advice for own in changes)} on advice.")
    print(f"`savings` has {saved:,.2f}, and the truth is {truth:,.2f}.")
    print(
        f"{len(world.hurt)} workloads were hurt, {len(world.hurt_on_advice)} of them on advice. It names {len(named)}."
    )
    print(f"Of {turns.total()} sizes that changed, {turns[1]} turned round once. Slowdowns: {len(within)}.")
    met = [
        verdict("models that lost a shard", tally.lost_shards, at_most=0),
        verdict("sizes that went back and forth", sum(own for times, own in turns.items() if times > 1), at_most=0),
        verdict("% of slowdowns within what was stated", 100 * float(np.mean(within)), at_least=95),
        verdict("% between `savings` and the truth", 100 * abs(saved / truth - 1), at_most=2),
        verdict("hurt workloads that it does not name", len(world.hurt - named), at_most=0),
    ]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
