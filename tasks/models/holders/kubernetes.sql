-- Kubernetes's rows of `holders`. A pod's labels overrule its namespace's.
-- config: view
SELECT 'kubernetes' AS scheduler, roles.namespace, roles.pod AS holder, container, named,
    coalesce(is_shared, false) AS is_shared, coalesce(sharers, 1) AS sharers,
    workload, workload_kind, pod_group, replica, job, may_be_shard,
    json_merge_patch(coalesce(of_namespace.labels, '{}'), coalesce(of_pod.labels, '{}'))::VARCHAR AS labels,
    greatest(of_pod.since, of_namespace.since) AS since, least(of_pod.until, of_namespace.until) AS until
FROM $pod_roles AS roles
LEFT JOIN $named_pods AS names ON names.namespace IS NOT DISTINCT FROM roles.namespace AND names.pod = roles.pod
LEFT JOIN $label_spans AS of_pod ON of_pod.namespace = roles.namespace AND of_pod.pod = roles.pod
LEFT JOIN (FROM $label_spans WHERE pod IS NULL) AS of_namespace ON of_namespace.namespace = roles.namespace
WHERE coalesce(greatest(of_pod.since, of_namespace.since) < least(of_pod.until, of_namespace.until), true)
