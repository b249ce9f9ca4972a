-- A row for each workload and quarter of an hour, with the highest sample of each of its GPUs' signals.
-- `current_holdings` has each workload's `number`, and its devices of the kind that it had last.
WITH readings AS (
    SELECT number, quarter_end, signal, max_value
    FROM $gpu_usage JOIN $current_holdings USING (named, device) LEFT JOIN $odd_boards USING (gpu_uuid, start)
    WHERE signal IN (
        'gpu_sm_active_ratio', 'gpu_engine_active_ratio', 'gpu_busy_ratio', 'gpu_encoder_busy_ratio', 'gpu_decoder_busy_ratio',
        'gpu_memory_used_bytes', 'gpu_memory_recent_peak_bytes', 'gpu_dram_active_ratio', 'gpu_memory_busy_ratio'
    ) AND NOT coalesce(has_stuck_counters AND signal IN $profiling_signals OR is_unknown AND signal IN $work_signals, false)
    UNION ALL
    SELECT number, quarter_end, signal, max_value
    FROM $usage JOIN $current_holdings USING (namespace, pod)
    WHERE signal = 'kv_cache_used_ratio' AND quarter_end BETWEEN first AND last
)
SELECT number, quarter_end::DOUBLE AS "end",
    max(max_value) FILTER (signal IN ('gpu_memory_used_bytes', 'gpu_memory_recent_peak_bytes')) AS memory_max,
    max(max_value) FILTER (signal = 'gpu_sm_active_ratio') AS sm_active,
    max(max_value) FILTER (signal = 'gpu_engine_active_ratio') AS engine_active,
    max(max_value) FILTER (signal = 'gpu_busy_ratio') AS busy,
    max(max_value) FILTER (signal = 'gpu_dram_active_ratio') AS dram_active,
    max(max_value) FILTER (signal = 'gpu_memory_busy_ratio') AS memory_busy,
    max(max_value) FILTER (signal = 'gpu_encoder_busy_ratio') AS encoder_busy,
    max(max_value) FILTER (signal = 'gpu_decoder_busy_ratio') AS decoder_busy,
    max(max_value) FILTER (signal = 'kv_cache_used_ratio') AS cache_used
FROM readings
GROUP BY ALL
ORDER BY number, "end"
