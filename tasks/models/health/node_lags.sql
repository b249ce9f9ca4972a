-- A row for each GPU and five minutes in which its clock lagged those of its siblings under like load. Those are the
-- GPUs of its model on its node. Further rows have only a GPU, and the `compared_starts` at which it had such siblings.
-- config: pieces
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
)
FROM compared WHERE hertz < 0.85 * siblings_hertz
UNION ALL BY NAME
SELECT gpu_uuid, list(start) AS compared_starts FROM compared GROUP BY gpu_uuid
