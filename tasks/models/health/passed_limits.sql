-- A row for each GPU and one of the `limits` that it passed. An onset is five minutes that follow a quiet hour.
WITH masks AS (
    -- Five minutes of a bit mask are kept as its lowest and highest value. A bit that both have was set throughout.
    SELECT gpu_uuid, start, seconds, min_value::BIGINT | max_value::BIGINT AS ever, min_value::BIGINT & max_value::BIGINT AS always,
        unnest([
            if(ever & $heat_bits > 0, 'heat_bits', NULL),
            if(ever & $power_brake_bit > 0, 'power_brake_bit', NULL),
            if(always & $slowdown_bit > 0 AND ever & $heat_bits = 0, 'gpu_hardware_slowdown_ratio', NULL)
        ]) AS signal
    FROM $gpu_usage
    WHERE gpu_uuid IS NOT NULL AND signal = 'gpu_throttle_reasons' AND max_value >= $slowdown_bit
),
readings AS (
    SELECT gpu_uuid, start, signal, seconds, min_value AS lowest, max_value AS peak, mean_value * seconds AS growth
    FROM $gpu_usage
    WHERE gpu_uuid IS NOT NULL AND signal IN $limited_signals
    UNION ALL
    SELECT gpu_uuid, start, signal, seconds, 1, 1, seconds FROM masks
),
passed AS (
    SELECT gpu_uuid, name, start, max(seconds) AS seconds, max(peak) AS peak,
        if(ends_with(any_value(signal), '_count_per_second'), sum(growth), max(growth)) AS growth
    FROM readings JOIN $limits USING (signal)
    WHERE if(is_passed_at_zero, lowest = 0, peak > 0 AND peak >= peak_from AND readings.growth > growth_over)
    GROUP BY gpu_uuid, name, start
),
with_pauses AS (SELECT *, start - lag(start) OVER (PARTITION BY gpu_uuid, name ORDER BY start) AS pause FROM passed)
SELECT gpu_uuid, name, max(start) AS last, list(start ORDER BY start) FILTER (coalesce(pause > $hour_ms, true)) AS onsets,
    sum(growth) AS growth, sum(seconds) / 60 AS minutes, max(peak) AS peak
FROM with_pauses
GROUP BY ALL
