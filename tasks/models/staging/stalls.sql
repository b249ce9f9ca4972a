-- A row for each GPU and five minutes of a stall: it spun without a pause, at a flat power, for too long to be waiting
-- for a checkpoint. The five minutes in which its job was ended are part of it.
-- config: around
WITH spells AS (
    SELECT *, start - $interval_ms * row_number() OVER (PARTITION BY gpu_uuid ORDER BY start) AS spell
    FROM $odd_boards
    WHERE spins AND is_steady
),
long_spells AS (
    SELECT gpu_uuid, min(start) AS first, max(start) AS last
    FROM spells
    GROUP BY gpu_uuid, spell
    HAVING count(*) * $interval_ms >= $shortest_stall_ms AND median(swing) <= 1
)
SELECT gpu_uuid, start, first AS stall_start
FROM $odd_boards JOIN long_spells USING (gpu_uuid)
WHERE spins AND start BETWEEN first AND last + $interval_ms
