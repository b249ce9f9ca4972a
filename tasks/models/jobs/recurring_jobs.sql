-- A row for each Slurm job that its user ran `least_runs` times or more in the period, with one name and one request.
-- `mean_gpus` and `cost_an_hour` are spread over all the time that the lake has of the period.
-- A run has `gpus_at_work` only if every GPU that it was given was measured for nearly all of its time.
WITH devices AS (
    SELECT job_id, node, gpu_uuid, gpu_instance, bool_or(last_busy IS NOT NULL OR stalled_gpu_hours > 0 OR is_shared) AS is_needed,
        sum(held_gpu_hours) AS held, sum(unmeasured_gpu_hours) AS unmeasured, sum(held_cost) AS cost
    FROM $job_hours
    WHERE job_id IS NOT NULL
    GROUP BY ALL
),
by_node AS (
    SELECT job_id, count(gpu_uuid) AS gpus, count(*) FILTER (is_needed) AS at_work, sum(held) AS held, sum(unmeasured) AS unmeasured,
        sum(cost) AS cost
    FROM devices
    GROUP BY job_id, node
),
measured AS (
    SELECT job_id, sum(gpus) AS seen_gpus, max(gpus) AS gpus_a_node, max(at_work) AS at_work,
        sum(held) - sum(unmeasured) AS measured_hours, sum(held) AS held, sum(cost) AS cost
    FROM by_node
    GROUP BY job_id
),
period AS (SELECT (epoch_ms(max(last_seen)) - epoch_ms(min(first_seen))) / $hour_ms AS period_hours FROM $hours),
runs AS (
    SELECT attempts.*, gpus_a_node, held, cost,
        if(seen_gpus = gpus AND measured_hours >= 0.9 * gpus * elapsed_seconds / 3600, at_work, NULL) AS gpus_at_work
    FROM $job_attempts AS attempts LEFT JOIN measured USING (job_id)
    WHERE started_at >= $period_start AND started_at < $period_end AND gpus > 0 AND job_name NOT IN $nameless_jobs
    -- Once its request has changed, only the new one is advised on.
    QUALIFY gpus = arg_max(gpus, started_at) OVER (PARTITION BY "user", job_name)
)
SELECT "user", job_name, gpus, any_value(gpu_type) AS gpu_type, list(job_id ORDER BY started_at) AS job_ids,
    count(*) FILTER (state = 'COMPLETED') AS completed, bool_or(state = 'TIMEOUT') AS has_timed_out,
    max(elapsed_seconds) AS longest_seconds, arg_max_null(time_limit_seconds, started_at) AS time_limit_seconds,
    max(gpus_a_node) AS gpus_a_node,
    sum(held) / any_value(period_hours) AS mean_gpus, sum(cost) / any_value(period_hours) AS cost_an_hour,
    if(bool_and(gpus_at_work IS NOT NULL) FILTER (state = 'COMPLETED'), max(gpus_at_work), NULL) AS gpus_at_work
FROM runs, period
WHERE "user" IS NOT NULL
GROUP BY "user", job_name, gpus
HAVING completed >= $least_runs
ORDER BY "user", job_name
