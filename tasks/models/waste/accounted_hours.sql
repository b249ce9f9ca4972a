-- A row with the GPU-hours that Slurm's accounting gives to jobs within the period.
SELECT coalesce(sum(gpus * greatest(least(known_until, $period_end) - greatest(started_at, $period_start), 0)), 0) / $hour_ms
    AS accounted
FROM $job_attempts
WHERE started_at IS NOT NULL
