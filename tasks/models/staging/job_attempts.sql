-- A row for each attempt at a Slurm job that may have run in the period. Times are in epoch milliseconds.
-- Jobs are filed by when they were submitted, which can be long before they run.
-- config: view
SELECT * REPLACE (
        epoch_ms(submitted_at) AS submitted_at, epoch_ms(started_at) AS started_at,
        epoch_ms(ended_at) AS ended_at, epoch_ms(known_until) AS known_until
    )
FROM jobs
WHERE cluster = $cluster AND dt BETWEEN $first_day::DATE - $job_lookback_days AND $last_day::DATE + 1
