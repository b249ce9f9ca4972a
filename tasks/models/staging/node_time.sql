-- A row for each node and five minutes in which kube-state-metrics lists it, with the GPUs that it offers.
-- config: around
SELECT node, start, max(seconds) AS seconds, max(max_value) FILTER (resource IN $whole_gpu_resources) AS offered
FROM $usage
WHERE signal = 'node_allocatable' AND node IS NOT NULL
GROUP BY ALL
