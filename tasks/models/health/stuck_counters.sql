-- A row for each GPU whose signals of activity read 0 beside work, for a quarter of an hour or more.
SELECT gpu_uuid, min(start) AS first, max(start) AS last, median(kernel_busy) AS busy, median(watts) AS watts,
    bool_and(is_unknown) AS is_unknown
FROM $odd_boards
WHERE (has_stuck_counters OR is_unknown) AND start >= $period_start AND start < $period_end
GROUP BY gpu_uuid
HAVING count(*) >= 3
