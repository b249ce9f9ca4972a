-- A row for each resource, GPU model and five minutes that begin on a multiple of `step_ms`, with what pods requested.
-- A pod counts for the part of them in which it was there. Init containers are left out.
WITH reported AS (
    SELECT start, max(seconds) AS reported_seconds
    FROM $usage
    WHERE signal = 'node_allocatable' AND start % $step_ms = 0
    GROUP BY start
    HAVING reported_seconds > 0
),
finished AS (
    SELECT namespace, pod, start, max(share) AS finished_share
    FROM $pod_phases
    WHERE is_in_phase AND start % $step_ms = 0 AND is_finished
    GROUP BY ALL
)
SELECT start, resource, model,
    sum(mean_value * least(seconds / reported_seconds, 1) * (1 - coalesce(finished_share, 0))) AS value
FROM $usage JOIN reported USING (start)
LEFT JOIN finished USING (namespace, pod, start)
LEFT JOIN $node_models USING (node)
WHERE signal = 'resource_request' AND node IS NOT NULL AND start % $step_ms = 0
GROUP BY ALL
