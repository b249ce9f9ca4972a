"""A benchmark's `search`: its probes, and the limit that they find for each point of its matrix."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from secrets import token_hex

from gpulake.base.errors import StoreError
from gpulake.base.logging import log
from gpulake.base.secrets.redaction import Secrets
from gpulake.base.text import counted
from gpulake.base.times import DAY, now
from gpulake.flows.steps.batch import Batch, run_batch
from gpulake.flows.steps.land_run import LandedRun
from gpulake.flows.steps.past_run import land_past_run
from gpulake.schemas.config.benchmark import Benchmark
from gpulake.schemas.records.commits import RunDetails
from gpulake.schemas.records.measurements import Result
from gpulake.schemas.records.run import Run, run_id, stored_params
from gpulake.schemas.records.steps import Launch
from gpulake.schemas.templates import Parameters
from gpulake.tasks.advise.sweeps.points import check_objectives, why_run_misses
from gpulake.tasks.advise.sweeps.search import Probe, Search, overshoot_of
from gpulake.tasks.advise.sweeps.selection import read_latest_batch
from gpulake.tasks.lake.definitions import DEFINITION, definition_of, definition_text
from gpulake.tasks.lake.store import Store
from gpulake.tasks.launch.cancel import Cancellation
from gpulake.tasks.launch.plan import PlannedRun, RunPlan


@dataclass(frozen=True)
class SearchPlan(RunPlan):
    """The points in turn, each until its search is over."""

    benchmark: Benchmark
    points: Sequence[Parameters]
    secrets: Secrets
    earlier: Sequence[RunDetails] = ()
    """The probes of a search that was cut short."""

    @property
    def parameter(self) -> str:
        return next(iter(self.benchmark.search))

    def next_run(self, made: Sequence[RunDetails]) -> PlannedRun | None:
        check_objectives(made, self.benchmark.objectives)
        for point in self.points:
            search = self.search_of(point, made)
            value = search.next_value()
            if value is not None:
                repeats = sum(probe.value == value for probe in search.probes)
                return PlannedRun({**point, self.parameter: value}, repeats)
        return None

    def probes_of(self, point: Parameters, made: Sequence[RunDetails]) -> list[RunDetails]:
        """One that was stopped from outside says nothing of its value."""
        told = [run for run in (*self.earlier, *made) if not run.row.was_stopped]
        probes = [run for run in told if run.row.purpose == "probe" and run.row.launch_id in (None, run.row.run_id)]
        stored = self.secrets.redact_settings(point)
        return [run for run in probes if run.row.parameters.items() >= stored.items()]

    def search_of(self, point: Parameters, made: Sequence[RunDetails]) -> Search:
        probes = [
            Probe(_searched_value(run, self.parameter), overshoot_of(run, self.benchmark.objectives))
            for run in self.probes_of(point, made)
        ]
        return Search(self.benchmark.search[self.parameter], probes)


def most_probes(benchmark: Benchmark) -> int:
    """For one point."""
    return Search(next(iter(benchmark.search.values())), []).most_runs


def run_search(
    batch: Batch, points: Sequence[Parameters], store: Store, cancelled: Cancellation, count_run: Callable[[], str]
) -> Iterator[LandedRun]:
    """The probes, and then a run for each point that has its limit as a figure."""
    earlier = _unfinished_probes(batch, points, store) if batch.purpose == "regular" else []
    if earlier:
        log.info(f"Going on from the {counted(len(earlier), 'probe')} of a search that was cut short")
        batch = replace(batch, batch_id=earlier[0].row.batch_id)
    plan = SearchPlan(
        batch.config.benchmark(batch.benchmark), points, batch.secrets_of(PlannedRun(points[0], 0)), earlier
    )
    made = []
    for landed in run_batch(replace(batch, purpose="probe"), plan, store, cancelled, count_run):
        if landed.run.batch_id == batch.batch_id:
            made.append(landed.details)
        yield landed
    for point in () if cancelled else points:
        yield land_past_run(batch.config, store, _limit_of(batch, plan, point, made), profiles=[])


def _unfinished_probes(batch: Batch, points: Sequence[Parameters], store: Store) -> list[RunDetails]:
    """Those of the latest batch, if it found no limit, is under a day old, and ran the very same thing."""
    from gpulake.tasks.lake.query import Snapshot  # DuckDB is slow to import, and no other run needs it.

    try:
        runs = read_latest_batch(Snapshot(batch.config), batch.benchmark) if store.exists() else []
    except StoreError:
        return []
    request = batch.request(PlannedRun({}, 0))
    secrets = batch.secrets_of(PlannedRun(points[0], 0))
    definition = definition_text(definition_of(batch.config.benchmark(batch.benchmark), secrets))
    checksum = hashlib.sha256(definition.encode()).hexdigest()
    for row in (run.row for run in runs if run.row.launch_id in (None, run.row.run_id)):
        landed = row.objects.get(f"logs/{row.unit}/{DEFINITION}")
        is_same = (row.purpose, row.git_commit, row.tags) == ("probe", request.git_commit, request.tags)
        is_asked_for = any(row.parameters.items() >= secrets.redact_settings(point).items() for point in points)
        if not (is_same and is_asked_for and landed and landed.sha256 == checksum):
            return []
    return runs if runs and runs[-1].row.ended_at > now() - DAY else []


def _limit_of(batch: Batch, plan: SearchPlan, point: Parameters, made: Sequence[RunDetails]) -> Run:
    """It has no duration, and so no telemetry to size from."""
    name, probes, edge = plan.parameter, plan.probes_of(point, made), plan.search_of(point, made).edge
    at = now()
    request = replace(batch.request(PlannedRun(point, 0)), run_id=run_id(at, token_hex(4)), required=())
    run = Run.of(request, Launch(started_at=at, ended_at=at, status="succeeded", is_oom_killed=False))
    good = [probe for probe in probes if probe.row.status == "succeeded"]
    run = replace(run, window_from="given", stated_hardware=(good or probes)[-1].row.hardware)

    beyond = [probe for probe in probes if _searched_value(probe, name) == edge.misses]
    misses = filter(None, (why_run_misses(probe, plan.benchmark.objectives) for probe in beyond))
    why_not_higher = (
        f"{edge.misses} is too high. {next(misses, 'Its runs only just meet the slo, and not every time.')}"
    )
    if edge.meets is None:
        return replace(run, status="failed", reason=f"No {name} meets the slo. {why_not_higher}")
    if edge.misses is None:
        note = f"Every {name} meets the slo, up to {edge.meets}. Raise `highest` to find the limit."
    else:
        note = f"The highest {name} that meets the slo is {edge.meets}. {why_not_higher}"
    method = f"search, in {counted(len(probes), 'run')} of {stored_params(request.params)}"
    limit = Result(metric=f"highest_{name}", value=edge.meets, better="higher", method=method)
    return replace(run, results=[limit], notes=[note])


def _searched_value(run: RunDetails, name: str) -> float:
    value = run.row.parameters[name]
    assert isinstance(value, int | float)
    return value
