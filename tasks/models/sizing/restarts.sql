-- A row for each container and five minutes in which its count of OOM kills, or of restarts, went up, and by how much.
-- A rise between two samples on either side of an edge is a fraction in each five minutes. The larger one gets it.
WITH summed AS (
    SELECT *, sum(rise) OVER (PARTITION BY is_oom_count, namespace, pod, container ORDER BY start) AS so_far FROM $rises
)
SELECT is_oom_count, namespace, pod, container, start, (round(so_far) - round(so_far - rise))::INTEGER AS times
FROM summed
WHERE times > 0
