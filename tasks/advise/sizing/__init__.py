"""Every row of `recommendations`, from the lake."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpulake.base.text import GIB as GIB
from gpulake.schemas.choices import PolicyName
from gpulake.schemas.config.settings import Advise
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.schemas.records.recommendation import TERMS, Recommendation
from gpulake.tasks.advise.capacity.gpu_nodes import nodes_of_cluster
from gpulake.tasks.advise.freeing import with_packed_savings, worth
from gpulake.tasks.advise.sizing.benchmarks import benchmark_workloads
from gpulake.tasks.advise.sizing.fleet import Fleet
from gpulake.tasks.advise.sizing.ownership import with_owners
from gpulake.tasks.advise.sizing.past_runs import read_configurations
from gpulake.tasks.advise.sizing.policies import POLICIES
from gpulake.tasks.advise.sizing.policy import LiveSizes
from gpulake.tasks.advise.sizing.proof import with_proofs
from gpulake.tasks.advise.sizing.recommend import recommend
from gpulake.tasks.advise.sizing.replicas import may_lose_replicas, with_fewer_replicas
from gpulake.tasks.engine import task
from gpulake.tasks.lake.daily import DailySums
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.models import Models, models_of_clusters
from gpulake.tasks.models.open_faults import OpenFaults


@task
def size_workloads(
    snapshot: Snapshot,
    settings: Advise,
    policy: PolicyName,
    as_of: int,
    owner_labels: Sequence[str] = (),
    keeps_sums: bool = False,
    pull_request: str | None = None,
) -> list[Recommendation]:
    """The largest saving first."""
    rows: list[Recommendation] = []
    live_sizes: dict[tuple[str, str], float] = {}
    for models in models_of_clusters(snapshot, as_of):
        models = replace(models, sums=DailySums.if_worthwhile(snapshot, models.cluster, keeps_sums))
        faults = OpenFaults(snapshot.config, models.period)
        with_faults = faults.given_to(models, models.period.start + USAGE_INTERVAL)
        advised, seen_sizes = size_fleet(with_faults, settings, policy, owner_labels)
        rows += advised
        live_sizes |= seen_sizes
    rows += size_benchmarks(snapshot, settings, policy, as_of, live_sizes, pull_request)
    return sorted(rows, key=_order)


def size_fleet(
    models: Models, settings: Advise, policy: PolicyName, owner_labels: Sequence[str] = ()
) -> tuple[list[Recommendation], LiveSizes]:
    """One cluster's rows, and the sizes of the slices that it has."""
    nodes = nodes_of_cluster(models)
    fleet = Fleet(models, nodes, POLICIES[policy].columns, settings.kv_bytes_per_token)
    prices = settings.prices.at(models.cluster, models.period.end)
    rows: list[Recommendation] = []
    replicated = {}
    for workload in fleet.workloads():
        rows += recommend(workload, policy, fleet.live_sizes, settings)
        if may_lose_replicas(workload):
            replicated[workload.subject] = workload
    rows = with_fewer_replicas(rows, replicated, fleet.members, models, settings, prices)
    rows = with_owners(rows, fleet, owner_labels, settings.opt_out)
    return with_packed_savings(rows, nodes, prices), fleet.live_sizes


def size_benchmarks(
    snapshot: Snapshot,
    settings: Advise,
    policy: PolicyName,
    as_of: int,
    live_sizes: LiveSizes,
    pull_request: str | None,
) -> Iterator[Recommendation]:
    for runs in read_configurations(snapshot, as_of, pull_request):
        for workload in benchmark_workloads(runs, as_of, settings.kv_bytes_per_token):
            rows = list(recommend(workload, policy, live_sizes, settings))
            yield from with_proofs(rows, runs, settings)


def _order(row: Recommendation) -> tuple[object, ...]:
    """What is killed for memory, replicas to spare, savings, what must grow, what has no saving to show, and what was
    declined."""
    spare_replicas = (row.current_replicas or 0) - row.replicas_needed if row.replicas_needed else 0
    money = worth(row.resource, row.saving, row.saving_per_month)
    urgency = not row.is_short_of_memory, -spare_replicas, row.status != "ok", row.saving is None, -money
    return *urgency, row.title, row.resource, TERMS[row.term]
