-- A row for each of `gpu_faults`, which lasts `until` there is evidence of repair. That is null while there is none.
-- An exporter that drops its code has only been restarted. The evidence is that the GPU works again, over a quarter
-- of an hour later, or that its node has as many GPUs as before without it. `last_there` is when its node was last seen.
-- config: around
WITH faults AS (
    SELECT gpu_uuid, code, own.first, board.last AS last_reported, last_there AS last_there_before,
        coalesce(board.node, own.node) AS node, coalesce(board.model, own.model) AS model,
        coalesce(node_gpus, (
            SELECT count(*) FROM $boards AS sibling
            WHERE sibling.node = board.node AND own.first BETWEEN sibling.first AND sibling.last + $quarter_ms
        )) AS node_gpus
    FROM $gpu_faults AS own LEFT JOIN $boards AS board USING (gpu_uuid)
),
nodes AS (
    SELECT node, max(last) AS last_seen
    FROM (SELECT node, last FROM $boards UNION ALL SELECT node, start FROM $node_time)
    GROUP BY node
),
ends AS (
    SELECT faults.*, work.start AS worked_at,
        (
            SELECT greatest(max(sibling.first), faults.first) FROM $boards AS sibling
            WHERE sibling.node = faults.node AND sibling.last > coalesce(last_reported, 0)
            HAVING count(*) >= greatest(node_gpus, 1)
        ) AS replaced_at
    FROM faults ASOF LEFT JOIN $work_after_faults AS work
        ON work.gpu_uuid = faults.gpu_uuid AND work.start >= greatest(first + $quarter_ms + $interval_ms, $faults_known_until)
)
SELECT gpu_uuid, code, first, node, model, node_gpus, greatest(first, last_reported, last_seen, last_there_before) AS last_there,
    if(code IS NULL AND first < last_reported, first + $interval_ms, least(worked_at, replaced_at)) AS until
FROM ends LEFT JOIN nodes USING (node)
