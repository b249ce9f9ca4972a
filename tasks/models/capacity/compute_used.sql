-- A row for CPU, and one for memory, in each five minutes, with what all containers used.
SELECT start, if(signal = 'cpu_used_cores', 'cpu', 'memory') AS resource, NULL AS model,
    sum(mean_value * seconds) / max(seconds) AS value
FROM $usage
WHERE signal IN ('cpu_used_cores', 'memory_used_bytes') AND container <> 'POD' AND seconds > 0
GROUP BY ALL
