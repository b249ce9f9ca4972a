-- A row for each time that a GPU may have stopped: an XID that can stop it, or five minutes of a state that takes it out
-- of service. A state has no `code`. What was raised before `faults_known_until` counts only if `earlier_faults` has it.
-- config: around
SELECT gpu_uuid, code, start AS first
FROM $xid_sightings
WHERE is_raised AND start >= $faults_known_until AND code NOT IN $harmless_xids
UNION
SELECT gpu_uuid, NULL, start
FROM $gpu_usage
WHERE gpu_uuid IS NOT NULL AND signal IN ('gpu_healthy', 'gpu_remap_failed') AND if(signal = 'gpu_healthy', min_value = 0, max_value > 0)
UNION ALL BY NAME
SELECT * EXCLUDE (until) FROM $earlier_faults WHERE until IS NULL
