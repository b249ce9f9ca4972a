-- `gpu_requests`, with what is known of the node's GPUs. `gpus_an_offer` is under 1 where the node offers slices or
-- replicas by the name of GPUs. Replicas take turns, unless MPS gives each a fixed part.
WITH listed AS (
    SELECT node, any_value(model) AS model, count(*) AS node_gpus, bool_or(is_sliced) AS is_sliced
    FROM $boards ANTI JOIN $replacements USING (gpu_uuid)
    GROUP BY ALL
),
offers AS (SELECT node, max(offered) AS offered FROM $node_time WHERE offered > 0 GROUP BY ALL),
with_mps AS (SELECT DISTINCT node FROM $usage WHERE signal = 'node_labels_info' AND contains(labels, $mps_label)),
sizes AS (
    SELECT node, median(bytes) AS memory_bytes
    FROM (
        SELECT boards.node, sum(mean_value * seconds) / nullif(max(seconds), 0) AS bytes
        FROM $gpu_usage JOIN (FROM $boards SEMI JOIN (FROM $gpu_requests WHERE resource IN $memory_fractions) USING (node)) AS boards
            USING (gpu_uuid)
        WHERE signal IN ('gpu_memory_used_bytes', 'gpu_memory_free_bytes', 'gpu_memory_reserved_bytes')
        GROUP BY boards.node, gpu_uuid, start
    )
    GROUP BY node
)
SELECT namespace, pod, container, node, resource, amount, model, node_gpus, memory_bytes,
    least(node_gpus / offered, 1) AS gpus_an_offer, gpus_an_offer < 1 AND NOT is_sliced AS has_replicas,
    node IN (FROM with_mps) AS has_mps
FROM $gpu_requests LEFT JOIN listed USING (node) LEFT JOIN offers USING (node) LEFT JOIN sizes USING (node)
