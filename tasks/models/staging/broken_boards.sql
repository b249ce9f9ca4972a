-- A row for each GPU whose latest XID is of its hardware, and that has done no work since. It looks idle, and is not.
-- An exporter shows the last code until the driver is loaded again, so a GPU that has dropped its code is mended.
-- config: around
WITH codes AS (
    SELECT gpu_uuid, max_value::INTEGER AS code, min(start) AS first, max(start) AS last
    FROM $usage
    WHERE signal = 'gpu_xid_code' AND gpu_uuid IS NOT NULL
    GROUP BY ALL
),
faults AS (
    FROM (FROM codes QUALIFY row_number() OVER (PARTITION BY gpu_uuid ORDER BY last DESC, first DESC) = 1)
    WHERE code NOT IN $harmless_xids
),
work AS (
    SELECT gpu_uuid, max(start) AS last_reported, max(start) FILTER (max_value >= $idle_below) AS last_active
    FROM $usage SEMI JOIN faults USING (gpu_uuid)
    WHERE signal IN $work_signals
    GROUP BY gpu_uuid
)
SELECT gpu_uuid, code, first, last
FROM faults LEFT JOIN work USING (gpu_uuid)
WHERE NOT coalesce(last_active > first + $quarter_ms OR last_reported > last + $quarter_ms, false)
