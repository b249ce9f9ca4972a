-- A row for each device and holder, in hours of a whole GPU. These land as `gpu_hours`, with their prices.
WITH newest AS (SELECT DISTINCT namespace, holder, workload, workload_kind, labels FROM $holders WHERE until IS NULL),
owned AS (FROM $gpu_time LEFT JOIN newest USING (namespace, holder)),
demand AS (
    SELECT namespace, workload, start, sum(busy) / sum(measured) * sum(held) / $interval_seconds AS gpus
    FROM owned
    WHERE holder IS NOT NULL
    GROUP BY ALL
    HAVING sum(measured) >= sum(held) / 2
),
peaks AS (SELECT namespace, workload, max(gpus) AS workload_peak_gpus FROM demand GROUP BY ALL)
SELECT node, gpu_uuid, gpu_instance, model, mig_profile, device_share, coalesce(is_shared, false) AS is_shared,
    namespace, holder AS pod, workload, workload_kind, workload_peak_gpus, labels,
    holder IS NULL AS is_unallocated,
    sum(held) / 3600 AS held_gpu_hours,
    sum(busy) / 3600 AS busy_gpu_hours,
    greatest(sum(measured) - sum(busy), 0) / 3600 AS unused_gpu_hours,
    greatest(sum(held) - sum(measured), 0) / 3600 AS unmeasured_gpu_hours,
    mode(activity_signal) AS activity_signal,
    min(start) AS first_seen,
    max(start) + $interval_ms AS last_seen,
    max(start + $interval_ms) FILTER (measured > 0) AS last_measured,
    max(start + $interval_ms) FILTER (is_at_work) AS last_busy
FROM owned LEFT JOIN peaks USING (namespace, workload)
GROUP BY ALL
ORDER BY ALL
