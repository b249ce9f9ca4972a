-- A row for each GPU and XID that it showed from `since` on. The times are the starts of intervals.
-- An exporter goes on showing a GPU's last code, so one is raised only where it begins. A healthy GPU may have no
-- series for XIDs at all, so one that begins later than the GPU's others is new too.
-- config: around
WITH intervals AS (
    SELECT gpu_uuid, start, list_distinct(list(min_value) || list(max_value)) AS codes
    FROM $usage
    WHERE signal = 'gpu_xid_code' AND gpu_uuid IS NOT NULL
    GROUP BY ALL
),
with_earlier AS (SELECT *, lag(codes) OVER (PARTITION BY gpu_uuid ORDER BY start) AS earlier FROM intervals),
shown AS (SELECT gpu_uuid, start, unnest(codes) AS code, len(codes) = 1 AS is_steady, earlier FROM with_earlier),
raised AS (SELECT *, NOT coalesce(list_contains(earlier, code), false) AS is_raised FROM shown)
SELECT gpu_uuid, raised.code::INTEGER AS code, min(start) AS first, max(start) AS last,
    min(start) FILTER (is_raised) AS first_raised,
    max(start) FILTER (is_raised) AS last_raised,
    bool_or(earlier IS NULL AND is_steady AND start <= coalesce(boards.first, start)) AS was_there_from_the_start,
    bool_or(broken.code IS NOT DISTINCT FROM raised.code) AS has_stopped_its_work
FROM raised LEFT JOIN $boards AS boards USING (gpu_uuid) LEFT JOIN $broken_boards AS broken USING (gpu_uuid)
WHERE raised.code <> 0 AND start >= $since
GROUP BY ALL
