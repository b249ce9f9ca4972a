-- A row for each pod that holds a fraction of its GPUs, and five minutes in which it ran: the `part` of each, and the
-- `gpus` that this comes to. Replicas that take turns have equal parts of their node's GPUs, however many it offers.
-- A pod that only reserves a GPU for others holds none of it, where those others are known.
WITH asked AS MATERIALIZED (
    SELECT namespace, pod, any_value(node) AS node, any_value(node_gpus) AS node_gpus, sum(gpus) AS gpus, sum(part) AS part,
        sum(turns) AS turns, bool_or(container IS NULL) AS needs_reservation, namespace IN $reservation_namespaces AS reserves
    FROM $requested_gpus
    GROUP BY namespace, pod
    HAVING sum(part) IS NOT NULL OR sum(turns) > 0 OR reserves
),
running AS (
    SELECT *, least(node_gpus * $interval_seconds / sum(turns * seconds) OVER together, 1) AS turn,
        bool_or(needs_reservation) OVER together AS has_guests
    FROM $running_pods JOIN asked USING (namespace, pod)
    WHERE seconds > 0
    WINDOW together AS (PARTITION BY node, start)
)
SELECT namespace, pod, start, part IS NOT NULL AS is_stated,
    CASE WHEN reserves THEN 0 WHEN is_stated THEN running.gpus ELSE least(turns * turn, node_gpus) END AS gpus,
    CASE WHEN reserves THEN 0 ELSE least(coalesce(part, turn), 1) END AS part
FROM running
WHERE has_guests OR NOT reserves
