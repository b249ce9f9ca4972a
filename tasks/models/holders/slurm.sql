-- Slurm's rows of `holders`: the jobs that GPUs name. Accounting has the rest of what is known of them, in `jobs`.
-- config: view
WITH names AS (
    SELECT named, if(shared_with IS NULL, [named], from_json(shared_with, '["VARCHAR"]')) AS sharer_names
    FROM (SELECT named, shared_with FROM $gpu_series UNION SELECT named, NULL FROM $job_numbers)
),
each_job AS (SELECT named, len(sharer_names) AS sharers, unnest(sharer_names) AS own_name FROM names)
SELECT 'slurm' AS scheduler, substr(own_name, length($job_prefix) + 1) AS holder, named,
    sharers > 1 AS is_shared, sharers,
    holder AS workload, $slurm_kind AS workload_kind, holder AS replica, holder AS job
FROM each_job
WHERE starts_with(own_name, $job_prefix)
