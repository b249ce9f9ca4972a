-- `allocations` in seconds of a whole GPU, with a row for the part of a board that is in no slice.
-- A GPU's rows add up to the time for which its exporter reported it.
-- config: pieces
WITH in_devices AS MATERIALIZED (
    SELECT gpu_uuid, gpu_instance, mig_profile, device_share, node, model, start, namespace, holder, is_shared,
        scheduler, activity_signal, is_at_work AND NOT is_stalled AS is_at_work, is_stalled, stall_start,
        flops_ratio, memory_peak, memory_size, seconds, board_seconds,
        share * seconds AS held, share * measured_seconds AS measured,
        if(is_stalled, 0, share * measured_seconds * busy) AS busy
    FROM $allocations
    WHERE seconds > 0
),
in_no_slice AS (
    SELECT gpu_uuid, node, model, start, max(board_seconds) - sum(held) AS spare FROM in_devices GROUP BY ALL
)
FROM in_devices
UNION ALL BY NAME
SELECT * EXCLUDE (spare), spare AS held, spare AS measured, 0 AS busy FROM in_no_slice WHERE spare > 0.001
