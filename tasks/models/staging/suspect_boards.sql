-- A row for each GPU and five minutes with a low power or a reading of 0. Only those can be among `odd_boards`.
-- It is a model of its own so that DuckDB knows how few they are, and holds them in memory in place of `usage`.
-- config: around
SELECT DISTINCT gpu_uuid, start
FROM $gpu_usage JOIN $rated_boards USING (gpu_uuid)
WHERE signal IN $board_signals AND CASE
    WHEN signal = 'gpu_power_watts' THEN mean_value <= $stall_base_watts + $stall_share * rated_watts
    ELSE max_value = 0 AND signal NOT IN $video_signals
END
