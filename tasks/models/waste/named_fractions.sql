-- A row for each pod of `pod_fractions` that a GPU names, and five minutes: its `part` of that GPU, and what all that
-- are named with it have `taken`. Replicas that are named together, and pods beside one of unknown part, have no row.
WITH named AS (
    SELECT named, namespace, pod, start, is_stated, sharers, part / count(*) OVER (PARTITION BY named, start, namespace, pod) AS part
    FROM $named_pods JOIN $pod_fractions USING (namespace, pod)
    WHERE is_stated OR NOT is_shared
)
SELECT DISTINCT named, namespace, pod, start, is_stated, least(sum(part) OVER together, 1) AS taken,
    part / greatest(sum(part) OVER together, 1) AS part
FROM named
WINDOW together AS (PARTITION BY named, start)
QUALIFY count(*) OVER together = sharers
