-- A row for each workload of `containers`, and span of time in which its replicas and their sizes stood.
-- In a rollout, the sizes are those of most pods. The rows without a `number` say when kube-state-metrics reported.
WITH alive AS MATERIALIZED (
    SELECT namespace, pod, start, bool_and(phase = 'Pending') AS is_waiting
    FROM $pod_phases
    WHERE is_in_phase AND NOT is_finished
    GROUP BY ALL
    HAVING sum(seconds * share) >= $interval_seconds / 2
),
asked AS (
    SELECT number, replica, namespace, pod, container, start,
        max(max_value) FILTER (resource = 'cpu' AND signal LIKE '%request') AS cpu_request,
        max(max_value) FILTER (resource = 'cpu' AND signal LIKE '%limit') AS cpu_limit,
        max(max_value) FILTER (resource = 'memory' AND signal LIKE '%request') AS memory_request,
        max(max_value) FILTER (resource = 'memory' AND signal LIKE '%limit') AS memory_limit,
        arg_max(resource, seconds) FILTER ($is_device_resource AND max_value > 0) AS gpu_resource,
        max(max_value) FILTER ($is_device_resource) AS devices
    FROM $usage JOIN $containers USING (namespace, pod, container)
    WHERE signal IN ('resource_request', 'resource_limit', 'init_resource_request', 'init_resource_limit', 'container_info')
    GROUP BY ALL
),
devices AS (
    SELECT namespace, pod, container, start, any_value(labels) AS labels, bool_or(gpu_instance IS NOT NULL) AS is_slice
    FROM $gpu_usage SEMI JOIN $containers USING (namespace, pod, container)
    WHERE signal = 'gpu_memory_used_bytes'
    GROUP BY ALL
),
containers_alive AS MATERIALIZED (
    SELECT number, start, replica, is_waiting,
        struct_pack(
            cpu_request, cpu_limit, memory_request, memory_limit, gpu_resource, devices,
            gpu_model := $model_in_labels, mig_profile := if(is_slice, $mig_profile_in_labels, NULL)
        ) AS sizes
    FROM asked JOIN alive USING (namespace, pod, start) LEFT JOIN devices USING (namespace, pod, container, start)
),
commonest AS (
    SELECT number, start, arg_max(sizes, (pods, sizes)) AS sizes
    FROM (SELECT number, start, sizes, count(*) AS pods FROM containers_alive GROUP BY ALL)
    GROUP BY ALL
),
counted AS (
    SELECT number, start, count(DISTINCT replica) AS replicas, count(*) AS pods, bool_or(is_waiting) AS has_waiting_pod
    FROM containers_alive
    GROUP BY ALL
),
intervals AS (FROM counted JOIN commonest USING (number, start) UNION ALL BY NAME SELECT DISTINCT start FROM alive),
numbered AS (
    SELECT *, start - $interval_ms * row_number() OVER (
        PARTITION BY number, replicas, pods, has_waiting_pod, sizes ORDER BY start
    ) AS run
    FROM intervals
),
spans AS (
    SELECT number, replicas, pods, has_waiting_pod, sizes, min(start) AS start, max(start) + $interval_ms AS "end"
    FROM numbered
    GROUP BY number, replicas, pods, has_waiting_pod, sizes, run
)
SELECT * EXCLUDE (sizes), unnest(sizes) FROM spans ORDER BY start
