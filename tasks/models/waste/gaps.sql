-- A row for each GPU and five minutes in which it was there and its exporter was silent, with the seconds `held`.
-- A GPU is there while kube-state-metrics lists its node, and otherwise from its first report until its last.
-- A GPU and its successor have one place between them.
WITH starts AS (SELECT range AS start FROM range($period_start, $period_end, $interval_ms)),
reported AS (
    SELECT if(start >= replaced_at, successor, gpu_uuid) AS gpu_uuid, start, sum(held) AS reported_seconds
    FROM $reported_time LEFT JOIN $replacements USING (gpu_uuid)
    GROUP BY ALL
),
of_boards AS (
    SELECT gpu_uuid, node, model, start,
        CASE
            WHEN seconds IS NULL AND node IN (SELECT node FROM $node_time) AND start IN (SELECT start FROM $node_time)
                THEN 0
            WHEN start > first AND start < last THEN $interval_seconds
            ELSE coalesce(seconds, 0)
        END - coalesce(reported_seconds, 0) AS held
    FROM $boards CROSS JOIN starts
    LEFT JOIN $node_time USING (node, start)
    LEFT JOIN reported USING (gpu_uuid, start)
    LEFT JOIN $replacements USING (gpu_uuid)
    WHERE coalesce(start < replaced_at, true) AND (start >= first OR gpu_uuid NOT IN (SELECT successor FROM $replacements))
),
of_silent_nodes AS (
    -- Where the two exporters name nodes differently, a node that seems silent may well be one that reported.
    SELECT node, start, offered * seconds AS held
    FROM $node_time JOIN starts USING (start) ANTI JOIN $boards USING (node)
    WHERE offered <= $most_gpus_a_node AND NOT EXISTS (FROM $boards ANTI JOIN $node_time USING (node))
)
FROM (FROM of_boards UNION ALL BY NAME FROM of_silent_nodes) WHERE held > 0.001
