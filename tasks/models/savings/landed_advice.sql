-- A row for each size that was advised to one of the `workloads`, from `since` until the period's end.
SELECT advice_id, epoch_ms(as_of) AS as_of, namespace, workload, pod_group, container, resource,
    request_value, limit_value, mig_profile, replicas_needed
FROM recommendations SEMI JOIN $workloads USING (namespace, workload)
WHERE cluster = $cluster AND status = 'ok' AND dt <= $last_day AND epoch_ms(as_of) BETWEEN $since AND $period_end
ORDER BY as_of DESC
