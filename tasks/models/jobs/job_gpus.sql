-- A row for each device in `job_hours`, which has those of one job.
SELECT node, gpu_uuid, gpu_instance, any_value(model) AS model,
    sum(COLUMNS('^(held|busy|unused|stalled|unmeasured)_gpu_hours$$')),
    if(sum(flops_measured_gpu_hours) >= sum(held_gpu_hours) / 2, sum(flops_gpu_hours) / sum(flops_measured_gpu_hours), NULL)
        AS flops_ratio,
    max(memory_peak_bytes) AS memory_peak_bytes, max(memory_size_bytes) AS memory_size_bytes,
    min(first_seen) AS first_seen, max(last_seen) AS last_seen
FROM $job_hours
GROUP BY node, gpu_uuid, gpu_instance
ORDER BY node, gpu_uuid, gpu_instance
