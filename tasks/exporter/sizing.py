"""A cluster's allocatable resources, and the current recommendations."""

from collections import defaultdict
from collections.abc import Iterator

from gpulake.schemas.config.settings import Config
from gpulake.schemas.resources import resource_name
from gpulake.tasks.exporter.text_format import Family, Point
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.launch.kubernetes.cluster import Cluster

ALLOCATABLE = Family("gpulake_cluster_allocatable", "What ready, schedulable nodes offer, in cores, bytes or devices.")
NODES = Family("gpulake_cluster_nodes", "How many such nodes there are.")
RECOMMENDED = {
    "request_value": Family("gpulake_recommended_request", "For one replica, in cores, bytes or a share of a GPU."),
    "limit_value": Family("gpulake_recommended_limit", "For one replica, in cores or bytes."),
    "saving": Family("gpulake_recommended_saving", "The fall in the request, over the replicas that ran on average."),
}
AS_OF = Family("gpulake_recommendations_timestamp_seconds", "The time as of which the recommendations were made.")

_LABELS = (
    "cluster",
    "namespace",
    "workload",
    "workload_kind",
    "container",
    "benchmark",
    "params",
    "resource",
    "mig_profile",
)


def allocatable(cluster: Cluster) -> Iterator[Point]:
    from kubernetes.utils import parse_quantity

    totals, count = defaultdict[str, float](float), 0
    for node in cluster.items("/api/v1/nodes"):
        is_ready = all(
            one["status"] == "True" for one in node["status"].get("conditions", ()) if one["type"] == "Ready"
        )
        if is_ready and not node["spec"].get("unschedulable"):
            count += 1
            for name, text in node["status"].get("allocatable", {}).items():
                if resource := resource_name(name):
                    totals[resource] += float(parse_quantity(text))
    yield NODES.at(count)
    yield from (ALLOCATABLE.at(total, {"resource": resource}) for resource, total in totals.items())


def recommendations(config: Config) -> Iterator[Point]:
    rows = Snapshot(config).sql("SELECT * FROM latest_recommendations WHERE status = 'ok'").to_pylist()
    yield from (AS_OF.at(row["as_of"].timestamp()) for row in rows[:1])
    for row in rows:
        labels = {name: row[name] for name in _LABELS if row[name]}
        yield from (family.at(row[column], labels) for column, family in RECOMMENDED.items() if row[column] is not None)
