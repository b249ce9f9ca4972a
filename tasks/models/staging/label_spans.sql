-- A row for each pod or namespace, and span of time in which its labels stood. A namespace's rows have no pod.
-- Its first span has no `since`, and its last no `until`.
-- config: around
WITH series AS (
    -- The series' other labels, such as the exporter's address, change for reasons of their own.
    SELECT namespace, if(signal = 'pod_labels_info', pod, NULL) AS pod, labels AS series,
        '{' || array_to_string(regexp_extract_all(labels, '"label_[^"]*":"(?:[^"\\]|\\.)*"'), ',') || '}' AS labels
    FROM $pod_metadata
    WHERE signal IN ('pod_labels_info', 'namespace_labels_info')
),
counted AS (SELECT *, count(DISTINCT labels) OVER (PARTITION BY namespace, pod) > 1 AS has_changed FROM series),
intervals AS (
    SELECT counted.namespace, counted.pod, start, arg_max(counted.labels, (seconds, counted.labels)) AS labels
    FROM $usage AS readings JOIN counted ON readings.labels = series AND readings.namespace = counted.namespace
    WHERE has_changed AND signal = if(counted.pod IS NULL, 'namespace_labels_info', 'pod_labels_info')
        AND signal IN ('pod_labels_info', 'namespace_labels_info')
        AND (counted.pod IS NULL OR counted.pod = readings.pod)
    GROUP BY ALL
),
changes AS (FROM intervals QUALIFY labels IS DISTINCT FROM lag(labels) OVER (PARTITION BY namespace, pod ORDER BY start))
SELECT namespace, pod, labels, if(row_number() OVER in_turn > 1, start, NULL) AS since, lead(start) OVER in_turn AS until
FROM changes
WINDOW in_turn AS (PARTITION BY namespace, pod ORDER BY start)
UNION ALL
SELECT DISTINCT namespace, pod, labels, NULL::BIGINT, NULL::BIGINT FROM counted WHERE NOT has_changed
