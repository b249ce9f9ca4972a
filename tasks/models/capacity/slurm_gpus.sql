-- A row for each five minutes, with the GPUs that reported, those that Slurm's jobs held, and their activity.
-- Those that a pod held are not Slurm's to give.
SELECT start, count(DISTINCT gpu_uuid) AS allocatable,
    sum(if(scheduler = 'slurm', share * seconds, 0)) / max(board_seconds) AS requested,
    sum(if(scheduler = 'slurm' AND NOT is_stalled, share * measured_seconds * busy, 0)) / max(board_seconds) AS used
FROM $allocations
WHERE scheduler IS DISTINCT FROM 'kubernetes' AND seconds > 0
GROUP BY start
ORDER BY start
