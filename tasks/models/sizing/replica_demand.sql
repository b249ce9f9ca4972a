-- A row for each workload of `containers` and term, with what it kept busy in its busiest five minutes.
-- A device that is unmeasured for a while is taken to be as busy as the workload's others.
-- While all of them were full, it `was_saturated`, and its demand may have been higher.
WITH summed AS (
    SELECT number, start, sum(seconds) AS held, sum(measured_seconds) AS measured,
        sum(busy * measured_seconds) / nullif(measured, 0) AS mean_busy,
        mean_busy * held / nullif(max(seconds), 0) AS devices_busy, devices_busy * avg(share) AS gpus_busy
    FROM (SELECT *, holder AS pod FROM $allocations WHERE NOT is_shared)
    JOIN $containers USING (namespace, pod, container)
    GROUP BY number, start
)
SELECT number, term, max(devices_busy) AS peak_devices, max(gpus_busy) AS peak_gpus,
    sum(measured) / sum(held) AS measured_share, max(mean_busy) >= $saturated_from AS was_saturated
FROM summed JOIN $terms ON start >= $period_end - length_ms
GROUP BY ALL
HAVING peak_devices IS NOT NULL
