"""SQL that tells whose a pod is, from what kube-state-metrics said or else from its name."""

from collections.abc import Iterable, Mapping, Sequence

from gpulake.schemas.tables import USAGE
from gpulake.schemas.telemetry.workloads import NAME_PATTERNS, kubernetes_label
from gpulake.tasks.lake.sql_text import DUCKDB, Dialect

OWNER_SIGNALS = ("pod_owner_info", "replicaset_owner_info", "job_owner_info")

_POD_KEY = ("cluster", "namespace", "pod")


def pod_workloads(pods: str, usage: str, columns: Sequence[str] = _POD_KEY, dialect: Dialect = DUCKDB) -> str:
    """A query for some columns of rows that have a cluster, namespace and pod, with `workload` and `workload_kind`."""
    owner = {"kind": "owner_kind", "owner": "owner_name"}
    patterns = [dialect.literal(f"^(.+){ending}$") for ending in NAME_PATTERNS]
    by_name = ", ".join(f"nullif(regexp_extract(u.pod, {pattern}, 1), '')" for pattern in patterns)
    parent_name = f"coalesce({_label(dialect, 'replicaset')}, {_label(dialect, 'job_name')})"
    return f"""
        SELECT {_columns_of_u(dialect, columns)},
            CASE
                WHEN parent.owner <> '<none>' THEN parent.owner
                WHEN child.kind IN ('<none>', 'Node') THEN u.pod
                WHEN child.kind <> 'ReplicaSet' THEN child.owner
                ELSE coalesce({by_name}, u.pod)
            END AS workload,
            CASE
                WHEN parent.owner <> '<none>' THEN parent.kind
                WHEN child.kind IN ('<none>', 'Node') THEN 'Pod'
                ELSE child.kind
            END AS workload_kind
        FROM {pods} AS u
        LEFT JOIN {_latest_labels(dialect, usage, OWNER_SIGNALS[:1], "pod", owner)} AS child
            ON child.cluster = u.cluster AND child.namespace = u.namespace AND child.name = u.pod
        LEFT JOIN {_latest_labels(dialect, usage, OWNER_SIGNALS[1:], parent_name, owner)} AS parent
            ON parent.cluster = u.cluster AND parent.namespace = u.namespace AND parent.name = child.owner
            AND child.kind IN ('ReplicaSet', 'Job')"""


def workload_usage(usage: str, owner_labels: Sequence[str], dialect: Dialect) -> str:
    usage_columns = [column.name for column in (*USAGE.partitions, *USAGE.columns)]
    columns = [*usage_columns, "workload", "workload_kind"]
    wanted = {f"label_{index}": kubernetes_label(label) for index, label in enumerate(owner_labels)}
    selected = [_columns_of_u(dialect, columns)]
    for column, name in zip(wanted, _distinct_names(owner_labels, taken=columns), strict=True):
        selected.append(f"coalesce(pods.{column}, spaces.{column}) AS {dialect.identifier(name)}")
    return f"""
        SELECT {", ".join(selected)}
        FROM ({pod_workloads(usage, usage, usage_columns, dialect)}) AS u
        LEFT JOIN {_latest_labels(dialect, usage, ["pod_labels_info"], "pod", wanted)} AS pods
            ON pods.cluster = u.cluster AND pods.namespace = u.namespace AND pods.name = u.pod
        LEFT JOIN {_latest_labels(dialect, usage, ["namespace_labels_info"], "namespace", wanted)} AS spaces
            ON spaces.cluster = u.cluster AND spaces.namespace = u.namespace
        WHERE u.pod IS NOT NULL AND u.kind <> 'info'"""


def _columns_of_u(dialect: Dialect, columns: Sequence[str]) -> str:
    """Each is named again, or ClickHouse would call one that both sides of a join have `u.NAME`."""
    return ", ".join(f"u.{name} AS {name}" for name in map(dialect.identifier, columns))


def _distinct_names(labels: Sequence[str], taken: Iterable[str]) -> list[str]:
    """A label that is spelled as a column is, such as `workload`, becomes `workload_1`."""
    used = set(taken)
    names = []
    for label in labels:
        name, number = label, 0
        while name.lower() in used:
            number += 1
            name = f"{label}_{number}"
        used.add(name.lower())
        names.append(name)
    return names


def _latest_labels(dialect: Dialect, usage: str, signals: Sequence[str], key: str, labels: Mapping[str, str]) -> str:
    """What kube-state-metrics said last about each object, with a column for each of `labels`. They are parsed once
    a series, not once a row."""
    parsed = "".join(f", {_label(dialect, label)} AS last_{column}" for column, label in labels.items())
    # Two series can end in the same bucket. Their labels settle the tie, so that every engine picks the same one.
    order = "(last_seen, labels)"
    picked = "".join(
        f", {dialect.value_at_greatest.format(value=f'last_{column}', order=order)} AS {column}" for column in labels
    )
    return f"""(
            SELECT cluster, namespace, name{picked} FROM (
                SELECT cluster, namespace, labels, max(ts) AS last_seen, {key} AS name{parsed}
                FROM {usage} AS said WHERE signal IN ({", ".join(map(dialect.literal, signals))})
                GROUP BY cluster, namespace, pod, labels
            ) AS series GROUP BY cluster, namespace, name
        )"""


def _label(dialect: Dialect, name: str) -> str:
    """Of a series that names a controller, where it says."""
    is_controller = dialect.json_text.format(column="labels", key="owner_is_controller")
    value = dialect.json_text.format(column="labels", key=name)
    return f"CASE WHEN coalesce({is_controller}, '') <> 'false' THEN nullif({value}, '') END"
