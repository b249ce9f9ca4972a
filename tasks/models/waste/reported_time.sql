-- `allocations` in seconds of a whole GPU, with a row for the part of a board that is in no slice.
-- A GPU's rows add up to the time for which its exporter reported it. A pod that has ended holds none of it.
-- config: pieces
WITH labelled AS (
    SELECT own.*, CASE
        WHEN stale.pod IS NULL THEN 1
        WHEN ended_at IS NULL THEN is_at_work::INTEGER
        ELSE least(greatest(ended_at - start, 0) / 1000 / seconds, 1)
    END AS rightful
    FROM $allocations AS own LEFT JOIN $stale_labels AS stale ON stale.namespace = own.namespace AND stale.pod = holder
    WHERE seconds > 0
),
parts AS (
    SELECT *, if(is_held, rightful, 1 - rightful) AS part
    FROM (SELECT *, unnest(if(rightful = 1, [true], [true, false])) AS is_held FROM labelled)
),
in_devices AS MATERIALIZED (
    SELECT gpu_uuid, gpu_instance, mig_profile, device_share, node, model, start, is_shared,
        if(is_held, namespace, NULL) AS namespace, if(is_held, holder, NULL) AS holder,
        if(is_held, scheduler, NULL) AS scheduler,
        activity_signal, is_at_work AND NOT is_stalled AS is_at_work, is_stalled, stall_start,
        flops_ratio, memory_peak, memory_size, part * seconds AS seconds, board_seconds,
        part * share * parts.seconds AS held, part * share * measured_seconds AS measured,
        if(is_stalled, 0, part * share * measured_seconds * busy) AS busy
    FROM parts
    WHERE part > 0
),
in_no_slice AS (
    SELECT gpu_uuid, node, model, start, max(board_seconds) - sum(held) AS spare FROM in_devices GROUP BY ALL
)
FROM in_devices
UNION ALL BY NAME
SELECT * EXCLUDE (spare), spare AS held, spare AS measured, 0 AS busy FROM in_no_slice WHERE spare > 0.001
