-- A row for each series in which kube-state-metrics gives an owner or labels. `ts` is when it last did.
-- config: daily
SELECT namespace, pod, signal, labels, max(ts) AS ts FROM $usage WHERE signal IN $metadata_signals GROUP BY ALL
