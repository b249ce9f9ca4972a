-- A row for each scheduled container and resource by which it asks for GPUs, or for a fraction of one.
-- A pod's annotation counts as a resource, of no container.
WITH annotated AS MATERIALIZED (
    SELECT namespace, pod, resource, try_cast(labels ->> resource AS DOUBLE) AS amount
    FROM (SELECT DISTINCT namespace, pod, labels FROM $usage WHERE signal = 'pod_annotations_info'), $fraction_annotations
    WHERE isfinite(amount)
),
placed AS (
    SELECT namespace, pod, max(node) AS node
    FROM $stated_facts SEMI JOIN annotated USING (namespace, pod)
    WHERE signal IN ('pod_info', 'resource_request') AND node IS NOT NULL
    GROUP BY ALL
)
SELECT namespace, pod, container, node, resource, max(amount) AS amount
FROM (SELECT *, regexp_extract(labels, '"resource":"([^"]*)"', 1) AS resource FROM $request_series)
WHERE $is_device_resource OR resource IN $fraction_resources
GROUP BY ALL
UNION ALL
SELECT namespace, pod, NULL, node, resource, max(amount) FROM annotated JOIN placed USING (namespace, pod) GROUP BY ALL
