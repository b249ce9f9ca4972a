-- A row for each GPU and five minutes in which its job is the value of a series, and no label.
-- The mean tells which of two jobs had most of the five minutes. That one is given all of it.
WITH read AS (
    SELECT gpu_uuid, start, max(if(2 * mean_value >= min_value + max_value, max_value, min_value))::BIGINT AS number
    FROM $gpu_usage
    WHERE signal = 'gpu_job_id' AND gpu_uuid IS NOT NULL AND named IS NULL
    GROUP BY ALL
)
SELECT gpu_uuid, start, $job_prefix || number AS named FROM read WHERE number > 0
