-- `allocations` in seconds of a whole GPU, with a row for the part of a board that is in no slice.
-- A GPU's rows add up to the time for which its exporter reported it. A pod that has ended holds none of it, and one
-- that asked for a fraction holds that. The GPU's work counts as its holders', as far as their parts go.
-- config: pieces
WITH labelled AS (
    SELECT own.*, CASE
            WHEN stale.pod IS NULL THEN 1
            WHEN ended_at IS NULL THEN is_at_work::INTEGER
            ELSE least(greatest(ended_at - own.start, 0) / 1000 / seconds, 1)
        END AS rightful,
        coalesce(part * sharers, 1) AS weight, coalesce(taken, 1) AS taken, if(is_stated AND part > 0, part, 1) AS stated_part
    FROM $allocations AS own
    LEFT JOIN $stale_labels AS stale ON stale.namespace = own.namespace AND stale.pod = holder
    LEFT JOIN $named_fractions AS fractions ON fractions.named = own.named AND fractions.start = own.start
        AND fractions.namespace = own.namespace AND fractions.pod = holder
    WHERE seconds > 0
),
parts AS (
    SELECT *, 1 - rightful * taken AS left_over, if(is_held, rightful * weight, left_over) AS part,
        if(is_held, least(busy / taken, 1), (busy - rightful * least(busy, taken)) / left_over) AS load
    FROM (SELECT *, unnest(if(rightful * taken = 1, [true], [true, false])) AS is_held FROM labelled)
),
in_devices AS MATERIALIZED (
    SELECT gpu_uuid, gpu_instance, mig_profile, node, model, start,
        device_share * if(is_held, stated_part, 1) AS device_share, is_shared OR taken < 1 AS is_shared,
        if(is_held, namespace, NULL) AS namespace, if(is_held, holder, NULL) AS holder,
        if(is_held, scheduler, NULL) AS scheduler,
        activity_signal, is_at_work AND NOT is_stalled AS is_at_work, is_stalled, stall_start,
        flops_ratio, memory_peak, memory_size, if(is_held, rightful, part) * seconds AS seconds, board_seconds,
        part * share * parts.seconds AS held, part * share * measured_seconds AS measured,
        if(is_stalled, 0, part * share * measured_seconds * load) AS busy
    FROM parts
    WHERE part > 0
),
in_no_slice AS (
    SELECT gpu_uuid, node, model, start, max(board_seconds) - sum(held) AS spare FROM in_devices GROUP BY ALL
)
FROM in_devices
UNION ALL BY NAME
SELECT * EXCLUDE (spare), spare AS held, spare AS measured, 0 AS busy FROM in_no_slice WHERE spare > 0.001
