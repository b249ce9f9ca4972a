-- A row for each workload of `containers` and term, with the devices that it kept busy in its busiest five minutes.
-- A device that is unmeasured for a while is taken to be as busy as the workload's others.
WITH summed AS (
    SELECT number, start, sum(seconds) AS held, sum(measured_seconds) AS measured,
        sum(busy * measured_seconds) / nullif(measured, 0) * held / nullif(max(seconds), 0) AS devices_busy
    FROM (SELECT *, holder AS pod FROM $allocations WHERE NOT is_shared)
    JOIN $containers USING (namespace, pod, container)
    GROUP BY number, start
)
SELECT number, term, max(devices_busy) AS peak, sum(measured) / sum(held) AS measured_share
FROM summed JOIN $terms ON start >= $period_end - length_ms
GROUP BY ALL
HAVING peak IS NOT NULL
