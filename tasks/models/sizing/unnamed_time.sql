-- A row for each of the containers `gpu_users`, with the time in which it ran while no GPU named it.
-- Labels can vanish while the pod runs on, arrive late, or name only one of the pods that share a device.
-- Only time in which some GPU reported counts. `held_devices` has those that named it at any time.
WITH running AS (
    SELECT namespace, pod, container, unnest(starts) AS start, unnest(seconds) AS seconds
    FROM $running_times JOIN $gpu_users USING (namespace, pod)
    WHERE $has_phases
    UNION ALL
    SELECT namespace, pod, container, start, max(seconds)
    FROM $usage JOIN $gpu_users USING (namespace, pod, container)
    WHERE NOT $has_phases AND signal = 'memory_used_bytes'
    GROUP BY ALL
),
reports AS (SELECT named, device, start, seconds FROM $gpu_usage WHERE signal = 'gpu_memory_used_bytes'),
reported AS (SELECT start, max(seconds) AS seconds FROM reports GROUP BY start),
while_named AS (
    SELECT namespace, pod, container, start, sum(seconds) AS seconds
    FROM reports JOIN $held_devices USING (named, device)
    GROUP BY ALL
),
nameless AS (
    SELECT own.namespace, own.pod, own.container, start,
        max(max_value) FILTER (signal = 'gpu_memory_used_bytes') AS memory,
        max(max_value) FILTER (signal IN $work_signals) AS activity
    FROM $gpu_usage AS readings JOIN $held_devices AS own USING (device)
    WHERE signal IN $device_signals AND readings.named IS NULL
    GROUP BY ALL
),
intervals AS (
    SELECT namespace, pod, container, start, memory, activity,
        least(running.seconds, reported.seconds) AS ran,
        ran - coalesce(while_named.seconds, 0) AS unnamed,
        unnamed > $scrapes_apart_seconds AS is_unnamed,
        start > (SELECT max(start) FROM reported) - $quarter_ms AS is_latest
    FROM running JOIN reported USING (start)
    LEFT JOIN while_named USING (namespace, pod, container, start)
    LEFT JOIN nameless USING (namespace, pod, container, start)
)
SELECT namespace, pod, container, sum(ran) AS running_seconds,
    sum(if(is_unnamed, unnamed, 0)) AS seconds,
    sum(if(is_unnamed AND is_latest, unnamed, 0)) AS latest_seconds,
    min(start) FILTER (is_unnamed) AS first, max(start) FILTER (is_unnamed) AS last,
    max(memory) FILTER (is_unnamed) AS memory, max(activity) FILTER (is_unnamed) AS activity
FROM intervals
GROUP BY ALL
