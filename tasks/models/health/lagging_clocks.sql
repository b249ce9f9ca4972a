-- A row for each GPU whose clock lags those of its siblings, the GPUs of its model on its node, under like load.
-- It must lag in most of a spell's intervals that can be compared, from its first to its last.
WITH readings AS (
    SELECT gpu_uuid, start,
        avg(mean_value) FILTER (signal = 'gpu_sm_clock_hertz') AS hertz,
        avg(mean_value) FILTER (signal = 'gpu_power_watts') AS watts,
        coalesce(
            avg(mean_value) FILTER (signal = 'gpu_engine_active_ratio'),
            avg(mean_value) FILTER (signal = 'gpu_busy_ratio')
        ) AS load
    FROM $gpu_usage
    WHERE signal IN ('gpu_sm_clock_hertz', 'gpu_power_watts', 'gpu_busy_ratio', 'gpu_engine_active_ratio')
    GROUP BY ALL
),
loaded AS (
    -- A GPU with little to do lowers its clock by itself.
    SELECT readings.*, node, coalesce(model, '') AS model
    FROM readings JOIN $boards USING (gpu_uuid)
    WHERE load >= 0.3 AND hertz IS NOT NULL
),
compared AS (
    -- One that draws a tenth more power than a sibling has harder work, and may be at its cap.
    SELECT own.gpu_uuid, start, own.hertz, median(sibling.hertz) AS siblings_hertz
    FROM loaded AS own JOIN loaded AS sibling USING (node, model, start)
    WHERE sibling.gpu_uuid <> own.gpu_uuid AND abs(sibling.load - own.load) <= 0.15
        AND coalesce(own.watts <= 1.1 * sibling.watts, true)
    GROUP BY ALL
),
behind AS (
    SELECT *, start - lag(start) OVER (PARTITION BY gpu_uuid ORDER BY start) AS pause
    FROM compared
    WHERE hertz < 0.85 * siblings_hertz
),
numbered AS (SELECT *, count(*) FILTER (pause > $spells_apart_ms) OVER (PARTITION BY gpu_uuid ORDER BY start) AS spell FROM behind),
spells AS (SELECT gpu_uuid, spell, min(start) AS first, max(start) AS last, count(*) AS intervals FROM numbered GROUP BY ALL),
lasting AS (
    FROM spells
    WHERE intervals >= 3
        AND 2 * intervals > (SELECT count(*) FROM compared WHERE gpu_uuid = spells.gpu_uuid AND start BETWEEN first AND last)
)
SELECT gpu_uuid, min(start) AS first, max(start) AS last, median(hertz) AS hertz, median(siblings_hertz) AS siblings_hertz
FROM numbered SEMI JOIN lasting USING (gpu_uuid, spell)
GROUP BY gpu_uuid
