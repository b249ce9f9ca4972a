-- A row for each GPU, signal that shows it to be alive, and holder that it names.
-- `first` and `last` are the starts of the intervals in which it reported.
-- config: around
SELECT gpu_uuid, signal, namespace, pod, container, shared_with,
    any_value(named) AS named, any_value(node) AS node, any_value(labels) AS labels,
    min(start) AS first, max(start) AS last
FROM $usage
WHERE signal IN $signs_of_life AND gpu_uuid IS NOT NULL
GROUP BY ALL
