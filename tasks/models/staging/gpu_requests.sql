-- A row for each scheduled container and GPU resource that it requests.
SELECT namespace, pod, container, node, resource, max(max_value) AS amount
FROM $usage
WHERE signal = 'resource_request' AND node IS NOT NULL AND contains(labels, $gpu_resource_mark)
GROUP BY ALL
