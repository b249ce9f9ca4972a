-- A row for each node, kind of device and five minutes, with how many of those were busy.
WITH measured AS (
    SELECT *, max(measured_seconds) OVER (PARTITION BY start) AS reported_seconds
    FROM $allocations
    WHERE measured_seconds > 0
)
SELECT start, node, mig_profile, sum(busy * measured_seconds / reported_seconds / sharers) AS value
FROM measured
GROUP BY ALL
