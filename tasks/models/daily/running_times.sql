-- A row for each pod, with the five minutes in which it ran and its seconds in each, so that a few are quick to find.
-- config: daily
WITH running AS (
    SELECT namespace, pod, start, max(seconds * mean_value) AS seconds
    FROM $usage
    WHERE signal = 'pod_phase' AND mean_value > 0 AND seconds > 0 AND contains(labels, '"phase":"Running"')
    GROUP BY ALL
)
SELECT namespace, pod, list(start) AS starts, list(seconds) AS seconds FROM running GROUP BY ALL
