-- A row for each holder and five minutes in which it ran while no GPU named it, with the seconds `held` of a whole GPU.
-- A claim is firm if kube-state-metrics says that the pod ran. Without its word, a pod is taken to have run from when
-- a GPU first named it until one last did. So is a Slurm job, on each of its GPUs.
WITH named AS (
    SELECT namespace, holder AS pod, start, any_value(node) AS node, any_value(model) AS model, sum(held) AS held,
        least(max(seconds), $interval_seconds) AS seconds
    FROM $reported_time
    WHERE scheduler = 'kubernetes'
    GROUP BY ALL
),
sizes AS (
    SELECT namespace, pod, any_value(node) AS node, any_value(model) AS model, sum(held) / sum(seconds) AS gpus
    FROM named GROUP BY ALL
    UNION ALL
    SELECT namespace, pod, any_value(node), any_value(model), sum(gpus)
    FROM $requested_gpus ANTI JOIN named USING (namespace, pod) GROUP BY ALL
),
stated AS (FROM $running_pods SEMI JOIN sizes USING (namespace, pod)),
spanned AS (
    SELECT namespace, pod, unnest(range(min(first) + $interval_ms, max(last), $interval_ms)) AS start
    FROM $gpu_series
    WHERE signal IN ('gpu_memory_used_bytes', 'gpu_busy_ratio', 'gpu_engine_active_ratio') AND pod IS NOT NULL
    GROUP BY namespace, pod
),
unnamed AS (
    SELECT namespace, pod, start, stated.seconds IS NOT NULL AS is_stated,
        coalesce(stated.seconds, $interval_seconds) - coalesce(named.seconds, 0) AS seconds
    FROM stated FULL JOIN spanned USING (namespace, pod, start) LEFT JOIN named USING (namespace, pod, start)
),
job_spans AS (
    SELECT gpu_uuid, holder, min(first) AS first, max(last) AS last
    FROM $gpu_series JOIN $slurm USING (named)
    GROUP BY ALL
)
SELECT namespace, pod AS holder, node, model, start, seconds * coalesce(fractions.gpus, sizes.gpus) AS held,
    unnamed.is_stated AND seconds > $scrapes_apart_seconds AS is_firm
FROM unnamed JOIN sizes USING (namespace, pod) LEFT JOIN $stale_labels USING (namespace, pod)
LEFT JOIN $pod_fractions AS fractions USING (namespace, pod, start)
WHERE held > 0.001 AND start >= $period_start AND start < least(ended_at, $period_end)
UNION ALL
SELECT NULL, holder, node, model, start, held, false
FROM $gaps JOIN job_spans USING (gpu_uuid)
WHERE start > first AND start < last
