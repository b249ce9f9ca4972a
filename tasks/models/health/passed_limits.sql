-- A row for each GPU and limit that it passed. Those for PCIe and NVLink are the ones of DCGM's own health watch.
WITH readings AS (
    -- Five minutes of a bit mask are kept as its lowest and highest value.
    SELECT gpu_uuid, start, signal, seconds, max_value AS peak, mean_value * seconds AS growth,
        if(signal = 'gpu_throttle_reasons', min_value::BIGINT | max_value::BIGINT, 0) AS bits
    FROM $usage
    WHERE gpu_uuid IS NOT NULL AND max_value > 0 AND signal IN (
        'gpu_ecc_uncorrected_count_per_second', 'gpu_pcie_replay_count_per_second', 'gpu_remap_failed',
        'gpu_remapped_uncorrected_count_per_second', 'gpu_remapped_corrected_count_per_second',
        'gpu_nvlink_replay_count_per_second', 'gpu_nvlink_recovery_count_per_second',
        'gpu_nvlink_flit_error_count_per_second', 'gpu_nvlink_data_error_count_per_second',
        'gpu_temperature_celsius', 'gpu_memory_temperature_celsius',
        'gpu_thermal_throttled_seconds_per_second', 'gpu_throttle_reasons'
    )
),
judged AS (
    SELECT *, CASE
        WHEN signal = 'gpu_ecc_uncorrected_count_per_second' THEN 'uncorrectable_ecc'
        WHEN signal = 'gpu_remap_failed' THEN 'row_remap_failure'
        WHEN signal LIKE 'gpu_remapped_%' THEN 'row_remap'
        WHEN signal = 'gpu_pcie_replay_count_per_second' AND peak * 60 > 8 AND growth > 8 THEN 'pcie_replays'
        WHEN signal IN ('gpu_nvlink_replay_count_per_second', 'gpu_nvlink_recovery_count_per_second') THEN 'nvlink_replays'
        WHEN signal LIKE 'gpu_nvlink_%_error_count_per_second' THEN if(peak >= 100, 'many_crc_errors', 'few_crc_errors')
        WHEN signal = 'gpu_temperature_celsius' AND peak >= 88 THEN 'hot_chip'
        WHEN signal = 'gpu_memory_temperature_celsius' AND peak >= 95 THEN 'hot_memory'
        WHEN signal = 'gpu_thermal_throttled_seconds_per_second' AND growth >= 1 THEN 'time_slowed_by_heat'
        WHEN bits & $heat_bits > 0 THEN 'slowed_by_heat'
    END AS name
    FROM readings
    UNION ALL
    SELECT *, 'slowed_by_hardware' FROM readings
    WHERE bits & $power_brake_bit > 0 OR bits & ($slowdown_bit | $heat_bits) = $slowdown_bit
)
SELECT gpu_uuid, name, min(start) AS first, max(start) AS last,
    sum(growth) AS growth, sum(seconds) / 60 AS minutes, max(peak) AS peak
FROM judged
WHERE name IS NOT NULL
GROUP BY ALL
