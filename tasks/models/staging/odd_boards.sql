-- A row for each GPU and five minutes in which its signals do not mean what they seem to.
-- It `spins` if it is busy and does nothing: see schemas/telemetry/stalls.py. Its profiling counters are stuck if they
-- read 0 beside work. Its activity `is_unknown` if every signal of it reads 0 at a power and clock that no idle card has.
-- A `swing` of 1 is the most by which a spinning GPU's power varies.
-- config: around
WITH readings AS (
    SELECT gpu_uuid, start,
        bool_or(gpu_instance IS NOT NULL) AS is_sliced,
        max(mean_value) FILTER (signal = 'gpu_busy_ratio') AS kernel_busy,
        max(max_value) FILTER (signal IN $work_signals) AS peak_busy,
        coalesce(
            min(min_value) FILTER (signal = 'gpu_busy_ratio'), min(min_value) FILTER (signal = 'gpu_engine_active_ratio')
        ) AS least_busy,
        coalesce(
            max(max_value) FILTER (signal = 'gpu_engine_active_ratio'), max(max_value) FILTER (signal = 'gpu_sm_active_ratio')
        ) AS peak_active,
        max(max_value) FILTER (signal IN ('gpu_tensor_active_ratio', 'gpu_dram_active_ratio')) AS peak_traffic,
        max(mean_value) FILTER (signal IN $stall_counters OR signal IN $video_signals AND mean_value > 0) AS traffic,
        max(mean_value) FILTER (signal = 'gpu_sm_clock_hertz') AS hertz,
        max(mean_value) FILTER (signal = 'gpu_power_watts') AS watts,
        min(min_value) FILTER (signal = 'gpu_power_watts') AS least_watts,
        max(max_value) FILTER (signal = 'gpu_power_watts') AS most_watts
    FROM $gpu_usage SEMI JOIN $suspect_boards USING (gpu_uuid, start)
    WHERE signal IN $board_signals
    GROUP BY ALL
),
judged AS (
    SELECT gpu_uuid, start, kernel_busy, watts,
        least_watts > 150 + 0.45 * rated_watts AND coalesce(hertz > rated_hertz / 3, true) AS draws_for_work,
        coalesce(peak_busy = 0 AND draws_for_work, false) AS is_unknown,
        coalesce(
            peak_active = 0 AND kernel_busy >= $blip_below OR coalesce(peak_active, peak_traffic) = 0 AND draws_for_work,
            false
        ) AS has_stuck_counters,
        traffic IS NOT NULL AND NOT (has_stuck_counters AND traffic = 0) AS has_counters,
        least_busy >= if(has_counters, $stall_least_busy, $stall_least_busy_by_power) AS is_steady,
        coalesce(
            NOT is_sliced AND peak_busy >= $stall_least_busy AND coalesce(traffic, 0) < $stall_quiet_below
                AND watts <= $stall_base_watts + if(has_counters, $stall_share, $stall_share_by_power) * rated_watts,
            false
        ) AS spins,
        (most_watts - least_watts) / nullif(watts, 0) / if(has_counters, $stall_swing, $stall_swing_by_power) AS swing
    FROM readings JOIN $rated_boards USING (gpu_uuid)
)
SELECT * EXCLUDE (draws_for_work, has_counters) FROM judged WHERE spins OR has_stuck_counters OR is_unknown
