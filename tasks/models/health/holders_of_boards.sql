-- A row for each of the GPUs `gpu_uuids` and holder that it had, with the starts of its first and last intervals.
-- `job` is its job or workload, and `last_anywhere` the last interval in which any GPU named it.
WITH held AS (
    SELECT gpu_uuid, if(scheduler = 'slurm', $job_prefix, namespace || '/') AS prefix, prefix || holder AS name,
        prefix || coalesce(job, workload, holder) AS job, min(start) AS first, max(start) AS last, named
    FROM $allocations
    WHERE gpu_uuid IN $gpu_uuids AND name IS NOT NULL
    GROUP BY ALL
),
ends AS (SELECT named, max(last) AS last_named FROM $gpu_series GROUP BY named)
SELECT gpu_uuid, name, max(job) AS job, min(first) AS first, max(last) AS last,
    max(greatest(last, last_named)) AS last_anywhere
FROM held LEFT JOIN ends USING (named)
GROUP BY gpu_uuid, name
