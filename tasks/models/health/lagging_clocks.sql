-- A row for each GPU whose clock lags its siblings' in most of a spell's intervals, from its first to its last.
WITH behind AS (
    SELECT *, start - lag(start) OVER (PARTITION BY gpu_uuid ORDER BY start) AS pause FROM $node_lags WHERE start IS NOT NULL
),
compared AS (SELECT gpu_uuid, unnest(compared_starts) AS start FROM $node_lags SEMI JOIN behind USING (gpu_uuid)),
numbered AS (SELECT *, count(*) FILTER (pause > $spells_apart_ms) OVER (PARTITION BY gpu_uuid ORDER BY start) AS spell FROM behind),
spells AS (SELECT gpu_uuid, spell, min(start) AS first, max(start) AS last, count(*) AS intervals FROM numbered GROUP BY ALL),
lasting AS (
    FROM spells
    WHERE intervals >= 3
        AND 2 * intervals > (SELECT count(*) FROM compared WHERE gpu_uuid = spells.gpu_uuid AND start BETWEEN first AND last)
)
SELECT gpu_uuid, min(start) AS first, max(start) AS last, median(hertz) AS hertz, median(siblings_hertz) AS siblings_hertz
FROM numbered SEMI JOIN lasting USING (gpu_uuid, spell)
GROUP BY gpu_uuid
