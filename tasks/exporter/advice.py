"""A cluster's allocatable resources, and its newest advice, GPU-hours and sick GPUs, as they have landed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import fields

from gpulake.base.times import DAY, SECOND, Window, now
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.recommendation import Subject
from gpulake.schemas.resources import resource_name
from gpulake.schemas.tables import GPU_HEALTH, GPU_HOURS, RECOMMENDATIONS
from gpulake.schemas.telemetry.workloads import SLURM_KIND
from gpulake.tasks.exporter.server import Family, Point
from gpulake.tasks.lake.days import landed_records
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.launch.kubernetes.cluster import Cluster

ALLOCATABLE = Family("gpulake_cluster_allocatable", "What ready, schedulable nodes offer, in cores, bytes or devices.")
NODES = Family("gpulake_cluster_nodes", "How many such nodes there are.")
REQUEST = Family("gpulake_recommended_request", "For one replica, in cores, bytes or a share of a GPU.")
LIMIT = Family("gpulake_recommended_limit", "For one replica, in cores or bytes.")
SAVING = Family("gpulake_recommended_saving", "What the advised option frees in all replicas.")
PROVISIONAL = Family("gpulake_recommendation_provisional", "Whether it rests on less than a day of history.")
AS_OF = Family("gpulake_recommendations_timestamp_seconds", "The time as of which the recommendations were made.")

HOURS = Family("gpulake_gpu_hours", "The GPU-hours of the last whole UTC day that were busy, unused or unmeasured.")
FINDING = Family("gpulake_gpu_finding_timestamp_seconds", "When a GPU last showed a finding, within the past week.")

_SUBJECT = (*(field.name for field in fields(Subject)), "resource", "mig_profile")


def allocatable(cluster: Cluster) -> Iterator[Point]:
    from kubernetes.utils import parse_quantity

    totals, count = defaultdict[str, float](float), 0
    for node in cluster.items("/api/v1/nodes"):
        conditions = node["status"].get("conditions", ())
        is_ready = all(condition["status"] == "True" for condition in conditions if condition["type"] == "Ready")
        if is_ready and not node["spec"].get("unschedulable"):
            count += 1
            for name, text in node["status"].get("allocatable", {}).items():
                if resource := resource_name(name):
                    totals[resource] += float(parse_quantity(text))
    yield NODES.at(count)
    yield from (ALLOCATABLE.at(total, {"resource": resource}) for resource, total in totals.items())


def recommendations(config: Config) -> Iterator[Point]:
    data = Snapshot(config).sql("SELECT * FROM latest_recommendations WHERE status = 'ok'")
    if data.num_rows:
        yield AS_OF.at(data["as_of"][0].as_py().timestamp())
    for row in RECOMMENDATIONS.to_records(data):
        values = {
            REQUEST: row.request_value,
            LIMIT: row.limit_value,
            SAVING: row.saving,
            PROVISIONAL: row.is_provisional,
        }
        for family, value in values.items():
            if value is not None:
                yield family.at(value, _labels(_SUBJECT, [getattr(row, name) for name in _SUBJECT]))


def landed_days(config: Config) -> Iterator[Point]:
    snapshot, today = Snapshot(config), now() // DAY * DAY
    hours: dict[tuple[str, str, str, str], float] = defaultdict(float)
    for row in landed_records(snapshot, GPU_HOURS, Window(today - DAY, today)):
        # A series for each Slurm job would be thousands of new ones a day.
        holder = row.cluster, row.namespace or "", "slurm" if row.workload_kind == SLURM_KIND else row.workload or ""
        hours[*holder, "busy"] += row.busy_gpu_hours
        hours[*holder, "unused"] += row.unused_gpu_hours
        hours[*holder, "unmeasured"] += row.unmeasured_gpu_hours
    for key, value in hours.items():
        yield HOURS.at(value, _labels(("cluster", "namespace", "workload", "kind"), key))

    last_seen = {}
    for finding in landed_records(snapshot, GPU_HEALTH, Window(today - 6 * DAY, today + DAY)):
        texts = (
            finding.cluster,
            finding.node or "",
            finding.gpu_uuid,
            finding.finding,
            finding.severity,
            str(finding.xid or ""),
        )
        last_seen[texts] = finding.last_seen
    for texts, at in last_seen.items():
        yield FINDING.at(at / SECOND, _labels(("cluster", "node", "gpu_uuid", "finding", "severity", "xid"), texts))


def _labels(names: tuple[str, ...], texts: Sequence[str | None]) -> dict[str, str]:
    return {name: text for name, text in zip(names, texts, strict=True) if text}
