-- A row for each GPU and job that it held back, with the cause and the GPU-hours that the job's other GPUs waited.
-- It must be behind in most of a spell's intervals, from its first to its last.
WITH behind AS (FROM $job_lags WHERE start IS NOT NULL),
compared AS (SELECT gpu_uuid, unnest(compared_starts) AS start FROM $job_lags SEMI JOIN behind USING (gpu_uuid)),
with_pauses AS (SELECT *, start - lag(start) OVER (PARTITION BY gpu_uuid, namespace, team ORDER BY start) AS pause FROM behind),
numbered AS (
    SELECT *, count(*) FILTER (pause > $spells_apart_ms) OVER (PARTITION BY gpu_uuid, namespace, team ORDER BY start) AS spell
    FROM with_pauses
),
spells AS (
    SELECT gpu_uuid, team, min(start) AS first, max(start) AS last, count(*) AS intervals
    FROM numbered
    GROUP BY gpu_uuid, namespace, team, spell
),
lasting AS (
    FROM spells
    WHERE intervals >= 3 AND 2 * intervals > (
        SELECT count(*) FROM compared WHERE gpu_uuid = spells.gpu_uuid AND start BETWEEN first AND last
    )
)
SELECT gpu_uuid, namespace, any_value(job) AS job, min(start) AS first, max(start) AS last,
    mode(cause) AS cause, round(sum(waiting_seconds) / 3600, 6) AS waiting_gpu_hours,
    median(COLUMNS('^(peers_)?(hertz|watts|limit_watts|load)$$')), median(celsius) AS celsius
FROM behind
WHERE EXISTS (FROM lasting WHERE gpu_uuid = behind.gpu_uuid AND team = behind.team AND behind.start BETWEEN first AND last)
GROUP BY gpu_uuid, namespace, team
ORDER BY ALL
