-- A row for each GPU of `gpu_faults` and five minutes in which it worked. A dead GPU can read as busy while it spins.
-- config: around
SELECT DISTINCT gpu_uuid, start
FROM $gpu_usage SEMI JOIN $gpu_faults USING (gpu_uuid) ANTI JOIN (FROM $odd_boards WHERE spins) USING (gpu_uuid, start)
WHERE signal IN $work_signals AND max_value >= $idle_below
