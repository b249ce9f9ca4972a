-- A row for each UTC hour, with the cluster's GPU-hours of each kind. They add up as `held_hours` does.
SELECT min(start) AS start, max(start) + $interval_ms AS "end",
    sum(busy) / 3600 AS busy_gpu_hours,
    sum(if(holder IS NULL, 0, measured - busy)) / 3600 AS unused_gpu_hours,
    sum(if(holder IS NULL, measured - busy, 0)) / 3600 AS unallocated_gpu_hours,
    sum(greatest(held - measured, 0)) / 3600 AS unmeasured_gpu_hours
FROM $gpu_time AS gpu_time
GROUP BY gpu_time.start // $hour_ms
ORDER BY 1
