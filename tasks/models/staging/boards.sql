-- A row for each physical GPU that reported. Where its exporter names no node, that of a pod on it stands in.
-- config: around
WITH reported AS (
    SELECT gpu_uuid, arg_max(node, last) AS node, arg_max($model_in_labels, last) AS model,
        min(first) AS first, max(last) AS last, max(peak) FILTER (signal LIKE 'gpu_power_%') AS most_watts,
        bool_or(gpu_instance IS NOT NULL) AS is_sliced,
        arg_max(namespace, last) FILTER (pod IS NOT NULL) AS namespace, arg_max(pod, last) AS pod
    FROM $gpu_series
    GROUP BY gpu_uuid
),
placed AS (
    SELECT namespace, pod, arg_max(node, ts) AS node
    FROM $usage SEMI JOIN (FROM reported WHERE node IS NULL) USING (namespace, pod)
    WHERE signal IN ('pod_info', 'resource_request')
    GROUP BY ALL
)
SELECT gpu_uuid, coalesce(reported.node, placed.node) AS node, model, first, last, most_watts, is_sliced
FROM reported LEFT JOIN placed USING (namespace, pod)
