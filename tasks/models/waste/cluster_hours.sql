-- A row with the sums of `job_hours`, and what they rest on.
SELECT $cluster AS cluster, min(first_seen) AS start, max(last_seen) AS "end",
    sum(held_gpu_hours) AS held_gpu_hours, sum(busy_gpu_hours) AS busy_gpu_hours, sum(unused_gpu_hours) AS unused_gpu_hours,
    sum(stalled_gpu_hours) AS stalled_gpu_hours, sum(unmeasured_gpu_hours) AS unmeasured_gpu_hours,
    sum(if(is_unallocated, unused_gpu_hours, 0)) AS unallocated_gpu_hours,
    sum(if(slurm_id IS NULL, 0, held_gpu_hours)) AS slurm_gpu_hours,
    sum(if(slurm_id IS NOT NULL AND job_id IS NULL, held_gpu_hours, 0)) AS unlisted_gpu_hours,
    coalesce(sum(unused_cost), 0) AS unused_cost,
    sum(if(unused_cost IS NULL, unused_gpu_hours, 0)) AS unpriced_gpu_hours,
    coalesce(list_sort(list(DISTINCT activity_signal) FILTER (activity_signal IS NOT NULL)), []) AS activity_signals,
    bool_or(gpu_uuid IS NOT NULL) AS has_metrics,
    bool_or(gpu_uuid IS NOT NULL AND NOT is_unallocated) AS has_holders,
    bool_or(job IS NOT NULL) AS has_jobs,
    bool_or(pod IS NOT NULL) AS has_pods
FROM $job_hours
HAVING count(*) > 0
