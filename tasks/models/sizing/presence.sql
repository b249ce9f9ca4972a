-- A row for each container, or pod and phase, that the `exporter` told of, with its seconds in each term.
-- The row without a pod is for the exporter itself, since an hour that was not collected says nothing of replicas.
WITH told AS (
    FROM $sightings
    WHERE $exporter = if(signal = 'pod_phase', 'kube-state', if(signal = 'gpu_memory_used_bytes', 'gpus', 'cadvisor'))
),
of_all AS (
    SELECT *, coalesce(labels, signal) AS series, gpu_uuid || '/' || coalesce(gpu_instance, '') AS device,
        coalesce(regexp_extract(labels, '"phase":"([^"]*)"', 1), container) AS name
    FROM told
    WHERE pod IS NOT NULL AND ($exporter <> 'cadvisor' OR container NOT IN ('POD', $output_sidecar))
    UNION ALL BY NAME
    SELECT first, last, max(seconds) AS seconds, max(seconds) AS last_seconds FROM told WHERE pod IS NULL GROUP BY ALL
),
by_series AS (
    SELECT namespace, pod, name, series, profile, device,
        min(first) AS first, max(last) AS last, arg_max(last_seconds, last) AS last_seconds,
        sum(if(of_all.first >= $period_end - $term_1d_ms, seconds, 0)) AS "1d",
        sum(if(of_all.first >= $period_end - $term_7d_ms, seconds, 0)) AS "7d",
        sum(if(of_all.first >= $period_end - $term_15d_ms, seconds, 0)) AS "15d"
    FROM of_all
    GROUP BY ALL
)
-- Each signal, GPU and profile tells of the same time, so the longest counts. A pod that was made again under its name
-- has another series of phases, and those add up.
SELECT namespace, pod, name, min(first) AS first, max(last) AS last,
    arg_max(last_seconds, (last, last_seconds)) AS last_seconds,
    {'1d': max("1d"), '7d': max("7d"), '15d': max("15d")} AS seconds
FROM by_series
GROUP BY namespace, pod, name, if($exporter = 'kube-state', series, NULL)
