-- A row for each device and holder, in hours of a whole GPU. These land as `gpu_hours`, with their prices.
-- A holder has a row for each set of labels that it had.
WITH owned AS (FROM $owned_time),
replicas AS (
    SELECT namespace, workload, replica, start, sum(busy) AS busy, sum(measured) AS measured, sum(held) AS held,
        bool_or(may_be_shard) AS may_be_shard
    FROM owned
    WHERE holder IS NOT NULL
    GROUP BY ALL
),
demand AS (
    SELECT namespace, workload, start, max(held) / $interval_seconds AS replica_gpus,
        bool_or(may_be_shard) AND count(*) > 1 AS may_be_shards,
        if(sum(measured) >= sum(held) / 2, sum(busy) / sum(measured) * sum(held) / $interval_seconds, NULL) AS gpus
    FROM replicas
    GROUP BY namespace, workload, start
),
peaks AS (
    SELECT namespace AS peak_namespace, workload AS peak_workload, max(gpus) AS workload_peak_gpus,
        if(bool_or(may_be_shards), NULL, median(replica_gpus)) AS replica_gpus
    FROM demand
    GROUP BY ALL
)
SELECT node, gpu_uuid, gpu_instance, model, mig_profile, device_share, coalesce(is_shared, false) AS is_shared,
    namespace, if(is_slurm, NULL, holder) AS pod, job, workload, workload_kind, workload_peak_gpus, replica_gpus, labels,
    holder IS NULL AS is_unallocated,
    sum(held) / 3600 AS held_gpu_hours,
    sum(busy) / 3600 AS busy_gpu_hours,
    greatest(sum(measured) - sum(busy), 0) / 3600 AS unused_gpu_hours,
    sum(if(is_stalled, measured, 0)) / 3600 AS stalled_gpu_hours,
    sum(measured * flops_ratio) / 3600 AS flops_gpu_hours,
    sum(measured) FILTER (flops_ratio IS NOT NULL) / 3600 AS flops_measured_gpu_hours,
    max(memory_peak) AS memory_peak_bytes, max(memory_size) AS memory_size_bytes,
    greatest(sum(held) - sum(measured), 0) / 3600 AS unmeasured_gpu_hours,
    mode(activity_signal) AS activity_signal,
    min(start) AS first_seen,
    max(start) + $interval_ms AS last_seen,
    max(start + $interval_ms) FILTER (measured > 0) AS last_measured,
    max(start + $interval_ms) FILTER (is_at_work) AS last_busy,
    max(stall_start) AS stalled_since,
    max(start + $interval_ms) FILTER (is_stalled) AS stalled_until
FROM owned LEFT JOIN peaks ON peak_namespace IS NOT DISTINCT FROM namespace AND peak_workload = workload
GROUP BY ALL
ORDER BY ALL
