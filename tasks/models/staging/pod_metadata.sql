-- A row for each series in which kube-state-metrics gives an owner or labels. `ts` is when it last did.
-- config: around
SELECT $cluster AS cluster, namespace, pod, signal, labels, max(ts) AS ts FROM $metadata_series GROUP BY ALL
