-- A row for each workload of `containers` and quarter of an hour, with the signs that it has too little.
WITH readings AS (
    SELECT number, quarter_end, signal, mean_value, seconds
    FROM $usage JOIN $containers USING (namespace, pod, container)
    WHERE signal IN (
        'cpu_used_cores', 'cpu_throttled_cores', 'cpu_period_count_per_second', 'cpu_throttled_period_count_per_second',
        'container_restart_count_per_second', 'gpu_engine_active_ratio', 'gpu_busy_ratio', 'gpu_sm_active_ratio'
    )
    UNION ALL
    -- A server's own metrics name its pod, and not always its container.
    SELECT number, quarter_end, signal, mean_value, seconds
    FROM $usage JOIN $containers USING (namespace, pod)
    WHERE signal IN ('request_latency_seconds_sum_per_second', 'request_latency_seconds_count_per_second')
),
signals AS (
    SELECT number, quarter_end, signal, sum(mean_value * seconds) AS amount, amount / nullif(sum(seconds), 0) AS mean
    FROM readings
    GROUP BY number, quarter_end, signal
)
SELECT number, quarter_end::DOUBLE AS "end",
    coalesce(
        max(amount) FILTER (signal = 'cpu_throttled_period_count_per_second')
            / nullif(max(amount) FILTER (signal = 'cpu_period_count_per_second'), 0),
        max(amount) FILTER (signal = 'cpu_throttled_cores')
            / nullif(sum(amount) FILTER (signal IN ('cpu_used_cores', 'cpu_throttled_cores')), 0)
    ) AS throttled_share,
    max(amount) FILTER (signal = 'container_restart_count_per_second') AS restarts,
    max(mean) FILTER (signal IN ('gpu_engine_active_ratio', 'gpu_busy_ratio')) AS gpu_busy,
    max(mean) FILTER (signal = 'gpu_sm_active_ratio') AS sm_active,
    max(amount) FILTER (signal = 'request_latency_seconds_sum_per_second') AS request_seconds,
    max(amount) FILTER (signal = 'request_latency_seconds_count_per_second') AS requests
FROM signals
GROUP BY number, quarter_end
ORDER BY number, "end"
