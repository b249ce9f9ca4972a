-- A row for each workload and quarter of an hour, from the `signals` of its `containers`.
-- `…_busiest` is the highest five-minute mean of any pod.
SELECT number, quarter_end::DOUBLE AS "end",
    max(mean_value) FILTER (signal = 'cpu_used_cores') AS cpu_busiest,
    max(max_value) FILTER (signal = 'cpu_used_cores') AS cpu_max,
    avg(mean_value) FILTER (signal = 'cpu_used_cores') AS cpu_mean,
    -- kube-prometheus-stack drops throttled seconds. Work is then taken to have been held back in the share of its
    -- periods that were throttled.
    if($lacks_throttled_seconds,
        coalesce(
            max(mean_value) FILTER (signal = 'cpu_throttled_cores'),
            cpu_busiest * max(mean_value) FILTER (signal = 'cpu_throttled_period_count_per_second')
                / nullif(max(mean_value) FILTER (signal = 'cpu_period_count_per_second'), 0)
        ),
        max(mean_value) FILTER (signal = 'cpu_throttled_cores')
    ) AS throttle_busiest,
    max(max_value) FILTER (signal = 'cpu_throttled_cores') AS throttle_max,
    avg(mean_value) FILTER (signal = 'cpu_throttled_cores') AS throttle_mean,
    max(max_value) FILTER (signal = 'memory_used_bytes') AS memory_max,
    avg(mean_value) FILTER (signal = 'memory_used_bytes') AS memory_mean,
    greatest(
        memory_max - min(min_value) FILTER (signal = 'memory_used_bytes'),
        max(max_value) FILTER (signal = 'memory_rss_bytes') - min(min_value) FILTER (signal = 'memory_rss_bytes')
    ) AS memory_spread
FROM $usage JOIN $containers USING (namespace, pod, container)
WHERE signal IN $signals
GROUP BY number, quarter_end
