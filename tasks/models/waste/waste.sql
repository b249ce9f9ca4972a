-- A row for each value of `grouping` in `job_hours`, with its sums. Unallocated GPUs have rows of their own.
-- `is_by_holder` says that a name is a workload's or a job's, which only its namespace makes unique.
WITH named AS NOT MATERIALIZED (
    SELECT *, $grouping AS name, if($is_by_holder AND name IS NOT NULL, namespace, NULL) AS own_namespace,
        $is_by_holder AND name IS NOT NULL AS is_holder
    FROM $job_hours
),
period AS (SELECT epoch_ms(min(first_seen)) AS since, epoch_ms(max(last_seen)) AS until FROM $hours),
sums AS (
    SELECT own_namespace AS namespace, name, is_unallocated, is_holder, since, until,
        sum(held_gpu_hours) AS held, sum(busy_gpu_hours) AS busy, sum(unused_gpu_hours) AS unused,
        sum(stalled_gpu_hours) AS stalled, sum(unmeasured_gpu_hours) AS unmeasured,
        sum(flops_gpu_hours) AS flops, sum(flops_measured_gpu_hours) AS flops_measured,
        list_sort(list(DISTINCT activity_signal) FILTER (activity_signal IS NOT NULL)) AS signals,
        if(count(held_cost) = count(*), sum(held_cost), NULL) AS held_cost,
        if(count(held_cost) = count(*), sum(unused_cost), NULL) AS unused_cost,
        max(workload_peak_gpus) FILTER (workload = name) AS peak, max(device_share) AS device,
        bool_and(job IS NOT NULL) AS is_job,
        max(last_busy) AS last_busy, min(first_seen) FILTER (last_measured IS NOT NULL) AS first_measured,
        bool_or(last_measured >= until - $quarter_ms)
            AND NOT bool_or(last_seen = until AND coalesce(last_measured, 0) < until - $quarter_ms) AS is_still_measured,
        list({'since': stalled_since, 'until': stalled_until}) FILTER (stalled_since IS NOT NULL) AS stalls,
        max(job_name) FILTER (is_holder) AS job_name, max("user") FILTER (is_holder) AS "user",
        max(account) FILTER (is_holder) AS account, max("partition") FILTER (is_holder) AS "partition"
    FROM named, period
    GROUP BY ALL
)
SELECT $cluster AS cluster, namespace, name, is_unallocated, held AS held_gpu_hours, busy AS busy_gpu_hours,
    unused AS unused_gpu_hours, stalled AS stalled_gpu_hours, unmeasured AS unmeasured_gpu_hours,
    array_to_string(signals, ', ') AS activity_signal, held_cost, unused_cost,
    held * $hour_ms / (until - since) AS mean_gpus,
    -- With most of its time unmeasured, neither a peak nor an efficiency is known.
    if(is_holder AND unmeasured <= held / 2, peak, NULL) AS peak_busy_gpus,
    -- A service keeps room for bursts. A job takes all that it is given.
    ceil(round(peak_busy_gpus / if(is_job, 1, $target_utilization) / device, 6)) * device AS gpus_needed,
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
