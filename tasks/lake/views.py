"""The views that `gpulake sql` offers beside the tables."""

from collections.abc import Callable
from dataclasses import dataclass

from gpulake.schemas.catalogue import Catalogue
from gpulake.schemas.config import Config
from gpulake.schemas.workloads import NAME_PATTERNS, kubernetes_label
from gpulake.tasks.lake.sql_text import identifier, literal


@dataclass(frozen=True)
class View:
    doc: str
    sql: Callable[[Config], str]


def _gpu_snapshots(config: Config) -> str:
    metrics = {
        name: metric
        for name, metric in Catalogue(config.metrics).known.items()
        if metric.scope in ("gpu", "gpu_instance") and not metric.per
    }
    catalogue = ", ".join(
        f"({literal(name)}, {literal(metric.signal)}, {metric.scale!r}::DOUBLE, {metric.scope == 'gpu'})"
        for name, metric in metrics.items()
    )
    # A board's figure goes to the board's row once, however many MIG rows or pods repeat it.
    signals = ", ".join(
        f"max(value * scale) FILTER (signal = {literal(signal)}) AS {identifier(signal)}"
        for signal in sorted({metric.signal for metric in metrics.values()})
    )
    shared = "source, ts, node, gpu_uuid, gpu_instance, metric, value"
    return f"""
        WITH catalogue (metric, signal, scale, of_board) AS (VALUES {catalogue}),
        readings AS (
            SELECT dt, benchmark, run_id, phase, NULL AS cluster, {shared} FROM samples
            UNION ALL
            SELECT dt, NULL, NULL, NULL, cluster, {shared} FROM fleet_samples
        )
        SELECT dt, benchmark, run_id, phase, cluster, source, ts, max(node) AS node, gpu_uuid,
            CASE WHEN NOT of_board THEN readings.gpu_instance END AS gpu_instance, {signals}
        FROM readings JOIN catalogue USING (metric)
        WHERE gpu_uuid IS NOT NULL
        GROUP BY ALL"""


def _rejects(_: Config) -> str:
    shared = "source, query, ts, metric, labels, flag, raw_value"
    return f"""
        SELECT 'samples' AS found_in, dt, benchmark, run_id, {shared} FROM samples WHERE flag IS NOT NULL
        UNION ALL BY NAME
        SELECT 'fleet_samples' AS found_in, dt, cluster, profile, {shared} FROM fleet_samples WHERE flag IS NOT NULL
        UNION ALL BY NAME
        SELECT 'results' AS found_in, dt, benchmark, run_id, origin AS source, metric, flag, raw_value
        FROM results WHERE flag IS NOT NULL"""


def _workload_usage(config: Config) -> str:
    def label(name: str) -> str:
        return f"nullif(labels ->> {literal(name)}, '')"

    def latest(signal: str, key: str, columns: dict[str, str]) -> str:
        """What kube-state-metrics said last about each object."""
        picked = "".join(f", arg_max({label(source)}, ts) AS {name}" for name, source in columns.items())
        return f"""(SELECT cluster, namespace, {key} AS name{picked} FROM usage WHERE signal IN ({signal})
            AND coalesce({label("owner_is_controller")}, 'true') = 'true' GROUP BY ALL)"""

    owner = {"kind": "owner_kind", "owner": "owner_name"}
    wanted = {f"label_{index}": kubernetes_label(name) for index, name in enumerate(config.owner_labels)}
    owner_columns = "".join(
        f", coalesce(pods.{column}, spaces.{column}) AS {identifier(name)}"
        for column, name in zip(wanted, config.owner_labels, strict=True)
    )
    by_name = ", ".join(f"nullif(regexp_extract(u.pod, {literal(f'^(.+){end}$')}, 1), '')" for end in NAME_PATTERNS)
    parent_name = f"coalesce({label('replicaset')}, {label('job_name')})"
    return f"""
        SELECT u.*,
            CASE
                WHEN parent.owner <> '<none>' THEN parent.owner
                WHEN child.kind NOT IN ('<none>', 'Node', 'ReplicaSet') THEN child.owner
                WHEN child.kind IN ('<none>', 'Node') THEN u.pod
                ELSE coalesce({by_name}, u.pod)
            END AS workload,
            CASE
                WHEN parent.owner <> '<none>' THEN parent.kind
                WHEN child.kind IN ('<none>', 'Node') THEN 'Pod'
                ELSE child.kind
            END AS workload_kind
            {owner_columns}
        FROM usage AS u
        LEFT JOIN {latest("'pod_owner_info'", "pod", owner)} AS child
            ON (child.cluster, child.namespace, child.name) = (u.cluster, u.namespace, u.pod)
        LEFT JOIN {latest("'replicaset_owner_info', 'job_owner_info'", parent_name, owner)} AS parent
            ON (parent.cluster, parent.namespace, parent.name) = (u.cluster, u.namespace, child.owner)
            AND child.kind IN ('ReplicaSet', 'Job')
        LEFT JOIN {latest("'pod_labels_info'", "pod", wanted)} AS pods
            ON (pods.cluster, pods.namespace, pods.name) = (u.cluster, u.namespace, u.pod)
        LEFT JOIN {latest("'namespace_labels_info'", "namespace", wanted)} AS spaces
            ON (spaces.cluster, spaces.namespace) = (u.cluster, u.namespace)
        WHERE u.pod IS NOT NULL AND u.kind <> 'info'"""


VIEWS = {
    "gpu_snapshots": View(
        "A row a GPU or MIG instance, source and time, from runs and the fleet, with a column for each GPU "
        "signal in base units. A board's figures stand on the board's row alone.",
        _gpu_snapshots,
    ),
    "rejects": View("Every flagged row of `samples`, `fleet_samples` and `results`.", _rejects),
    "workload_usage": View(
        "The rows of `usage` that belong to a pod, with its `workload`, `workload_kind` and a column for each "
        "of `owner_labels`. Owners come from the `kube-state` profile; without it the workload is read from "
        "the pod's name, and its kind is null.",
        _workload_usage,
    ),
}
