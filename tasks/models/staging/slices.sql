-- A row for each GPU model and MIG profile that was seen on it.
WITH labelled AS (
    SELECT DISTINCT gpu_uuid, labels
    FROM $gpu_usage
    WHERE (signal IN $device_signals OR signal IN $signs_of_life) AND gpu_instance IS NOT NULL
)
SELECT DISTINCT model, $mig_profile_in_labels AS mig_profile
FROM labelled JOIN $boards USING (gpu_uuid)
WHERE mig_profile IS NOT NULL
