-- A row for each device, five minutes and holder that it names. A device is a whole GPU or a MIG slice.
-- `busy` is a ratio, which holds for the `measured_seconds`.
-- config: view
WITH signals AS (
    SELECT gpu_uuid, gpu_instance, start, named,
        any_value(node) AS reported_node,
        any_value(labels) FILTER (gpu_instance IS NOT NULL) AS labels,
        max(seconds) AS seconds,
        max(seconds) FILTER (signal = 'gpu_engine_active_ratio') AS engine_seconds,
        max(seconds) FILTER (signal = 'gpu_busy_ratio') AS kernel_seconds,
        max(seconds) FILTER (signal = 'gpu_sm_active_ratio') AS sm_seconds,
        max(mean_value) FILTER (signal = 'gpu_engine_active_ratio') AS engine_busy,
        max(mean_value) FILTER (signal = 'gpu_busy_ratio') AS kernel_busy,
        max(mean_value) FILTER (signal = 'gpu_sm_active_ratio') AS sm_busy,
        max(mean_value) FILTER (signal IN $video_signals) AS video_busy,
        max(max_value) FILTER (signal IN $work_signals) AS peak_busy,
        max(mean_value) FILTER (signal = 'gpu_tensor_active_ratio') AS tensor_active,
        max(mean_value) FILTER (signal = 'gpu_sm_clock_hertz') AS hertz,
        max(max_value) FILTER (signal = 'gpu_memory_used_bytes') AS memory_peak,
        -- The used and the free memory peak at different times, but their means add up to the device's size.
        coalesce(
            max(mean_value) FILTER (signal = 'gpu_memory_used_bytes') + max(mean_value) FILTER (signal = 'gpu_memory_free_bytes'),
            max(max_value) FILTER (signal = 'gpu_memory_total_bytes')
        ) AS memory_size
    FROM $gpu_usage
    WHERE gpu_uuid IS NOT NULL AND signal IN $device_signals
    GROUP BY gpu_uuid, gpu_instance, start, named
),
believed AS (
    -- Time busy comes before SM activity: a GPU that always has a kernel to run has no time to give to other work,
    -- however few of its SMs that kernel takes.
    SELECT signals.*, numbers.named AS numbered, has_stuck_counters IS NOT true AS has_counters,
        CASE
            WHEN is_unknown THEN NULL
            WHEN engine_seconds IS NOT NULL AND has_counters THEN 'gpu_engine_active_ratio'
            WHEN kernel_seconds IS NOT NULL THEN 'gpu_busy_ratio'
            WHEN sm_seconds IS NOT NULL AND has_counters THEN 'gpu_sm_active_ratio'
        END AS activity_signal
    FROM signals LEFT JOIN $odd_boards USING (gpu_uuid, start) LEFT JOIN $job_numbers AS numbers USING (gpu_uuid, start)
)
SELECT gpu_uuid, gpu_instance, start, coalesce(named, numbered) AS named, reported_node, seconds,
    memory_peak, memory_size, $mig_profile_in_labels AS mig_profile, activity_signal,
    CASE activity_signal
        WHEN 'gpu_engine_active_ratio' THEN engine_seconds
        WHEN 'gpu_busy_ratio' THEN kernel_seconds
        WHEN 'gpu_sm_active_ratio' THEN sm_seconds
        ELSE 0
    END AS measured_seconds,
    least(greatest(coalesce(if(has_counters, engine_busy, NULL), kernel_busy, sm_busy), video_busy, 0), 1) AS busy,
    busy >= $idle_below OR peak_busy >= $blip_below AS is_at_work,
    if(has_counters, tensor_active, NULL) AS tensor_active, hertz
FROM believed
