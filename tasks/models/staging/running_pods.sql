-- A row for each pod and five minutes in which kube-state-metrics says that it ran.
-- config: view
SELECT namespace, pod, start, max(seconds * share) AS seconds
FROM $pod_phases
WHERE phase = 'Running'
GROUP BY ALL
