-- A row for each container, or pod and phase, that the `exporter` told of, with its seconds in each term.
-- The row without a pod is for the exporter itself, since an hour that was not collected says nothing of replicas.
WITH sightings AS NOT MATERIALIZED (
    SELECT namespace, pod, container AS name, signal AS series, profile, device, start, seconds, 1 AS share,
        $exporter = 'gpus' OR container NOT IN ('POD', $output_sidecar) AS counts
    FROM $usage
    WHERE $exporter = 'cadvisor' AND signal IN ('memory_used_bytes', 'cpu_used_cores')
        OR $exporter = 'gpus' AND signal = 'gpu_memory_used_bytes'
    UNION ALL
    SELECT namespace, pod, phase, labels, profile, NULL, start, seconds, share, is_in_phase
    FROM $pod_phases
    WHERE $exporter = 'kube-state'
),
of_all AS (
    SELECT namespace, pod, name, series, profile, device, start, seconds * share AS seconds
    FROM sightings
    WHERE counts AND namespace IS NOT NULL AND pod IS NOT NULL
    UNION ALL BY NAME
    SELECT start, max(seconds) AS seconds FROM sightings GROUP BY start
),
by_series AS (
    SELECT namespace, pod, name, series, profile, device,
        min(start) AS first, max(start) AS last, arg_max(seconds, start) AS last_seconds,
        sum(if(start >= $period_end - $term_1d_ms, seconds, 0)) AS "1d",
        sum(if(start >= $period_end - $term_7d_ms, seconds, 0)) AS "7d",
        sum(if(start >= $period_end - $term_15d_ms, seconds, 0)) AS "15d"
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
