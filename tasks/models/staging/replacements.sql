-- A row for each GPU whose place on its node a `successor` took: a card was swapped or partitioned anew, or the node was
-- made again under its name. A node has as many places as GPUs at once. The first to leave is the first to be replaced.
-- config: around
WITH at_each_arrival AS (
    -- One that left within the five minutes in which another came to stay was not there with it.
    SELECT node, count(*) AS gpus
    FROM $boards AS own JOIN $boards AS other USING (node)
    WHERE other.first <= own.first AND (own.first < other.last OR own.last <= other.last)
    GROUP BY node, own.gpu_uuid
),
places AS (SELECT node, max(gpus) AS places FROM at_each_arrival GROUP BY node),
numbered AS (
    SELECT gpu_uuid, node, first,
        row_number() OVER (PARTITION BY node ORDER BY last, first, gpu_uuid) AS departure,
        row_number() OVER (PARTITION BY node ORDER BY first, last, gpu_uuid) - places AS arrival
    FROM $boards JOIN places USING (node)
)
SELECT gone.gpu_uuid, successor.gpu_uuid AS successor, successor.first AS replaced_at
FROM numbered AS gone JOIN numbered AS successor ON successor.node = gone.node AND successor.arrival = gone.departure
