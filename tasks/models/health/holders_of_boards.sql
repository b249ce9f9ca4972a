-- A row for each of the GPUs `gpu_uuids` and holder that it had, with the starts of its first and last intervals.
SELECT gpu_uuid, if(scheduler = 'slurm', $job_prefix, namespace || '/') || holder AS name,
    min(start) AS first, max(start) AS last
FROM $allocations
WHERE gpu_uuid IN $gpu_uuids AND name IS NOT NULL
GROUP BY ALL
