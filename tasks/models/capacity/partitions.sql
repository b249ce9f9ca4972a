-- A row for each Slurm partition with GPU jobs, when they were last listed: the GPUs that run and that wait, the waits
-- of the jobs that started in the period, and its mean and peak. A job that waits in several counts in its first.
WITH moment AS (SELECT least(max(known_until), $period_end) AS "at" FROM $job_attempts),
attempts AS (
    -- A job that later listings lack has gone.
    SELECT *, split_part(coalesce("partition", ''), ',', 1) AS pool,
        submitted_at <= "at" AND coalesce(ended_at > "at", known_until >= "at" - $hour_ms) AS is_there,
        is_there AND coalesce(started_at <= "at", false) AS is_running, is_there AND NOT is_running AS is_waiting
    FROM $job_attempts, moment
    WHERE coalesce(gpus, 1) > 0 AND (known_until >= $period_start OR is_there)
),
changes AS (
    SELECT pool, greatest(started_at, $period_start) AS ts, gpus FROM attempts WHERE started_at <= "at"
    UNION ALL SELECT pool, ended_at, -gpus FROM attempts WHERE started_at <= "at" AND ended_at <= "at"
),
peaks AS (
    SELECT pool, max(level) AS peak_requested
    FROM (SELECT pool, sum(gpus) OVER (PARTITION BY pool ORDER BY ts) AS level FROM changes)
    GROUP BY pool
)
SELECT pool, "at" AS measured_at,
    if(bool_or(is_running AND gpus IS NULL), NULL, coalesce(sum(gpus) FILTER (is_running), 0)) AS requested,
    if(bool_or(is_waiting AND gpus IS NULL), NULL, coalesce(sum(gpus * task_count) FILTER (is_waiting), 0)) AS pending,
    coalesce(sum(task_count) FILTER (is_waiting), 0)::BIGINT AS waiting_jobs,
    median(wait_seconds) FILTER (started_at BETWEEN $period_start AND "at") AS median_wait_seconds,
    max(wait_seconds) FILTER (started_at BETWEEN $period_start AND "at") AS longest_wait_seconds,
    sum(gpus * (least(known_until, "at") - greatest(started_at, $period_start))) FILTER (started_at <= "at")
        / nullif(greatest("at" - $period_start, 0), 0) AS mean_requested,
    any_value(peak_requested) AS peak_requested
FROM attempts LEFT JOIN peaks USING (pool)
GROUP BY pool, "at"
ORDER BY pool
