-- `holdings`, with a row for each day.
-- config: daily
WITH with_memory AS (
    SELECT *, (start // $quarter_ms + 1) * $quarter_ms AS quarter_end FROM $allocations
    WHERE memory_peak IS NOT NULL AND scheduler IS DISTINCT FROM 'slurm'
),
held AS (
    SELECT start // $day_ms AS day, named, namespace, holder AS pod, container, is_shared, gpu_uuid, model,
        gpu_uuid || '/' || coalesce(gpu_instance, '') AS device,
        any_value(reported_node) AS node, any_value(mig_profile) AS profile, median(memory_size) AS usable,
        max(memory_peak) AS peak_bytes, arg_max(quarter_end, memory_peak) AS peak_at,
        min(quarter_end) AS first, max(quarter_end) AS last
    FROM with_memory
    GROUP BY ALL
),
together AS (
    -- Two devices that each cover over half of five minutes were held together.
    SELECT named, count(DISTINCT device) AS device_count
    FROM $gpu_usage
    WHERE signal = 'gpu_memory_used_bytes' AND seconds > $interval_seconds / 2
    GROUP BY named, start
),
most AS (SELECT named, max(device_count) AS devices_at_once FROM together GROUP BY named)
SELECT held.*, coalesce(devices_at_once, 1) AS devices_at_once
FROM held LEFT JOIN most USING (named)
