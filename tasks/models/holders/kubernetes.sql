-- Kubernetes's rows of `holders`: the pods that GPUs name, those that request one, and `more_pods`.
-- config: view
WITH sharers AS (
    SELECT named, shared_with IS NOT NULL AS is_shared,
        if(is_shared, from_json(shared_with, '["VARCHAR"]'), [named]) AS paths
    FROM (SELECT DISTINCT named, shared_with FROM $gpu_series WHERE named IS NOT NULL)
),
names AS (
    SELECT named, is_shared, sharers,
        nullif(split_part(path, '/', 1), '') AS namespace, split_part(path, '/', 2) AS pod,
        split_part(path, '/', 3) AS container
    FROM (SELECT named, is_shared, len(paths) AS sharers, unnest(paths) AS path FROM sharers)
    WHERE NOT starts_with(path, $job_prefix)
),
pods AS (
    SELECT $cluster AS cluster, namespace, pod FROM names
    UNION SELECT $cluster, namespace, pod FROM $gpu_requests
    UNION SELECT $cluster, namespace, pod FROM $more_pods
),
metadata AS (FROM $pod_metadata),
owned AS (
    -- A pod that was gone before kube-state-metrics saw it still belongs with its namesakes.
    SELECT namespace, pod, workload,
        coalesce(workload_kind, max(workload_kind) OVER (PARTITION BY namespace, workload)) AS workload_kind
    FROM ($pods_with_workloads)
),
ties AS (
    -- A GPU's exporter can carry a pod's labels too. A CronJob's pod is of the Job that owns it.
    SELECT namespace, pod, max($job_in_pod_labels) AS labelled_job, max($group_in_pod_labels) AS labelled_group,
        max(labels ->> 'owner_name') FILTER (signal = 'pod_owner_info') AS owner
    FROM (
        SELECT namespace, pod, signal, labels FROM metadata WHERE signal IN ('pod_labels_info', 'pod_owner_info')
        UNION ALL SELECT namespace, pod, signal, labels FROM $gpu_series WHERE pod IS NOT NULL
    )
    GROUP BY namespace, pod
),
namespace_labels AS (
    SELECT namespace, arg_max(labels, ts) AS labels FROM metadata WHERE signal = 'namespace_labels_info' GROUP BY ALL
),
pod_labels AS (
    SELECT namespace, pod, max(labels) AS labels,
        lag(epoch_ms(ts) + $interval_ms) OVER in_turn AS since,
        if(lead(ts) OVER in_turn IS NULL, NULL, epoch_ms(ts) + $interval_ms) AS until
    FROM metadata
    WHERE signal = 'pod_labels_info'
    GROUP BY namespace, pod, ts
    WINDOW in_turn AS (PARTITION BY namespace, pod ORDER BY ts)
)
SELECT 'kubernetes' AS scheduler, owned.namespace, owned.pod AS holder, container, named,
    coalesce(is_shared, false) AS is_shared, coalesce(sharers, 1) AS sharers,
    workload, workload_kind,
    coalesce(labelled_group, owned.pod) AS replica,
    coalesce(labelled_job, labelled_group, CASE
        WHEN workload_kind = 'CronJob' THEN coalesce(owner, workload)
        WHEN workload_kind LIKE '%Job' OR workload_kind IN ('JobSet', 'RayCluster') THEN workload
    END) AS job,
    json_merge_patch(coalesce(namespace_labels.labels, '{}'), coalesce(pod_labels.labels, '{}'))::VARCHAR AS labels,
    since, until
FROM owned
LEFT JOIN names ON names.namespace IS NOT DISTINCT FROM owned.namespace AND names.pod = owned.pod
LEFT JOIN ties ON ties.namespace = owned.namespace AND ties.pod = owned.pod
LEFT JOIN namespace_labels ON namespace_labels.namespace = owned.namespace
LEFT JOIN pod_labels ON pod_labels.namespace = owned.namespace AND pod_labels.pod = owned.pod
