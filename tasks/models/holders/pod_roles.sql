-- A row for each pod that GPUs name, that requests one, or that is in `more_pods`, with what it is a part of.
-- The pods of a `pod_group` have one template. A pod `may_be_shard` if nothing says whether it serves a model alone.
-- config: view
WITH pods AS (
    SELECT $cluster AS cluster, namespace, pod, bool_or(has_gpu) AS has_gpu
    FROM (
        SELECT namespace, pod, true AS has_gpu FROM $named_pods
        UNION ALL SELECT namespace, pod, true FROM $gpu_requests
        UNION ALL SELECT namespace, pod, false FROM $more_pods
    )
    GROUP BY ALL
),
metadata AS (FROM $pod_metadata),
owned AS (
    -- A pod that was gone before kube-state-metrics saw it still belongs with its namesakes.
    SELECT namespace, pod, workload AS owner,
        coalesce(workload_kind, max(workload_kind) OVER (PARTITION BY namespace, workload)) AS kind
    FROM ($pods_with_workloads)
),
ties AS (
    -- A GPU's exporter can carry a pod's labels too.
    SELECT namespace, pod, max($job_in_pod_labels) AS labelled_job, max($pod_group_in_pod_labels) AS labelled_group,
        max($set_in_pod_labels) AS labelled_set, max($replica_in_pod_labels) AS labelled_replica,
        max(labels ->> 'owner_name') FILTER (signal = 'pod_owner_info') AS controller,
        bool_or((labels ->> 'owner_kind') = 'StatefulSet') AS is_stateful
    FROM (
        SELECT namespace, pod, signal, labels FROM metadata WHERE signal IN ('pod_labels_info', 'pod_owner_info')
        UNION ALL SELECT namespace, pod, signal, labels FROM $gpu_series WHERE pod IS NOT NULL
    )
    GROUP BY namespace, pod
),
leaders AS (
    -- A LeaderWorkerSet shows without its labels too: each of its leaders names a StatefulSet of workers.
    SELECT namespace, pod AS leader, controller AS set_name
    FROM ties AS own
    WHERE is_stateful AND EXISTS (FROM ties WHERE namespace = own.namespace AND controller = own.pod AND is_stateful)
),
tied AS (
    SELECT owned.*, has_gpu, labelled_job, labelled_group, controller,
        coalesce(labelled_set, of_leader.set_name, of_worker.set_name) AS set_name,
        coalesce(labelled_replica, of_leader.leader, of_worker.leader) AS leader,
        kind LIKE '_%Job' AND kind <> 'CronJob' OR kind IN ('JobSet', 'RayCluster') AS has_groups,
        -- Such a controller names a pod after the workload, then the group, and then a number or five letters.
        nullif(trim(regexp_replace(substr(owned.pod, length(owner) + 1), '(-[0-9]+)*(-[a-z0-9]{5})?$$', ''), '-'), '') AS stem
    FROM owned
    JOIN pods ON pods.namespace IS NOT DISTINCT FROM owned.namespace AND pods.pod = owned.pod
    LEFT JOIN ties ON ties.namespace = owned.namespace AND ties.pod = owned.pod
    LEFT JOIN leaders AS of_leader ON of_leader.namespace = owned.namespace AND of_leader.leader = owned.pod
    LEFT JOIN leaders AS of_worker ON of_worker.namespace = owned.namespace AND of_worker.leader = controller
)
SELECT namespace, pod, coalesce(set_name, owner) AS workload,
    if(set_name IS NULL, kind, $leader_worker_set_kind) AS workload_kind,
    coalesce(leader, pod) AS replica,
    coalesce(labelled_job, leader, CASE
        WHEN kind = 'CronJob' THEN coalesce(controller, owner)
        WHEN kind = 'Job' OR has_groups THEN owner
    END) AS job,
    CASE
        WHEN set_name IS NOT NULL THEN if(pod = leader, 'leader', 'worker')
        WHEN labelled_group IS NOT NULL THEN labelled_group
        WHEN has_groups AND count(DISTINCT has_gpu) OVER (PARTITION BY namespace, owner, stem) > 1
            THEN concat_ws('-', stem, if(has_gpu, 'gpu', 'cpu'))
        WHEN has_groups THEN stem
    END AS pod_group,
    -- Of one model's pods, only the first serves requests.
    leader IS NULL AND (set_name IS NOT NULL OR coalesce(kind = 'StatefulSet', regexp_matches(pod, '-[0-9]+$$')))
        AND NOT EXISTS (FROM $server_labels AS servers WHERE servers.namespace = tied.namespace AND servers.pod = tied.pod)
        AS may_be_shard
FROM tied
