-- A row for each UTC hour, GPU and workload, with its GPU-hours of each kind. They add up as `held_hours` does.
SELECT gpu_uuid, namespace, workload, job, min(start) AS start, max(start) + $interval_ms AS "end",
    sum(busy) / 3600 AS busy,
    sum(if(holder IS NULL, 0, measured - busy)) / 3600 AS unused,
    sum(if(holder IS NULL, measured - busy, 0)) / 3600 AS unallocated,
    sum(greatest(held - measured, 0)) / 3600 AS unmeasured
FROM $owned_time AS owned
GROUP BY gpu_uuid, namespace, workload, job, owned.start // $hour_ms
