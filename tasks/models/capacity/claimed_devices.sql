-- A row for each of the `nodes`, kind of device and five minutes that begin on a multiple of `step_ms`, with how many of
-- those were held. A device counts once, however many pods share its claim.
SELECT start, node, if(gpu_instance IS NULL, NULL, $mig_profile_in_labels) AS mig_profile, sum(seconds) / $interval_seconds AS value
FROM $gpu_usage
WHERE signal = 'gpu_memory_used_bytes' AND node IN $nodes AND named IS NOT NULL AND start % $step_ms = 0
GROUP BY ALL
