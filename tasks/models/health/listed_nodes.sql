-- A row for each node, with when kube-state-metrics last listed it within the hours for which GPUs were collected.
-- config: around
WITH of_gpus AS (SELECT profile FROM $gpu_usage WHERE signal IN ('gpu_memory_used_bytes', 'gpu_power_watts')),
collected AS (SELECT epoch_ms(max(slot_end)) AS until FROM harvests WHERE cluster = $cluster AND profile IN (FROM of_gpus))
SELECT node, max(start) AS last FROM $node_time, collected WHERE start < until GROUP BY node
