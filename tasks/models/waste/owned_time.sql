-- `gpu_time`, with each holder's workload, job, replica and labels at the time.
-- config: view
WITH spans AS (
    -- Pods that only a label ties together are one workload too.
    SELECT DISTINCT namespace AS own_namespace, holder AS own_holder, scheduler = 'slurm' AS is_slurm,
        job, replica, workload_kind, labels, coalesce(since, 0) AS since, coalesce(until, $period_end) AS until,
        if(coalesce(workload_kind, 'Pod') IN ('Pod', 'Job'), coalesce(job, workload), workload) AS workload,
        may_be_shard AND workload_kind IS NOT NULL AS may_be_shard
    FROM $holders
)
FROM $gpu_time LEFT JOIN spans
    ON own_namespace IS NOT DISTINCT FROM namespace AND own_holder = holder AND start >= since AND start < until
