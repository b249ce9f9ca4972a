-- A row for each GPU and five minutes in which it was broken and did no work, with the earliest XID that had stopped it.
WITH intervals AS (
    SELECT gpu_uuid, code, first,
        unnest(range(greatest(first, $period_start), least(until, last_there + $interval_ms, $period_end), $interval_ms)) AS start
    FROM $broken_boards
)
SELECT gpu_uuid, start, arg_min(code, first) AS code
FROM intervals ANTI JOIN $work_after_faults USING (gpu_uuid, start)
GROUP BY gpu_uuid, start
