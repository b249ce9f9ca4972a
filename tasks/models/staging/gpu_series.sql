-- A row for each series that shows a GPU to be alive, with the holder that it names.
-- `first` and `last` are the starts of the intervals in which it reported.
-- config: around
WITH series AS (
    SELECT gpu_uuid, gpu_instance, signal, namespace, pod, container, shared_with, labels, any_value(node) AS node,
        min(start) AS first, max(start) AS last, max(max_value) AS peak
    FROM $gpu_usage
    WHERE (signal IN $signs_of_life OR signal = 'gpu_power_limit_watts') AND gpu_uuid IS NOT NULL
    GROUP BY ALL
)
SELECT *, $holder_name AS named FROM series
