-- A row for each series of the `signal` and five minutes, as it is.
SELECT start, min_value, mean_value, max_value, labels, node, gpu_uuid, gpu_instance, namespace, pod, container
FROM $usage
WHERE signal = $signal
