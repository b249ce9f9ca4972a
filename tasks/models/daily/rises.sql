-- A row for each container and five minutes in which its count of OOM kills, or of restarts, rose.
-- config: daily
SELECT signal = 'memory_oom_count_per_second' AS is_oom_count, namespace, pod, container, start,
    max(mean_value * seconds) AS rise
FROM $usage
WHERE signal IN ('memory_oom_count_per_second', 'container_restart_count_per_second') AND max_value > 0
GROUP BY ALL
