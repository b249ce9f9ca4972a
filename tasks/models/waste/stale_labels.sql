-- A row for each pod whose label a GPU still has after it has finished, or kube-state-metrics has stopped listing it.
-- One that it never told of, in a namespace that it does tell of, has no `ended_at`.
-- config: around
WITH labelled AS (SELECT namespace, pod, max(last) AS last FROM $gpu_series WHERE pod IS NOT NULL GROUP BY ALL),
sightings AS MATERIALIZED (
    SELECT namespace, if(labelled.pod IS NULL, NULL, phases.pod) AS pod, start,
        sum(if(is_finished, 0, seconds * share)) AS seconds, bool_or(NOT is_finished) AS is_alive
    FROM $pod_phases AS phases LEFT JOIN labelled USING (namespace, pod)
    WHERE is_in_phase
    GROUP BY ALL
),
lives AS (
    SELECT namespace, pod, min(start) AS first_seen, max(start) FILTER (is_alive) AS last_alive,
        least(arg_max(seconds, start) FILTER (is_alive), $interval_seconds) AS last_seconds
    FROM sightings
    WHERE pod IS NOT NULL
    GROUP BY ALL
),
ends AS (
    -- If the exporter was silent meanwhile, the pod may have lasted until it was back.
    SELECT namespace, pod, CASE
        WHEN last_alive IS NULL THEN first_seen
        WHEN reported.start = last_alive + $interval_ms THEN last_alive + round(last_seconds * 1000)::BIGINT
        ELSE reported.start
    END AS ended_at
    FROM lives ASOF LEFT JOIN (SELECT DISTINCT start FROM sightings) AS reported ON reported.start > last_alive
)
SELECT namespace, pod, ended_at
FROM labelled LEFT JOIN ends USING (namespace, pod)
WHERE last >= ended_at OR ends.pod IS NULL AND namespace IN (SELECT namespace FROM sightings)
