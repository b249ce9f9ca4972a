-- A row for each value of `grouping`, which is a list of names, with the sums of its `job_hours`.
-- Unallocated GPUs have rows of their own. `holder` is the workload or job among the names, which only its namespace
-- makes unique. A row `is_whole` if it has all of that holder's hours.
WITH named AS NOT MATERIALIZED (
    SELECT *, $grouping AS names, $holder AS name, if(name IS NULL, NULL, namespace) AS own_namespace,
        name IS NOT NULL AS is_holder
    FROM $job_hours
),
period AS (SELECT epoch_ms(min(first_seen)) AS since, epoch_ms(max(last_seen)) AS until FROM $hours),
sums AS (
    SELECT own_namespace AS namespace, names, name, is_unallocated, is_holder, since, until,
        sum(held_gpu_hours) AS held, sum(busy_gpu_hours) AS busy, sum(unused_gpu_hours) AS unused,
        sum(stalled_gpu_hours) AS stalled, sum(unmeasured_gpu_hours) AS unmeasured,
        sum(flops_gpu_hours) AS flops, sum(flops_measured_gpu_hours) AS flops_measured,
        list_sort(list(DISTINCT activity_signal) FILTER (activity_signal IS NOT NULL)) AS signals,
        sum(if(held_cost IS NULL, held_gpu_hours, 0)) AS unpriced, sum(held_cost) AS held_cost, sum(unused_cost) AS unused_cost,
        max(workload_peak_gpus) FILTER (workload = name) AS peak, max(device_share) AS device,
        arg_max_null(replica_gpus, last_seen) AS replica,
        bool_and(job IS NOT NULL AND workload_kind IS DISTINCT FROM $leader_worker_set_kind) AS is_job,
        max(last_busy) AS last_busy, min(first_seen) FILTER (last_measured IS NOT NULL) AS first_measured,
        bool_or(last_measured >= until - $quarter_ms)
            AND NOT bool_or(last_seen = until AND coalesce(last_measured, 0) < until - $quarter_ms) AS is_still_measured,
        list({'since': stalled_since, 'until': stalled_until}) FILTER (stalled_since IS NOT NULL) AS stalls,
        max(job_name) FILTER (is_holder) AS job_name, max("user") FILTER (is_holder) AS "user",
        max(account) FILTER (is_holder) AS account, max("partition") FILTER (is_holder) AS "partition"
    FROM named, period
    GROUP BY ALL
)
SELECT $cluster AS cluster, namespace, names, is_unallocated, held AS held_gpu_hours, busy AS busy_gpu_hours,
    unused AS unused_gpu_hours, stalled AS stalled_gpu_hours, unmeasured AS unmeasured_gpu_hours,
    array_to_string(signals, ', ') AS activity_signal, held_cost, unused_cost, unpriced AS unpriced_gpu_hours,
    held * $hour_ms / (until - since) AS mean_gpus,
    -- With most of its time unmeasured, neither a peak nor an efficiency is known.
    if(is_holder AND $is_whole AND unmeasured <= held / 2, peak, NULL) AS peak_busy_gpus,
    -- A service keeps room for bursts, and runs whole replicas. A job takes all that it is given.
    CASE
        WHEN is_job THEN device
        WHEN replica IS NOT NULL THEN greatest(round(replica / device), 1) * device
    END AS unit,
    ceil(round(peak_busy_gpus / if(is_job, 1, $target_utilization) / unit, 6)) * unit AS gpus_needed,
    if(flops_measured >= held / 2 AND NOT is_unallocated, flops / flops_measured, NULL) AS flops_ratio,
    (1 - flops_ratio) * flops_measured AS flops_lost_gpu_hours,
    -- A stall that work followed is over.
    if(is_holder, list_min([stall.since FOR stall IN stalls IF stall.until > coalesce(last_busy, 0)]), NULL) AS stalled_since,
    if(
        is_holder AND is_still_measured AND stalled_since IS NULL AND coalesce(last_busy, first_measured) <= until - 2 * $quarter_ms,
        coalesce(last_busy, first_measured), NULL
    ) AS idle_since,
    job_name, "user", account, "partition"
FROM sums
