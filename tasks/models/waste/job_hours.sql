-- `hours`, which has rows of `gpu_hours`, with what Slurm's accounting says of each one's job.
-- They are joined when they are read, so a listing that comes late changes no day that has landed.
-- config: view
WITH attempts AS (
    -- A prolog may write either id. One that was requeued, or used again, is the attempt that was submitted last.
    SELECT unnest(list_distinct([job_id, listed_id])) AS slurm_id, submitted_at, job_id, job_name, "user", account, "partition"
    FROM $job_attempts
    WHERE started_at IS NOT NULL AND coalesce(ended_at, $period_end) > $period_start - $hour_ms
),
own AS (
    SELECT * REPLACE (
            epoch_ms(first_seen) AS first_seen, epoch_ms(last_seen) AS last_seen, epoch_ms(last_measured) AS last_measured,
            epoch_ms(last_busy) AS last_busy, epoch_ms(stalled_since) AS stalled_since, epoch_ms(stalled_until) AS stalled_until
        ),
        if(workload_kind = $slurm_kind, job, NULL) AS slurm_id
    FROM $hours
),
spans AS (
    SELECT *, if(row_number() OVER in_turn = 1, 0, submitted_at) AS since,
        coalesce(lead(submitted_at) OVER in_turn, $period_end + $hour_ms) AS until
    FROM attempts
    WINDOW in_turn AS (PARTITION BY slurm_id ORDER BY submitted_at)
)
SELECT own.*, job_id, job_name, "user", account, "partition"
FROM own LEFT JOIN spans ON spans.slurm_id = own.slurm_id AND since < last_seen AND last_seen <= until
