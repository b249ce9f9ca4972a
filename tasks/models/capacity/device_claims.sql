-- A row for each node and container whose GPU came through a DRA claim, with the name of its last.
-- The container is null where pods share the claim.
SELECT node, namespace, pod, container, arg_max($claim_in_labels, last) AS claim
FROM $gpu_series
WHERE $claim_in_labels IS NOT NULL
GROUP BY ALL
