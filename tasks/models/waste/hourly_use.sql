-- A row for each UTC hour and each of the `names`. `whose` gives the name of a row of `hourly_time`.
SELECT $whose AS name, min(start) AS start, max("end") AS "end", sum(busy) AS busy_gpu_hours,
    sum(unused) AS unused_gpu_hours, sum(unallocated) AS unallocated_gpu_hours, sum(unmeasured) AS unmeasured_gpu_hours
FROM $hourly_time AS hours
WHERE name IN $names AND hours.start >= $period_start AND hours.start < $period_end
GROUP BY name, hours.start // $hour_ms
ORDER BY 1, 2
