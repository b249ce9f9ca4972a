-- A row for each series of a scheduled container's requests, other than for CPU and memory, with its highest value.
-- config: daily
SELECT namespace, pod, container, node, labels, max(max_value) AS amount
FROM $usage
WHERE signal = 'resource_request' AND node IS NOT NULL
    AND NOT contains(labels, '"resource":"cpu"') AND NOT contains(labels, '"resource":"memory"')
GROUP BY ALL
