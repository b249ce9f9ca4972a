-- A row for each thing that kube-state-metrics said of a container, such as a request, and the value that it had.
-- config: daily
SELECT signal, labels, max_value AS value, min(start) AS first, max(start) AS last,
    any_value(namespace) AS namespace, any_value(pod) AS pod, any_value(container) AS container, any_value(node) AS node
FROM $usage
WHERE signal IN (
        'container_info', 'resource_request', 'resource_limit', 'container_terminated_info', 'pod_info',
        'init_container_info', 'init_resource_request', 'init_resource_limit'
    )
    AND min_value = max_value AND max_value > 0
GROUP BY signal, labels, max_value
