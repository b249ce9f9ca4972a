-- A row for each series that tells of a container's use, or of a pod's phase, and shortest term that has it.
-- The rows without a pod say when anything reported each signal.
-- config: daily, by_term
WITH readings AS NOT MATERIALIZED (
    SELECT *, (start >= $period_end - $term_1d_ms)::INTEGER + (start >= $period_end - $term_7d_ms)::INTEGER
        + (start >= $period_end - $term_15d_ms)::INTEGER AS terms
    FROM $usage
),
of_containers AS (
    SELECT namespace, pod, container, signal, profile, gpu_uuid, gpu_instance, min(start) AS first, max(start) AS last,
        arg_max(seconds, start) AS last_seconds, sum(seconds) AS seconds
    FROM readings
    WHERE signal IN ('memory_used_bytes', 'cpu_used_cores', 'gpu_memory_used_bytes')
    GROUP BY namespace, pod, container, signal, profile, gpu_uuid, gpu_instance, terms
),
of_phases AS (
    SELECT any_value(namespace) AS namespace, any_value(pod) AS pod, 'pod_phase' AS signal, labels, profile,
        min(start) AS first, max(start) AS last,
        arg_max(seconds * mean_value, start) AS last_seconds, sum(seconds * mean_value) AS seconds
    FROM readings
    WHERE signal = 'pod_phase' AND max_value > 0
    GROUP BY labels, profile, terms
),
of_all AS (
    SELECT signal, start AS first, start AS last, max(seconds) AS seconds
    FROM readings
    WHERE signal IN ('memory_used_bytes', 'cpu_used_cores', 'gpu_memory_used_bytes', 'pod_phase')
    GROUP BY ALL
)
FROM (FROM of_containers UNION ALL BY NAME FROM of_phases) WHERE namespace IS NOT NULL AND pod IS NOT NULL
UNION ALL BY NAME
FROM of_all
