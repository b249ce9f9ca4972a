-- A row for each device, five minutes and holder. The holder is null while the device names none.
-- `share` is the part of a whole GPU that it held for the row's `seconds`. A GPU's rows add up to its `board_seconds`
-- at most: the rest is in no slice.
-- A GPU that `is_stalled` is `busy` with nothing. `flops_ratio` estimates the share of its tensor cores' peak that it reached.
-- config: view
WITH activity AS (
    -- A sliced board's own rows would count it twice.
    SELECT * REPLACE (coalesce(hertz, max(hertz) OVER board) AS hertz)
    FROM $gpu_activity
    WINDOW board AS (PARTITION BY gpu_uuid, start)
    QUALIFY gpu_instance IS NOT NULL OR count(gpu_instance) OVER board = 0
),
sized AS (
    -- A broken board's silence is no measurement.
    SELECT activity.* REPLACE (if(broken.start IS NOT NULL AND NOT is_at_work, 0, measured_seconds) AS measured_seconds),
        if(tensor_active * hertz > rated_hertz, 1, tensor_active * hertz / rated_hertz) AS flops_ratio,
        stall_start, stall_start IS NOT NULL AS is_stalled,
        node, boards.model, coalesce(slices.share, 1) AS device_share,
        sum(seconds) OVER (PARTITION BY gpu_uuid, gpu_instance, start) AS device_seconds
    FROM activity
    JOIN $boards AS boards USING (gpu_uuid)
    JOIN $rated_boards USING (gpu_uuid)
    LEFT JOIN $broken_time AS broken USING (gpu_uuid, start)
    LEFT JOIN $stalls AS stalls USING (gpu_uuid, start)
    LEFT JOIN $slice_shares AS slices
        ON slices.mig_profile = activity.mig_profile AND slices.model IS NOT DISTINCT FROM boards.model
),
fitted AS (
    -- The shares of a card's slices can add up to a little over one, since each is the larger of two.
    SELECT *, least(max(device_seconds) OVER board, $interval_seconds) AS board_seconds,
        least(board_seconds / sum(seconds * device_share) OVER board, 1) AS fit
    FROM sized
    WINDOW board AS (PARTITION BY gpu_uuid, start)
)
SELECT fitted.* EXCLUDE (device_seconds, fit, tensor_active, hertz),
    scheduler, namespace, holder, container, workload, workload_kind, replica, job, labels,
    coalesce(is_shared, false) AS is_shared, coalesce(sharers, 1) AS sharers,
    device_share * fit / coalesce(sharers, 1) AS share
FROM fitted
LEFT JOIN $holders AS holders
    ON holders.named = fitted.named AND start >= coalesce(since, 0) AND start < coalesce(until, $period_end)
